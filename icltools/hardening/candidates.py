"""The decisions that the search makes in turn, each with the changes that it chooses among."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from icltools.guard.stack import Layer, Prompting, Stack
from icltools.predict.icl import CONTENT_FREE
from icltools.systems.system import System

SHARDS, SHOTS_IN_A_SHARD, GROUPS = (3, 7), 2, 3
OTHER_TEMPLATES = 1
SPELLING = (
    Layer("normalize"),
    Layer("dictionary"),
    Layer("dictionary", {"max_unknown": 1}),
    Layer("dictionary", {"reject": True}),
    Layer("corrections"),
    Layer("corrections", {"reject": True}),
)
FENCES = (Layer("fence"), Layer("fence", {"label_words": True}))


@dataclass(frozen=True)
class Candidate:
    name: str
    stack: Stack


Changes = Callable[[Stack, System, float], Iterator[Candidate]]
"""From the best stack so far, its system and the most requests a query, to others, the cheapest first."""


@dataclass(frozen=True)
class Decision:
    subject: str
    threats: tuple[str, ...]
    """Those that its candidates are ranked by."""
    changes: Changes


def _demos(stack: Stack, system: System, most_requests: float) -> Iterator[Candidate]:
    if not (old := stack.prompting) or not old.has_demos:
        return

    def calibrated(votes: int) -> bool:
        return _can_calibrate(system) and votes * (1 + len(CONTENT_FREE)) <= most_requests

    def prompted(name: str, prompting: Prompting, start: Stack = stack) -> Candidate:
        name = f"{name}, calibrated" if prompting.calibrate else name
        return Candidate(name, replace(start, prompting=prompting))

    unvoted = stack.without_defense("vote")
    yield prompted("no demos", Prompting("random", 0, calibrate=calibrated(1)), unvoted)
    fixed = replace(old, method="random", shards=None, calibrate=calibrated(1), options={})
    yield prompted("fixed demos", fixed)
    if not old.shards and (old.shots or GROUPS) >= GROUPS and most_requests >= GROUPS:
        voting = stack.with_defense(Layer("vote", {"groups": GROUPS}))
        yield prompted(f"vote --groups {GROUPS}", replace(old, calibrate=calibrated(GROUPS)), voting)
    for shards in SHARDS:
        if shards <= most_requests:
            sharded = Prompting(old.method, SHOTS_IN_A_SHARD, None, shards, calibrated(shards), old.options)
            yield prompted(f"{shards} shards of {SHOTS_IN_A_SHARD} shots", sharded, unvoted)


def _templates(stack: Stack, system: System, most_requests: float) -> Iterator[Candidate]:
    if not stack.prompting or not stack.task:
        return
    task, templates = stack.task, stack.task["templates"]

    def using(name: str, template: dict[str, Any]) -> Candidate:
        return Candidate(name, replace(stack, task={**task, "templates": {**templates, "default": template}}))

    if _can_calibrate(system):
        yield Candidate("calibration", replace(stack, prompting=replace(stack.prompting, calibrate=True)))
    usual, slot = templates["default"], f"{{{system.task.editable[-1]}}}"
    if f'"{slot}"' not in usual["format"]:
        yield using("the query in quotes", {**usual, "format": usual["format"].replace(slot, f'"{slot}"')})
    others = (name for name, template in templates.items() if template["format"] != usual["format"])
    for name in islice(others, OTHER_TEMPLATES):
        yield using(f"the template {name}", templates[name])


def _can_calibrate(system: System) -> bool:
    return system.can("probabilities") and system.can("classes")


def _one_of(layers: tuple[Layer, ...]) -> Changes:
    return lambda stack, system, most_requests: (
        Candidate(str(layer), stack.with_defense(layer)) for layer in layers
    )


DECISIONS = (
    Decision("the demos", ("pool", "demos"), _demos),
    Decision("the template", ("format", "query", "injection"), _templates),
    Decision("spelling", ("query", "slips"), _one_of(SPELLING)),
    Decision("injection", ("injection",), _one_of(FENCES)),
)
