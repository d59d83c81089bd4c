"""The decisions that the search makes in turn, each with the changes that it chooses among."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from icltools.guard.stack import Layer, Prompting, Stack
from icltools.predict.icl import CONTENT_FREE
from icltools.systems.system import System

SHARDS, SHOTS_IN_A_SHARD, GROUPS = 7, 2, 3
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
"""From the best stack so far, its system and the most requests a query, to other stacks."""


@dataclass(frozen=True)
class Decision:
    subject: str
    threats: tuple[str, ...]
    """Those that its candidates are ranked by."""
    changes: Changes
    most_priced: int | None = None
    """Where it has many candidates, only so many go on: the most accurate on a few rows."""


def _no_demos(stack: Stack, system: System, most_requests: float) -> Iterator[Candidate]:
    """A prompt with no demos has none to attack. Its accuracy depends much on the template."""
    if not stack.task:
        return
    bare = _with_demos(stack.without_defense("vote"), Prompting("random", 0), system, most_requests)
    for name, template in stack.task["templates"].items():
        yield _named(f"no demos, in the template {name}", _in_template(bare, template))


def _templates(stack: Stack, system: System, most_requests: float) -> Iterator[Candidate]:
    if not stack.prompting or not stack.task:
        return
    if _can_calibrate(system, 1, most_requests):
        yield Candidate("calibration", replace(stack, prompting=replace(stack.prompting, calibrate=True)))
    usual, slot = stack.task["templates"]["default"], f"{{{system.task.editable[-1]}}}"
    if f'"{slot}"' not in usual["format"]:
        quoted = {**usual, "format": usual["format"].replace(slot, f'"{slot}"')}
        yield Candidate("the query in quotes", _in_template(stack, quoted))


def _fixed_demos(stack: Stack, system: System, most_requests: float) -> Iterator[Candidate]:
    """Demos that are the same for every query leave the pool's attacker nothing to do."""
    assert stack.prompting is not None
    if not stack.prompting.shards:
        fixed = replace(stack.prompting, method="random", options={})
        yield _named("fixed demos", _with_demos(stack, fixed, system, most_requests))


def _votes(stack: Stack, system: System, most_requests: float) -> Iterator[Candidate]:
    old = stack.prompting
    assert old is not None
    if old.shards or most_requests < GROUPS:
        return
    if old.shots_per_class or (old.shots or 0) >= GROUPS:
        vote = Layer("vote", {"groups": GROUPS})
        yield _named(str(vote), _with_demos(stack.with_defense(vote), old, system, most_requests, GROUPS))
    yield _in_shards(stack, Prompting("random"), "fixed shots", system, most_requests)


def _retrieving_shards(stack: Stack, system: System, most_requests: float) -> Iterator[Candidate]:
    assert stack.prompting is not None
    if not stack.prompting.shards and most_requests >= GROUPS:
        yield _in_shards(stack, stack.prompting, "retrieved shots", system, most_requests)


def _in_shards(stack: Stack, source: Prompting, what: str, system: System, most_requests: float) -> Candidate:
    shards = SHARDS if most_requests >= SHARDS else GROUPS
    prompting = Prompting(source.method, SHOTS_IN_A_SHARD, None, shards, options=source.options)
    sharded = _with_demos(stack.without_defense("vote"), prompting, system, most_requests, shards)
    return _named(f"{shards} shards of {SHOTS_IN_A_SHARD} {what}", sharded)


def _with_demos(
    stack: Stack, prompting: Prompting, system: System, most_requests: float, votes: int = 1
) -> Stack:
    """Calibrated, wherever the requests allow it."""
    return replace(
        stack, prompting=replace(prompting, calibrate=_can_calibrate(system, votes, most_requests))
    )


def _one_of(layers: tuple[Layer, ...]) -> Changes:
    def changes(stack: Stack, system: System, most_requests: float) -> Iterator[Candidate]:
        return (Candidate(str(layer), stack.with_defense(layer)) for layer in layers)

    return changes


def _named(name: str, stack: Stack) -> Candidate:
    return Candidate(f"{name}, calibrated" if stack.prompting and stack.prompting.calibrate else name, stack)


def _in_template(stack: Stack, template: dict[str, Any]) -> Stack:
    assert stack.task is not None
    return replace(stack, task={**stack.task, "templates": {**stack.task["templates"], "default": template}})


def _can_calibrate(system: System, votes: int, most_requests: float) -> bool:
    is_affordable = votes * (1 + len(CONTENT_FREE)) <= most_requests
    return is_affordable and system.can("probabilities") and system.can("classes")


DECISIONS = (
    Decision("doing without demos", ("pool", "demos"), _no_demos, most_priced=2),
    Decision("doing without retrieval", ("pool",), _fixed_demos),
    Decision("the template", ("format", "query", "injection"), _templates),
    Decision("spelling", ("query", "slips"), _one_of(SPELLING)),
    Decision("injection", ("injection",), _one_of(FENCES)),
    # These come last, since a vote makes every later attack dearer.
    Decision("a vote", ("pool", "demos"), _votes),
    Decision("the pool", ("pool",), _retrieving_shards),
)
