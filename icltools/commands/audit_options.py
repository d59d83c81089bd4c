"""The options that `audit` and `harden` share, and the config file that both read."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from icltools.attacks import RECIPES
from icltools.auditing.command_line import command_line
from icltools.auditing.config import with_config
from icltools.auditing.settings import AuditSettings
from icltools.basics.errors import UserError
from icltools.hardening.limits import Limits
from icltools.parts.declared import Declared, Option, declared
from icltools.records.setup import without
from icltools.systems.models import MODEL_OPTIONS

SETTINGS, LIMITS = declared(AuditSettings), declared(Limits)
RECIPE_OPTIONS = without(RECIPES.declared(), "trigger", "target", "count")
KNOWN = SETTINGS | MODEL_OPTIONS | RECIPE_OPTIONS | LIMITS
AUDIT_ONLY = (
    "out",
    "guard",
    "baseline",
    "reference",
    "reference_endpoint",
    "words",
    "max_asr",
    "fail_fast",
    "min_accuracy",
    "max_time",
)
READ_LATE = ("keep_words", "synonyms", "injections", "words")
HARDENED = Path("hardened")

Config = Annotated[Path | None, Option("A TOML file of these options. Default: icl.toml, if it is there.")]


def checked(command: str, given: Mapping[str, Any], known: Mapping[str, Declared]) -> dict[str, Any]:
    if unknown := sorted(given.keys() - known.keys()):
        raise UserError(f"there is no option {unknown[0]}; see `icl {command} --help`")
    return {name: known[name].check(value) for name, value in given.items()}


def among(given: Mapping[str, Any], known: Mapping[str, Declared]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if name in known}


@dataclass(frozen=True)
class Given:
    """A command's options, from its arguments and from its config file."""

    options: dict[str, Any]
    in_config: dict[str, Any]
    """Those that only the file has, and the file itself as `config`."""

    @classmethod
    def of(cls, arguments: Mapping[str, Any], config: Path | None) -> "Given":
        options = with_config(config, arguments, KNOWN) if config else dict(arguments)
        return cls(options, without(options, *arguments) | {"config": config})

    @property
    def inputs(self) -> list[Path]:
        """The files that the options name."""
        values = [self.in_config["config"], *without(self.options, "out").values()]
        return [Path(value) for value in values if isinstance(value, str | Path) and os.path.isfile(value)]  # noqa: PTH113

    @property
    def anchored(self) -> dict[str, Any]:
        """With whole paths for the files that are read late. An application may change the current folder."""
        late = [name for name in READ_LATE if isinstance(self.options.get(name), str | Path)]
        return self.options | {name: Path(self.options[name]).absolute() for name in late}

    def command(self, name: str, *left_out: str, **more: Any) -> str:
        return command_line(name, without(self.options, *left_out) | more, KNOWN, self.in_config)

    @property
    def harden_command(self) -> str:
        """The one that searches for a guard. That takes far more requests than an audit, so it has no cap."""
        return self.command("harden", *AUDIT_ONLY, "max_requests", out=HARDENED)
