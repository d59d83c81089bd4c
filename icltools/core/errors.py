"""The one exception that a user's mistake raises, and warnings that are given once."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

log = logging.getLogger("icl")

NOT_UTF8 = "the name of a file or folder, or an option, is not valid UTF-8; rename or retype it"
OF_THE_AUDIT = (
    *("filelock", "httpx2", "jinja2", "py3langid", "pypinyin", "rich", "scipy", "simplemma", "stopwordsiso"),
    *("tenacity", "typer"),
)
OF_THE_WHOLE = (
    *("accelerate", "matplotlib", "pandas", "sacrebleu", "safetensors", "sentence_transformers", "sklearn"),
    *("statsmodels", "torch", "transformers"),
)
CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class UserError(Exception):
    """A mistake in the input or the options. The message gives the cause and the remedy."""


class RecordError(UserError):
    """A mistake that concerns one record alone, so that `--keep-going` can step over it."""


class FunctionError(RecordError):
    """The user's own function has raised an exception, which is this one's `__cause__`."""


class OutageError(UserError):
    """The system still replies, but no longer with the answers that it gave."""

    def __init__(self, reply: str | None) -> None:
        now = "no answer" if reply is None else repr(reply[:100])
        super().__init__(
            f"the system has stopped working in mid-run: untouched texts that it got right now get {now}. "
            "Once it works again, an audit or a command with --out carries on"
        )


@contextmanager
def located(where: str) -> Iterator[None]:
    """Put a file, line or id in front of any `UserError` raised inside."""
    try:
        yield
    except UserError as error:
        error.args = (f"{printable(where)}: {error}",)
        raise


def printable(text: str, keep: str = "") -> str:
    """Spell out a text's control characters, which a terminal would take for commands."""
    return CONTROLS.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def choose(kind: str, name: str, table: Mapping[str, T]) -> T:
    if name not in table:
        raise UserError(f"unknown {kind} {name!r}; choose from {', '.join(table)}")
    return table[name]


def missing_extra(what: str, extra: str) -> UserError:
    return UserError(f"{what} needs the {extra} extra; in icl's checkout, run: pip install '.[{extra}]'")


def missing_install(error: BaseException) -> str | None:
    """In words, if icl's own code lacks a library because only the light package is installed."""
    library = (error.name or "").partition(".")[0] if isinstance(error, ModuleNotFoundError) else ""
    if library in OF_THE_AUDIT:
        return f"the command needs {library}; install icltools-guard[audit], as the README says"
    if library in OF_THE_WHOLE:
        return f"this needs {library}, which the light install lacks; in icl's checkout, run: pip install ."
    return None


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
