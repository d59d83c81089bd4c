"""A record is data: the code that it names runs only once this user has named that code too."""

from contextlib import suppress
from pathlib import Path
from shlex import quote

from icltools.basics.errors import UserError
from icltools.basics.files import cache_dir
from icltools.basics.hashing import digest, digest_file
from icltools.parts.code import code_of

_allowed: set[str] = set()


def allow(name: str) -> None:
    """Remember that the user has named this code, as it is now."""
    if key := _consent_key(name):
        _allowed.add(key)
        with suppress(OSError):  # without a cache to write to, each later command needs --plugin
            (cache_dir("plugins") / key).touch()


def check_allowed(name: str, recorded_code: str | None = None) -> None:
    """Refuse a plug-in that a record names, unless the user has named it too. Nothing of it is imported."""
    if not (key := _consent_key(name)):
        if ":" in name:
            raise UserError(f"the record names the plug-in {name}, which is not there; run this where it is")
        return
    if recorded_code and recorded_code != code_of(name):
        raise UserError(f"{name} has changed since the stage that named it; run that stage again")
    with suppress(OSError):
        if key in _allowed or (cache_dir("plugins") / key).exists():
            return
    raise UserError(
        f"the record names the plug-in {name}, and would run its code; "
        f"read that code, and if you trust it give --plugin {quote(name)} once"
    )


def _consent_key(name: str) -> str | None:
    if (
        ":" not in name and Path(name).is_dir()
    ):  # sentence-transformers 5 runs the code in an embedder's folder
        files = sorted(Path(name).rglob("*.py"))
        return digest(list(map(digest_file, files))) if files else None
    source, _, attribute = name.rpartition(":")
    # A file may move. A module's name counts, since importing it runs its packages too.
    return (code := code_of(name)) and digest(code, attribute, "" if source.endswith(".py") else source)
