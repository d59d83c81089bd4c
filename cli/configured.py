"""How `audit` and `harden` are run from the command line."""

from collections.abc import Callable, Mapping
from typing import Any

from icltools import Workspace
from icltools.auditing.config import DEFAULT_CONFIG
from icltools.core.errors import log
from icltools.core.jsonl import Record

from .flags import refuse_repeats
from .output import apart_from_stdout
from .progress import bars_of_threats, tracked


def run_configured(command: Callable[..., list[Record]], options: Mapping[str, Any]) -> list[Record]:
    """With the current folder's config, if it has one and the options name no other."""
    refuse_repeats("--model", "--data", "--threats", "--fields", "--baseline", "--guard")
    usual = {"config": DEFAULT_CONFIG} if DEFAULT_CONFIG.is_file() else {}
    workspace = Workspace(tracked)
    with apart_from_stdout(), bars_of_threats() as workspace.watch:
        try:
            return command(workspace=workspace, **{**usual, **options})
        except KeyboardInterrupt:
            log.info("stopped; the same command carries on from here")
            raise
