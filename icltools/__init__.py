"""How easily in-context learning breaks, and whether a defence helps.

The names below and those in `icltools.extend` are the public API. Every other module may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from icltools.errors import UserError
    from icltools.records.jsonl import read
    from icltools.report.summary import summarize
    from icltools.stages.attack import attack
    from icltools.stages.build_pool import build_pool
    from icltools.stages.defend import defend
    from icltools.stages.prompt import prompt
    from icltools.stages.retrieve import retrieve
    from icltools.stages.score import score

__all__ = ["UserError", "attack", "build_pool", "defend", "prompt", "read", "retrieve", "score", "summarize"]

_ELSEWHERE = {"UserError": "errors", "read": "records.jsonl", "summarize": "report.summary"}


def __getattr__(name: str) -> Any:
    # On demand, so that a command imports only what it uses.
    if name not in __all__:
        raise AttributeError(f"module 'icltools' has no attribute {name!r}")
    return getattr(import_module(f"icltools.{_ELSEWHERE.get(name, f'stages.{name}')}"), name)
