"""The options that `audit` and `harden` share, and the config file that both read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from icltools.attacks import RECIPES
from icltools.auditing.config import command_line
from icltools.auditing.settings import AuditSettings
from icltools.basics.errors import UserError
from icltools.hardening.limits import Limits
from icltools.parts.declared import Declared, Option, declared
from icltools.records.setup import without
from icltools.systems.models import MODEL_OPTIONS

SETTINGS, LIMITS = declared(AuditSettings), declared(Limits)
RECIPE_OPTIONS = without(RECIPES.declared(), "trigger", "target", "count")
KNOWN = SETTINGS | MODEL_OPTIONS | RECIPE_OPTIONS | LIMITS
AUDIT_ONLY = ("out", "guard", "baseline", "reference", "reference_endpoint", "words", "max_asr", "fail_fast")
HARDENED = Path("hardened")

Config = Annotated[Path | None, Option("A TOML file of these options. Default: icl.toml, if it is there.")]


def checked(command: str, given: Mapping[str, Any], known: Mapping[str, Declared]) -> dict[str, Any]:
    if unknown := sorted(given.keys() - known.keys()):
        raise UserError(f"there is no option {unknown[0]}; see `icl {command} --help`")
    return {name: known[name].check(value) for name, value in given.items()}


def among(given: Mapping[str, Any], known: Mapping[str, Declared]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if name in known}


def harden_command(given: Mapping[str, Any]) -> str:
    """The command that searches for a guard of the system that was audited with these options."""
    return command_line({**without(given, *AUDIT_ONLY), "out": HARDENED}, KNOWN, "harden")
