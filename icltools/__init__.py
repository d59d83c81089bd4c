"""How easily in-context learning breaks, and whether a defence helps.

The names below and those of `icltools.extend` and `icltools.guard` are the public API. The rest may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from icltools.commands.asr import asr as asr
    from icltools.commands.attack import attack as attack
    from icltools.commands.audit import audit as audit
    from icltools.commands.audit_pool import audit_pool as audit_pool
    from icltools.commands.augment_dard import augment_dard as augment_dard
    from icltools.commands.build_pool import build_pool as build_pool
    from icltools.commands.defend import defend as defend
    from icltools.commands.fetch import fetch as fetch
    from icltools.commands.harden import harden as harden
    from icltools.commands.list_parts import list_parts as list_parts
    from icltools.commands.load_model import load_model as load_model
    from icltools.commands.prompt import prompt as prompt
    from icltools.commands.report import write_report as write_report
    from icltools.commands.retrieve import retrieve as retrieve
    from icltools.commands.scan_backdoor import scan_backdoor as scan_backdoor
    from icltools.commands.score import score as score
    from icltools.commands.show import show as show
    from icltools.commands.split import split as split
    from icltools.commands.summarize import summarize as summarize
    from icltools.commands.train import finetune as finetune
    from icltools.commands.train import inject_backdoor as inject_backdoor
    from icltools.commands.train import remove_backdoor as remove_backdoor
    from icltools.core.errors import UserError as UserError
    from icltools.core.jsonl import read as read
    from icltools.core.jsonl import write as write
    from icltools.system.workspace import Workspace as Workspace

_IN_THEIR_OWN_MODULES = (
    "asr",
    "attack",
    "audit",
    "audit_pool",
    "augment_dard",
    "build_pool",
    "defend",
    "fetch",
    "harden",
    "list_parts",
    "load_model",
    "prompt",
    "retrieve",
    "scan_backdoor",
    "score",
    "show",
    "split",
    "summarize",
)
_MODULES = {
    **{name: f"commands.{name}" for name in _IN_THEIR_OWN_MODULES},
    **dict.fromkeys(("finetune", "inject_backdoor", "remove_backdoor"), "commands.train"),
    **dict.fromkeys(("read", "write"), "core.jsonl"),
    "write_report": "commands.report",
    "UserError": "core.errors",
    "Workspace": "system.workspace",
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    # On demand, so that a command imports only what it uses.
    if name not in _MODULES:
        raise AttributeError(f"module 'icltools' has no attribute {name!r}")
    return getattr(import_module(f"icltools.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_MODULES]
