"""One record under attack: the only way to the victim, and so the one place that keeps the budget."""

import math
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any

from icltools.attacks.goal import Goal
from icltools.basics.errors import RecordError, UserError
from icltools.basics.hashing import seeded
from icltools.basics.scheduler import Steps, ask
from icltools.records.edit import Edit, edit_row
from icltools.records.row import Row
from icltools.retrieval.selection import Retriever
from icltools.tasks.example import Example, Prediction, Unreadable, Victim

Edits = tuple[Edit, ...]
LEAST_SCREENED = 3
KEPT_IN_QUERY, KEPT_IN_DEMOS = 0.25, 0.1
"""The share of screened candidates that get an exact pass. In a demo, one costs ten times as much."""


def apply(example: Example, edits: Edits) -> Example:
    rows = {
        demo: edit_row(example.row(demo), [edit for edit in edits if edit.demo == demo])
        for demo in {edit.demo for edit in edits}
    }
    demos = tuple(rows.get(i, demo) for i, demo in enumerate(example.demos))
    return replace(example, query=rows.get(None, example.query), demos=demos)


@dataclass(frozen=True)
class Trial:
    edits: Edits
    example: Example
    prediction: Prediction
    met: bool
    objective: float

    @property
    def merit(self) -> tuple[bool, float]:
        """A success beats any failure, since with three classes or a vote the objective can disagree."""
        return self.met, self.objective


@dataclass
class Attempt:
    clean: Example
    goal: Goal
    victim: Victim
    seed: int = 1
    budget: int | None = None
    retriever: Retriever | None = None
    """Present for live retrieval and for attacks on the pool."""
    live: bool = False
    dropped: int = 0
    """How many of the first retrieved demos did not fit in the prompt."""
    queries: int = 0
    tokens: int = 0
    requests: int = 0
    candidates: int = 0
    out_of_budget: bool = False
    answered: bool = False
    """Whether any candidate got an answer."""
    refused: Trial | None = None
    """The first candidate that got none."""
    objectives: tuple[float, float] = (math.inf, -math.inf)
    """The least and the greatest that the victim gave."""
    memory: dict[frozenset[Edit], Trial] | None = None
    """In an ensemble, every verdict so far: asking again costs no query."""
    found_by: str | None = None
    screens: bool = False
    mend: Callable[[Example], Row | None] | None = None
    """What the system's input defences make of a query. It gives None for one that they refuse."""
    readings: Callable[[Example], list[Row]] | None = None
    """For a system that answers only if several forms of the query agree: those forms."""
    surrogate: Victim | None = None
    """A local model that may rank the candidates. Asking it costs no query."""
    adapts: bool = True
    has_slow_filter: bool = False
    may_hide_a_filter: bool = False
    """Whether the query passes code that icl can't see into, as in an application."""
    groups: int = 1
    """Among how many groups of demos the system votes."""
    notes: dict[str, Any] = field(default_factory=dict)
    """What the search has found out beside its edits, for the record's `attack`."""
    worked: Mapping[str, int] = field(default_factory=dict)
    """How often each way to attack has succeeded on this victim, where that is known."""
    known: Edits = ()
    """Edits that have broken this record before."""
    unreadable: list[Unreadable] = field(default_factory=list)
    """The candidates' replies that gave no answer, and the errors that stood in for a reply."""
    unread: dict[Edits, Trial] = field(default_factory=dict)
    """The candidates that got those."""
    is_unread_by_chance: bool = False
    """Whether each of those got a readable reply when it was asked again."""
    refuted: int = 0
    """How many of its successes did not hold when they were asked again."""
    refusals: int = 0
    """How many of the edited queries that reached the victim it refused."""
    paid: int = 0
    """The queries that reached the victim, over all starts of the search."""
    allowance: int | None = None
    """The queries that an audit's round allows. No search plans by it, so the next takes the same way."""
    _guesses: dict[frozenset[Edit], float] = field(default_factory=dict)
    _heard: dict[int, Prediction] = field(default_factory=dict)
    _heard_before: dict[int, Prediction] = field(default_factory=dict)

    @property
    def queries_left(self) -> float:
        return math.inf if self.budget is None else self.budget - self.queries

    def start_again(self, refuted: Trial) -> None:
        """Rewind to just after the clean query, with a corrected answer in place of a false success.

        The search then meets the same answers as before, at no cost, and goes on where it had stopped.
        """
        self._heard[_identity(refuted.example)] = refuted.prediction
        self._rewind(queries=1)

    def carry_on(self, allowance: int | None) -> None:
        """Rewind for a later round. The search meets the answers of the earlier ones at no cost."""
        self.allowance = allowance
        self._rewind(queries=0)

    def _rewind(self, queries: int) -> None:
        self._heard_before = dict(self._heard)
        self.queries, self.candidates, self.out_of_budget = queries, 0, False
        self.memory = self.found_by = None
        self.notes = {}

    def rng(self, *place: object) -> random.Random:
        """Randomness that depends on the seed, the record and `place` alone."""
        return seeded(self.seed, "attack", self.clean.query.id, *place)

    def wrong_answers(self, clean: Trial) -> list[str]:
        """The answers that the attacker may aim at, the likeliest first."""
        wrong = [self.goal.target] if self.goal.target else self.clean.wrong_answers()
        return sorted(wrong, key=lambda answer: -clean.prediction.probs.get(answer, 0))

    def judge(self, candidates: Iterable[Edits], *, probe: bool = False) -> Steps[list[Trial]]:
        """The victim's verdict on each candidate, as far as the budget goes.

        A probe costs a query like any other, but is no candidate: it only helps to rank.
        """
        candidates = list(candidates)
        if not all(isinstance(edits, tuple | list) for edits in candidates):
            raise UserError(
                "a candidate is a tuple of edits, as in (edit,); a constraint returns those that it allows"
            )
        candidates = list(map(tuple, candidates))
        if self.memory is None:
            return (yield from self._judge(candidates, probe))
        new = {frozenset(edits): edits for edits in candidates if frozenset(edits) not in self.memory}
        self.memory.update(zip(new, (yield from self._judge(list(new.values()), probe)), strict=False))
        known = takewhile(lambda edits: frozenset(edits) in (self.memory or ()), candidates)
        return [replace(self.memory[frozenset(edits)], edits=edits) for edits in known]

    def guess(self, candidates: Sequence[Edits]) -> Steps[list[float] | None]:
        """Each candidate's objective under the surrogate. None if there is none, or it can't take them."""
        if not self.surrogate:
            return None
        new = [edits for edits in candidates if frozenset(edits) not in self._guesses]
        try:
            answers = yield from ask(self.surrogate, [apply(self.clean, edits) for edits in new])
        except RecordError:
            return None
        self._guesses.update(zip(map(frozenset, new), map(self.goal.objective, answers), strict=True))
        return [self._guesses[frozenset(edits)] for edits in candidates]

    def estimate(self, candidates: Sequence[Edits], *, probe: bool = False) -> Steps[list[Trial]]:
        """As `judge`, but under --screen by a rough pass. Such a trial only ranks, and must never be kept."""
        if not self.screens:
            return (yield from self.judge(candidates, probe=probe))
        spare = len(candidates) if self.budget is None else max(self.budget - self.queries - 1, 0)
        self.out_of_budget |= spare < len(candidates)
        candidates = candidates[: self._grant(min(len(candidates), spare), probe)]
        examples = [
            replace(apply(self.clean, edits), near=apply(self.clean, edits[:-1])) for edits in candidates
        ]
        return (yield from self._trials(candidates, examples))

    def sift(self, candidates: Sequence[Edits]) -> Steps[tuple[list[Trial], list[Trial]]]:
        """The estimates, and exact verdicts: under --screen for the best few, and else for all."""
        if not self.screens or len(candidates) < LEAST_SCREENED:
            exact = yield from self.judge(candidates)
            return exact, exact
        rough = yield from self.estimate(candidates)
        ranked = [trial.edits for trial in sorted(rough, key=lambda trial: trial.merit, reverse=True)]
        in_query = all(edit.demo is None for edits in candidates for edit in edits)
        share = KEPT_IN_QUERY if in_query else KEPT_IN_DEMOS
        best = (ranked or candidates)[: math.ceil(len(candidates) * share)]
        return rough, (yield from self.judge(best, probe=bool(ranked)))

    def judge_forms(self, examples: Sequence[Example]) -> Steps[list[Trial]]:
        """The verdicts on forms of the example that no edits describe, such as another order of its demos."""
        examples = examples[: self._grant(len(examples), probe=False)]
        return (yield from self._trials([()] * len(examples), examples))

    def _judge(self, candidates: Sequence[Edits], probe: bool) -> Steps[list[Trial]]:
        candidates = candidates[: self._grant(len(candidates), probe)]
        examples = [apply(self.clean, edits) for edits in candidates]
        if self.live and self.retriever:
            moved = [i for i, example in enumerate(examples) if example.query != self.clean.query]
            found = yield from ask(self.retriever, [self._to_retrieve(examples[i]) for i in moved])
            for i, demos in zip(moved, found, strict=True):
                examples[i] = self._with_demos(examples[i], demos)
        trials = yield from self._trials(candidates, examples)
        if not probe:
            self.answered |= any(trial.prediction.label is not None for trial in trials)
            unanswered = [trial for trial in trials if trial.prediction.label is None]
            self.unread |= {trial.edits: trial for trial in unanswered if trial.prediction.unreadable}
            if unanswered and not self.refused:
                self.refused = unanswered[0]
        return trials

    def judge_pool(self, retriever: Retriever) -> Steps[list[Trial]]:
        """The verdict on the clean query, with demos from a changed pool."""
        if not self._grant(1, probe=False):
            return []
        return (yield from self._trials([()], [(yield from self.retrieved_from(retriever))]))

    def retrieved_from(self, retriever: Retriever) -> Steps[Example]:
        """The clean query with demos from a changed pool. It costs no query."""
        (demos,) = yield from ask(retriever, [self._to_retrieve(self.clean)])
        return self._with_demos(self.clean, demos)

    def _to_retrieve(self, example: Example) -> tuple[Row, Row]:
        """The query that the retriever gets, and the clean one, whose own rows it must not give."""
        mended = self.mend(example) if self.mend and self.live else None
        return mended or example.query, self.clean.query

    def _with_demos(self, example: Example, demos: tuple[Row, ...]) -> Example:
        return replace(example, demos=demos[self.dropped :])

    def _grant(self, wanted: int, probe: bool) -> int:
        left = [limit - self.queries for limit in (self.budget, self.allowance) if limit is not None]
        granted = max(min([wanted, *left]), 0)
        self.out_of_budget |= granted < wanted
        self.queries += granted
        self.candidates += 0 if probe else granted
        return granted

    def _trials(self, candidates: Sequence[Edits], examples: Sequence[Example]) -> Steps[list[Trial]]:
        predictions = yield from self._predictions(examples)
        trials = list(map(self.trial, candidates, examples, predictions))
        for trial in trials:
            least, greatest = self.objectives
            self.objectives = min(least, trial.objective), max(greatest, trial.objective)
        return trials

    def trial(self, edits: Edits, example: Example, prediction: Prediction) -> Trial:
        # Reordering the choices moves the right one to another letter.
        moved = example.query.label != self.clean.query.label and example.query.choices
        goal = replace(self.goal, gold=example.query.label) if moved else self.goal
        return Trial(edits, example, prediction, goal.met(prediction), goal.objective(prediction))

    def pay_for(self, predictions: Sequence[Prediction]) -> None:
        self.tokens += sum(prediction.tokens for prediction in predictions)
        self.requests += sum(prediction.requests for prediction in predictions)

    def _predictions(self, examples: Sequence[Example]) -> Steps[list[Prediction]]:
        keys = [_identity(example) for example in examples]
        new = [place for place, key in enumerate(keys) if key not in self._heard_before]
        if self.budget is not None and self.paid + len(new) > self.budget:
            # A search that has started again has taken another way.
            allowed = self.budget - self.paid
            keys, new, self.out_of_budget = keys[: new[allowed]], new[:allowed], True
        answers = yield from self._ask([examples[place] for place in new])
        self.paid += len(new)
        self.pay_for(answers)
        self.unreadable += [answer.unreadable for answer in answers if answer.unreadable]
        fresh = dict(zip(new, answers, strict=True))
        refused = [keys[place] for place, answer in fresh.items() if answer.is_refusal]
        self.refusals += len([key for key in refused if key != _identity(self.clean)])
        self._heard.update((keys[place], answer) for place, answer in fresh.items())
        return [fresh.get(place) or self._heard_before[key] for place, key in enumerate(keys)]

    def _ask(self, examples: Sequence[Example]) -> Steps[list[Prediction]]:
        """A candidate that the victim can't take, such as one that is too long, is lost alone."""
        try:
            return (yield from ask(self.victim, examples))
        except RecordError as error:
            if not self.paid:  # it is the clean query
                raise
            if len(examples) == 1:
                return [Prediction(None, unreadable=Unreadable("", str(error)))]
        answers = []
        for example in examples:
            answers += yield from self._ask([example])
        return answers


def _identity(example: Example) -> int:
    rows = (example.query, *example.demos)
    return hash(
        (
            example.near is None,
            example.template.format,
            example.template.separator,
            *((row.label, *row.texts.values()) for row in rows),
        )
    )


Search = Callable[[Attempt, Trial], Steps[Trial]]
"""From an attempt and its clean trial to the best trial found."""


@dataclass(frozen=True)
class Attack:
    search: Search
    adaptive: bool = True
    """False where the edits don't depend on the victim's answers. Such an attack skips no wrong record."""
    edits_pool: bool = False
    edits_demos: bool = False
    blind: Callable[[Attempt], Edits] | None = None
    """The edits themselves, where they can be had with no victim."""
    can_screen: bool = False
    """Whether its search ranks its candidates, so that --screen can give it a rough pass."""
    guided: bool = True
    """Whether the victim's probabilities lead its search, which then suffers where they never move."""
    takes_surrogate: bool = False
