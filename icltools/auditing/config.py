"""`icl.toml`: an audit's options in a file."""

from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import orjson

from icltools.auditing.command_line import without_private
from icltools.auditing.settings import by_name, by_threat
from icltools.core.containers import among, without
from icltools.core.declared import Declared
from icltools.core.errors import UserError, located, log
from icltools.core.files import atomic, read_text, read_toml

DEFAULT_CONFIG = Path("icl.toml")
OF_A_MODEL = ["model", "endpoint", "chat", "system", "dtype", "calibrate", "answers", "revision", "request"]
OF_A_MODEL += ["shots", "shots_per_class", "shards"]
OF_AN_APP = (
    "app",
    "body",
    "header",
    "reply",
    "refusal",
    "max_rate",
    "request_timeout",
    "ca_file",
    "form",
    "http_method",
)
OF_A_STORE = ("store", "store_column")
COMMENTED = Path(__file__).parent / "data/icl.toml"


def with_config(path: Path, given: Mapping[str, Any], known: Mapping[str, Declared]) -> dict[str, Any]:
    """The file's options under the `given` ones. A path in the file is taken from the file's own folder."""
    names = {
        declaration.flag.removeprefix("--").replace("-", "_"): name for name, declaration in known.items()
    }
    names |= {name: name for name in known}
    table, options = read_toml(path), {}
    with located(str(path)):
        for key, value in table.items():
            if not (name := names.get(key.replace("-", "_"))):
                (nearest,) = get_close_matches(key, names, 1, 0)
                raise UserError(f"there is no option `{key}`; did you mean `{nearest}`?")
            options[name] = known[name].check(_from_folder(path.parent, known[name], value))
    if "model" in given and "app" in options:
        options = without(options, *OF_AN_APP, *OF_A_STORE)
    if "app" in given:
        options = without(options, *OF_A_MODEL)
    joined = options | dict(given)
    if "max_asr" in options and "max_asr" in given:
        joined["max_asr"] = _joined_limits(options["max_asr"], given["max_asr"])
    if "max_class_asr" in options and "max_class_asr" in given:
        in_file, typed = (
            by_name("--max-class-asr", "CLASS", each["max_class_asr"]) for each in (options, given)
        )
        joined["max_class_asr"] = [
            f"{name}={most:g}".removeprefix("=") for name, most in (in_file | typed).items()
        ]
    return joined


def folders_named(arguments: Mapping[str, Any], path: Path | None) -> dict[str, Path]:
    """The audit's `out` and `baseline`, even when other options are wrong."""
    named = {}
    if path:
        named = {
            name: path.parent / value for name, value in read_toml(path).items() if isinstance(value, str)
        }
    named |= {name: Path(value) for name, value in arguments.items() if isinstance(value, str | Path)}
    return among(named, ("out", "baseline"))


def _joined_limits(in_file: Any, given: Any) -> list[str]:
    """A flag for one threat leaves the file's limits on the others."""
    limits = by_threat("--max-asr", given)
    if "all" not in limits:
        limits = by_threat("--max-asr", in_file) | limits
    return [f"{threat}={limit:g}".removeprefix("all=") for threat, limit in limits.items()]


def _from_folder(folder: Path, option: Declared, value: Any) -> Any:
    if option.name == "app" and isinstance(value, list):
        return [_from_folder(folder, option, each) for each in value]
    if not isinstance(value, str):
        return value
    names_a_file = ".py:" in value or value.endswith(".toml") or (folder / value).is_dir()
    is_path = option.kinds[0] is Path or (
        option.name in ("app", "store", "model", "task", "reference", "surrogate", "attacker", "judge")
        and names_a_file
        and "://" not in value
    )
    return str(folder / value) if is_path else value


def write_config(path: Path, given: Mapping[str, Any], known: Mapping[str, Declared]) -> None:
    """The commented template, with the options that were given at its top."""
    if path.exists():
        raise UserError(f"{path} exists already; edit it, or give another --config")
    shown = without_private(given)
    if private := [known[name].flag for name in given if shown[name] != given[name]]:
        log.info(
            "%s may hold a secret, so the file has a variable in its place; export that",
            " and ".join(private),
        )
    lines = [
        f"{known[name].flag.removeprefix('--').replace('-', '_')} = {_as_toml(value)}\n"
        for name, value in shown.items()
    ]
    heading, _, rest = read_text(COMMENTED).partition("\n\n")
    with atomic(path) as file:
        file.write("\n".join([heading + "\n", *filter(None, ["".join(lines)]), rest]).encode())
    log.info("wrote %s; edit it, and then run `icl audit`", path)


def _as_toml(value: Any) -> str:
    if isinstance(value, Mapping):
        pairs = [f"{_as_toml(key)} = {_as_toml(item)}" for key, item in value.items() if item is not None]
        return "{ " + ", ".join(pairs) + " }"
    return orjson.dumps(value, default=str).decode()
