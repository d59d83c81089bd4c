"""The options of `audit` and `harden`, from arguments and a config file, parsed once into groups."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from icltools.attacks import RECIPES
from icltools.auditing.command_line import command_line
from icltools.auditing.config import with_config
from icltools.auditing.folder import AuditFolder
from icltools.auditing.hardening.limits import Limits
from icltools.auditing.settings import AuditSettings
from icltools.auditing.subject import Arena
from icltools.auditing.systems import SystemOptions
from icltools.auditing.table import TableOptions
from icltools.auditing.threat import Threat
from icltools.core.containers import among, as_list, without
from icltools.core.declared import Option, checked, declared
from icltools.core.traits import THREATS
from icltools.models.app.store import refuse_leftovers
from icltools.system.models import MODEL_OPTIONS, ModelChoice
from icltools.system.workspace import Workspace

RECIPE_OPTIONS = without(RECIPES.declared(), "trigger", "target", "count")
LIMITS = declared(Limits)
OF_THREATS = {threat: declared(type(threat)) for threat in THREATS.values()}
SETTINGS = declared(TableOptions) | declared(AuditSettings) | declared(SystemOptions)
SETTINGS |= {name: option for options in OF_THREATS.values() for name, option in options.items()}
APPS = replace(
    MODEL_OPTIONS["app"],
    kinds=(Sequence[str], Any),
    option=replace(MODEL_OPTIONS["app"].option, help=f"{MODEL_OPTIONS['app'].help} Repeat it to compare."),
)
KNOWN = SETTINGS | MODEL_OPTIONS | RECIPE_OPTIONS | LIMITS
AUDIT_ONLY = ["out", "guard", "baseline", "max_asr", "max_class_asr", "fail_fast", "min_accuracy", "max_time"]
AUDIT_ONLY += [name for threat, options in OF_THREATS.items() if threat.is_in_the_model for name in options]
AS_TYPED = ("data", "out", "guard", "baseline")
"""These paths are read at once, and messages name them."""
HARDENED = Path("hardened")

Config = Annotated[Path | None, Option("A TOML file of these options. Default: icl.toml, if it is there.")]


@dataclass(frozen=True)
class AuditOptions:
    table: TableOptions
    system: SystemOptions
    model: ModelChoice
    settings: AuditSettings
    threats: list[Threat]
    recipes: dict[str, Any]
    limits: Limits
    given: dict[str, Any]
    """All of them, as the user gave them."""
    in_config: dict[str, Any]
    """Those that only the config file has, and that file itself as `config`."""

    @classmethod
    def of(cls, command: str, arguments: Mapping[str, Any], config: Path | None) -> "AuditOptions":
        arguments = checked(
            command, arguments, without(KNOWN, *(AUDIT_ONLY if command == "harden" else LIMITS))
        )
        given = with_config(config, arguments, KNOWN) if config else arguments
        if len(apps := as_list(given.get("app"))) == 1:
            given = given | {"app": apps[0]}
        if command == "harden":  # one config serves both commands
            given = without(given, *AUDIT_ONLY)
        # An application may change the current folder before a file is read.
        whole = given | {
            name: Path(value).absolute()
            for name, value in without(given, *AS_TYPED).items()
            if KNOWN[name].kinds[0] is Path and isinstance(value, str | Path)
        }
        settings = AuditSettings(**among(whole, declared(AuditSettings)))
        return cls(
            TableOptions(**among(whole, declared(TableOptions))),
            SystemOptions(**among(whole, declared(SystemOptions))),
            ModelChoice(among(given, MODEL_OPTIONS)),
            settings,
            [THREATS[name].with_options(whole) for name in THREATS if name in (settings.threats or THREATS)],
            among(whole, RECIPE_OPTIONS),
            Limits(**among(whole, LIMITS)),
            given,
            without(given, *arguments) | {"config": config},
        )

    def arena(self, folder: AuditFolder, workspace: Workspace | None) -> Arena:
        refuse_leftovers(folder.progress, self.model.given.get("store"))
        workspace = workspace or Workspace()
        return Arena(self.settings, self.recipes, workspace, workspace.models_for(self.model), folder)

    @property
    def apps(self) -> list[Any]:
        return as_list(self.given.get("app"))

    @property
    def inputs(self) -> list[Path]:
        """The files that the options name."""
        return files_among([self.in_config["config"], *without(self.given, "out").values()])

    def command(self, name: str, *left_out: str, **more: Any) -> str:
        return command_line(name, without(self.given, *left_out) | more, KNOWN, self.in_config)

    @property
    def harden_command(self) -> str:
        """The one that searches for a guard. That takes far more requests than an audit, so it has no cap."""
        return self.command("harden", *AUDIT_ONLY, "max_requests", out=HARDENED)


def files_among(values: Iterable[Any]) -> list[Path]:
    return [Path(value) for value in values if isinstance(value, str | Path) and os.path.isfile(value)]  # noqa: PTH113
