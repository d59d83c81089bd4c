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
    prompting = Prompting("random", 0, calibrate=_can_calibrate(system, 1, most_requests))
    bare = replace(stack.without_defense("vote"), prompting=prompting)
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


def _demos(stack: Stack, system: System, most_requests: float) -> Iterator[Candidate]:
    old = stack.prompting
    assert old is not None

    def with_votes(votes: int, prompting: Prompting, start: Stack) -> Stack:
        calibrate = _can_calibrate(system, votes, most_requests)
        return replace(start, prompting=replace(prompting, calibrate=calibrate))

    fixed = replace(old, method="random", shards=None, options={})
    yield _named("fixed demos", with_votes(1, fixed, stack))
    if not old.shards and min(old.shots or GROUPS, most_requests) >= GROUPS:
        vote = Layer("vote", {"groups": GROUPS})
        yield _named(str(vote), with_votes(GROUPS, old, stack.with_defense(vote)))
    if most_requests >= GROUPS:
        shards = SHARDS if most_requests >= SHARDS else GROUPS
        sharded = Prompting(old.method, SHOTS_IN_A_SHARD, None, shards, options=old.options)
        name = f"{shards} shards of {SHOTS_IN_A_SHARD} shots"
        yield _named(name, with_votes(shards, sharded, stack.without_defense("vote")))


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
    Decision("the template", ("format", "query", "injection"), _templates),
    Decision("spelling", ("query", "slips"), _one_of(SPELLING)),
    Decision("injection", ("injection",), _one_of(FENCES)),
    Decision("the demos", ("pool", "demos"), _demos),  # last, since a vote makes every later attack dearer
)
