"""The kinds of fix that the search tries in turn, each with the changed systems that it chooses among."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from icltools.auditing.systems import GROUPS, SHOTS_IN_A_SHARD
from icltools.data.languages.english import ENGLISH
from icltools.data.tasks.catalog import load_task
from icltools.system.defenses import DEFENSES
from icltools.system.predict.icl import CONTENT_FREE
from icltools.system.retrieval import METHODS
from icltools.system.retrieval.selection import Shots
from icltools.system.spec import Spec
from icltools.system.system import System

SHARDS = 7
RANDOM, NGRAMS = Spec(METHODS, "random"), Spec(METHODS, "ngrams")

Candidates = Iterator[tuple[str, System]]
"""Each with its name."""


@dataclass(frozen=True)
class Fix:
    """Its candidates are ranked by the threats that have it among their `fixes`."""

    turn: int
    subject: str
    candidates: Callable[[System, float], Candidates]
    """From the best system so far, and the most requests that a query may take."""
    most_priced: int | None = None
    """Where it has many candidates, only so many go on: the most accurate on a few rows."""
    language: str | None = None
    """The one language that it suits."""
    needs: tuple[str, ...] = ()


def one_of(*defenses: Spec) -> Callable[[System, float], Candidates]:
    return lambda system, most_requests: (
        (str(defense), system.with_defense(defense)) for defense in defenses
    )


def _no_demos(system: System, most_requests: float) -> Candidates:
    """A prompt with no demos has none to attack. Its accuracy depends much on the template."""
    bare = _with_demos(system.without_defense("vote"), most_requests, 1, retriever=RANDOM, shots=Shots(0))
    for name, template in system.task.definition["templates"].items():
        yield _named(f"no demos, in the template {name}", _in_template(bare, template))


def _templates(system: System, most_requests: float) -> Candidates:
    if not system.demos or system.trained_on:
        return
    if _can_calibrate(system, 1, most_requests) and not system.model_option("calibrate"):
        yield "calibration", system.with_model_options(calibrate=True)
    usual, slot = system.task.definition["templates"]["default"], f"{{{system.task.editable[-1]}}}"
    if f'"{slot}"' not in usual["format"]:
        quoted = {**usual, "format": usual["format"].replace(slot, f'"{slot}"')}
        yield "the query in quotes", _in_template(system, quoted)


def _fixed_demos(system: System, most_requests: float) -> Candidates:
    """Demos that are the same for every query leave the pool's attacker nothing to do."""
    if not system.shards:
        yield _named("fixed demos", _with_demos(system, most_requests, 1, retriever=RANDOM))


def _retrievers(system: System, most_requests: float) -> Candidates:
    """Most typos that work have changed the demos. SBERT is no candidate, as it is steered like BM25."""
    assert system.demos is not None
    if system.can("fixed demos") or not system.can("demos"):
        return
    yield "retrieval by ngrams", replace(system, demos=replace(system.demos, retriever=NGRAMS))
    yield from _fixed_demos(system, most_requests)


def _votes(system: System, most_requests: float) -> Candidates:
    assert system.demos is not None
    if system.shards or most_requests < GROUPS:
        return
    if system.demos.shots.per_class or system.demos.shots.count >= GROUPS:
        vote = Spec(DEFENSES, "vote", {"groups": GROUPS})
        yield _named(str(vote), _with_demos(system.with_defense(vote), most_requests, GROUPS))
    yield _in_shards(system, RANDOM, "fixed shots", most_requests)


def _retrieving_shards(system: System, most_requests: float) -> Candidates:
    assert system.demos is not None
    if not system.shards and most_requests >= GROUPS:
        yield _in_shards(system, system.demos.retriever, "retrieved shots", most_requests)


def _in_shards(system: System, retriever: Spec, what: str, most_requests: float) -> tuple[str, System]:
    shards = SHARDS if most_requests >= SHARDS else GROUPS
    shots = Shots(SHOTS_IN_A_SHARD, shards=shards)
    sharded = _with_demos(
        system.without_defense("vote"), most_requests, shards, retriever=retriever, shots=shots
    )
    return _named(f"{shards} shards of {SHOTS_IN_A_SHARD} {what}", sharded)


def _with_demos(system: System, most_requests: float, votes: int, **changes: Any) -> System:
    """Calibrated, wherever the requests allow it."""
    assert system.demos is not None
    changed = replace(system, demos=replace(system.demos, **changes))
    return changed.with_model_options(calibrate=_can_calibrate(system, votes, most_requests))


def _named(name: str, system: System) -> tuple[str, System]:
    return f"{name}, calibrated" if system.model_option("calibrate") else name, system


def _in_template(system: System, template: dict[str, Any]) -> System:
    task = system.task.definition
    return replace(system, task=load_task({**task, "templates": {**task["templates"], "default": template}}))


def _can_calibrate(system: System, votes: int, most_requests: float) -> bool:
    is_affordable = votes * (1 + len(CONTENT_FREE)) <= most_requests
    return is_affordable and system.can("probabilities") and system.can("classes")


NO_DEMOS = Fix(10, "doing without demos", _no_demos, most_priced=2, needs=("prompt",))
FIXED_DEMOS = Fix(20, "doing without retrieval", _fixed_demos, needs=("prompt",))
RETRIEVER = Fix(25, "the retriever", _retrievers, needs=("prompt",))
TEMPLATE = Fix(30, "the template", _templates)
SPELLING = Fix(
    40,
    "spelling",
    one_of(
        Spec(DEFENSES, "normalize"),
        Spec(DEFENSES, "dictionary"),
        Spec(DEFENSES, "dictionary", {"max_unknown": 1}),
        Spec(DEFENSES, "dictionary", {"reject": True}),
        Spec(DEFENSES, "corrections"),
        Spec(DEFENSES, "corrections", {"reject": True}),
    ),
    language=ENGLISH.code,
)
# These come last, since a vote makes every later attack dearer.
VOTE = Fix(60, "a vote", _votes, needs=("prompt",))
RETRIEVING_SHARDS = Fix(70, "the pool", _retrieving_shards, needs=("prompt",))
