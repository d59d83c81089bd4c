"""How easily in-context learning breaks, and whether a defence helps.

The names below and those in `icltools.extend` are the public API. Every other module may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from icltools.errors import UserError as UserError
    from icltools.metrics.summary import summarize as summarize
    from icltools.records.jsonl import read as read
    from icltools.records.jsonl import write as write
    from icltools.report.frame import asr as asr
    from icltools.report.page import write_report as write_report
    from icltools.report.terminal import show as show
    from icltools.stages.attack import attack as attack
    from icltools.stages.audit_pool import audit_pool as audit_pool
    from icltools.stages.augment_dard import augment_dard as augment_dard
    from icltools.stages.build_pool import build_pool as build_pool
    from icltools.stages.defend import defend as defend
    from icltools.stages.fetch import fetch as fetch
    from icltools.stages.inventory import list_parts as list_parts
    from icltools.stages.load_model import load_model as load_model
    from icltools.stages.prompt import prompt as prompt
    from icltools.stages.retrieve import retrieve as retrieve
    from icltools.stages.scan_backdoor import scan_backdoor as scan_backdoor
    from icltools.stages.score import score as score
    from icltools.stages.split import split as split
    from icltools.stages.train import finetune as finetune
    from icltools.stages.train import inject_backdoor as inject_backdoor
    from icltools.stages.train import remove_backdoor as remove_backdoor
    from icltools.stages.workspace import Workspace as Workspace

_STAGES = (
    "attack",
    "audit_pool",
    "augment_dard",
    "build_pool",
    "defend",
    "fetch",
    "load_model",
    "prompt",
    "retrieve",
    "scan_backdoor",
    "score",
    "split",
)
_MODULES = {
    **{name: f"stages.{name}" for name in _STAGES},
    **dict.fromkeys(("finetune", "inject_backdoor", "remove_backdoor"), "stages.train"),
    **dict.fromkeys(("read", "write"), "records.jsonl"),
    "UserError": "errors",
    "Workspace": "stages.workspace",
    "list_parts": "stages.inventory",
    "summarize": "metrics.summary",
    "asr": "report.frame",
    "show": "report.terminal",
    "write_report": "report.page",
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    # On demand, so that a command imports only what it uses.
    if name not in _MODULES:
        raise AttributeError(f"module 'icltools' has no attribute {name!r}")
    return getattr(import_module(f"icltools.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_MODULES]
