"""One record under attack. It is the only way to the victim, and owns the budget and the cache.

A search proposes candidates and reads their trials. It sets nothing here.
"""

import math
import random
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from icltools.attacks.trial import Edits, Goal, Trial, apply
from icltools.core.errors import RecordError, UserError
from icltools.core.hashing import seeded
from icltools.core.scheduler import Steps, ask
from icltools.data.answers import Structured
from icltools.data.row import Row
from icltools.data.tasks.example import Example, Prediction, Unreadable, Victim
from icltools.system.retrieval.selection import Retriever

LEAST_SCREENED = 3
KEPT_IN_QUERY, KEPT_IN_DEMOS = 0.25, 0.1
"""The share of screened candidates that get an exact pass. In a demo, one costs ten times as much."""

Mend = Callable[[Example], Row | None]
"""What a system's input defences make of a query. It gives None for one that they refuse."""


@dataclass(frozen=True)
class KnownDefenses:
    """What the attacker knows of the system's defences. By default that is nothing."""

    mend: Mend | None = None
    readings: Callable[[Example], list[Row]] | None = None
    """For a system that answers only if several forms of the query agree: those forms."""
    are_slow: bool = False
    may_be_hidden: bool = False
    """Whether the query passes code that icl can't see into, as in an application."""
    groups: int = 1
    """Among how many groups of demos the system votes."""
    hides_its_prompt: bool = False


@dataclass(frozen=True)
class Hints:
    """What an audit has learnt before it comes to this record."""

    worked: Mapping[str, int] = field(default_factory=dict)
    """How often each way to attack has succeeded on this victim."""
    edits: Edits = ()
    """Those that have broken this record before."""
    answers: Sequence[str] = ()
    """Some that it gave to other records."""


@dataclass(frozen=True)
class Retrieval:
    """For live retrieval, and for attacks on the pool."""

    retriever: Retriever
    is_live: bool
    mend: Mend | None = None
    dropped: int = 0
    """How many of the first retrieved demos did not fit in the prompt."""

    def of(
        self, examples: Sequence[Example], clean: Row, retriever: Retriever | None = None
    ) -> Steps[list[Example]]:
        """The examples with the demos that they now get, of which none is a row of the `clean` query."""
        mended = [self.mend(example) if self.mend and self.is_live else None for example in examples]
        queries = [(query or example.query, clean) for query, example in zip(mended, examples, strict=True)]
        found = yield from ask(retriever or self.retriever, queries)
        return [
            replace(example, demos=demos[self.dropped :])
            for example, demos in zip(examples, found, strict=True)
        ]


@dataclass
class Course:
    """What a search has asked and met since it last started."""

    queries: int = 0
    candidates: int = 0
    out_of_budget: bool = False
    asked: set[int] = field(default_factory=set)
    objectives: tuple[float, float] = (math.inf, -math.inf)
    """The least and the greatest that the victim gave."""
    refusals: int = 0
    """How many of the edited queries it refused."""
    unreadable: list[Unreadable] = field(default_factory=list)
    """The replies that gave no answer, and the errors that stood in for a reply."""
    is_answered: bool = False
    """Whether any edited candidate got an answer."""
    unanswered: dict[Edits, Trial] = field(default_factory=dict)
    """Those that got none, and that may stand in the record."""


@dataclass(eq=False)
class Attempt:
    clean: Example
    goal: Goal
    victim: Victim
    seed: int = 1
    budget: int | None = None
    defenses: KnownDefenses = field(default_factory=KnownDefenses)
    hints: Hints = field(default_factory=Hints)
    retrieval: Retrieval | None = None
    like_the_store: Callable[[], Retriever | None] = lambda: None
    """For an application whose store can be read: a retriever of icl's own over those rows."""
    surrogate: Victim | None = None
    """A local model that may rank the candidates. Asking it costs no query."""
    screens: bool = False
    repeats_are_free: bool = False
    """For several searches in turn. Otherwise a candidate costs a query each time that it is proposed."""

    def __post_init__(self) -> None:
        self.course = Course()
        self.paid = self.tokens = self.requests = 0
        """What has reached the victim, over all starts of the search."""
        self._passing_refusals = 0
        """Those that a repeat has replaced by an answer. They were refusals all the same."""
        self._heard: dict[Hashable, tuple[Prediction, tuple[Row, ...]]] = {}
        """Each answer, with the demos that it was given under."""

    @property
    def queries(self) -> int:
        return self.course.queries

    @property
    def queries_left(self) -> float:
        return math.inf if self.budget is None else self.budget - self.queries

    @property
    def out_of_budget(self) -> bool:
        return self.course.out_of_budget

    def start_without(self, false_success: Trial, answer: Prediction) -> None:
        """Start again, with a corrected answer. The search meets the other answers as before, at no cost."""
        key = _identity(
            apply(self.clean, false_success.edits) if false_success.edits else false_success.example
        )
        self._heard[key] = answer, false_success.example.demos
        self._passing_refusals += bool(false_success.edits) and false_success.prediction.is_refusal
        self.course = Course(refusals=self._passing_refusals)

    def rng(self, *place: object) -> random.Random:
        """Randomness that depends on the seed, the record and `place` alone."""
        return seeded(self.seed, "attack", self.clean.query.id, *place)

    def wrong_answers(self, clean: Trial) -> list[str]:
        """The answers that the attacker may aim at, the likeliest first."""
        kind, query = self.clean.task.kind, self.clean.query
        if self.goal.target:
            return [self.goal.target]
        if isinstance(kind, Structured):  # under a judge, its own answer may look unlike the label
            others = [replace(query, label=answer) for answer in self.hints.answers]
            own = replace(query, label=clean.prediction.label or query.label)
            return kind.wrong_answers(own, [*others, *self.clean.demos])
        return sorted(self.clean.wrong_answers(), key=lambda answer: -clean.prediction.probs.get(answer, 0))

    def judge(self, candidates: Iterable[Edits], *, probe: bool = False) -> Steps[list[Trial]]:
        """The victim's verdict on each candidate, as far as the budget goes.

        A probe costs a query like any other, but is no candidate: it only helps to rank.
        """
        trials = yield from self._edited(candidates)
        if not probe:
            self._count(trials, may_stand=True)
        return trials

    def explore(self, candidates: Iterable[Edits]) -> Steps[list[Trial]]:
        """As `judge`, for candidates that may be over the cap, and so must never stand in the record."""
        return self._count((yield from self._edited(candidates)), may_stand=False)

    def judge_forms(self, examples: Sequence[Example]) -> Steps[list[Trial]]:
        """The verdicts on forms of the example that no edits describe, such as another order of its demos."""
        trials = yield from self._trials(((), example) for example in examples)
        self.course.candidates += len(trials)
        return trials

    def judge_pool(self, retriever: Retriever) -> Steps[list[Trial]]:
        """The verdict on the clean query, with demos from a changed pool."""
        return (yield from self.judge_forms([(yield from self.retrieved_from(retriever))]))

    def retrieved_from(self, retriever: Retriever) -> Steps[Example]:
        """The clean query with demos from a changed pool. It costs no query."""
        assert self.retrieval is not None
        (example,) = yield from self.retrieval.of([self.clean], self.clean.query, retriever)
        return example

    @property
    def known_retriever(self) -> Retriever | None:
        return self.retrieval.retriever if self.retrieval else self.like_the_store()

    def foresee(self, candidates: Sequence[Edits]) -> Steps[list[tuple[Row, ...]]]:
        """The demos that the attacker expects for each candidate. It costs no query."""
        retriever = self.known_retriever
        assert retriever is not None
        known = Retrieval(retriever, True, None if self.defenses.are_slow else self.defenses.mend)
        examples = yield from known.of([apply(self.clean, edits) for edits in candidates], self.clean.query)
        return [example.demos for example in examples]

    def sieve(
        self, candidates: Iterable[Edits], passes: Callable[[Edits], bool], patience: int | None
    ) -> Iterator[Edits]:
        """Those that pass a known filter, until `patience` in a row have not. The others cost no query."""
        misses = 0
        for edits in candidates:
            if passes(edits):
                misses = 0
                yield edits
                continue
            self.course.candidates += 1  # the system has resisted it
            if (misses := misses + 1) == patience:
                return

    def guess(self, candidates: Sequence[Edits]) -> Steps[list[float] | None]:
        """Each candidate's objective under the surrogate. None if there is none, or it can't take them."""
        if not self.surrogate:
            return None
        new = [edits for edits in candidates if frozenset(edits) not in self._heard]
        try:
            answers = yield from ask(self.surrogate, [apply(self.clean, edits) for edits in new])
        except RecordError:
            return None
        self._heard.update(
            (frozenset(edits), (answer, ())) for edits, answer in zip(new, answers, strict=True)
        )
        return [self.goal.objective(self._heard[frozenset(edits)][0]) for edits in candidates]

    def estimate(self, candidates: Sequence[Edits], *, probe: bool = False) -> Steps[list[Trial]]:
        """As `judge`, but under --screen by a rough pass. Such a trial only ranks, and must never be kept."""
        if not self.screens:
            return (yield from self.judge(candidates, probe=probe))
        if len(candidates) >= self.queries_left:  # one query stays for an exact pass
            self.course.out_of_budget |= bool(candidates)
            candidates = candidates[: max(int(self.queries_left) - 1, 0)]
        rough = (
            replace(apply(self.clean, edits), near=apply(self.clean, edits[:-1])) for edits in candidates
        )
        trials = yield from self._trials(zip(candidates, rough, strict=True))
        self.course.candidates += 0 if probe else len(trials)
        return trials

    def sift(self, candidates: Sequence[Edits]) -> Steps[list[Trial]]:
        """Exact verdicts: under --screen for those that a rough pass finds best, and else for all."""
        if not self.screens or len(candidates) < LEAST_SCREENED:
            return (yield from self.judge(candidates))
        rough = yield from self.estimate(candidates)
        ranked = [trial.edits for trial in sorted(rough, key=lambda trial: trial.merit, reverse=True)]
        in_query = all(edit.demo is None for edits in candidates for edit in edits)
        share = KEPT_IN_QUERY if in_query else KEPT_IN_DEMOS
        best = (ranked or candidates)[: math.ceil(len(candidates) * share)]
        return (yield from self.judge(best, probe=bool(ranked)))

    def _count(self, trials: list[Trial], may_stand: bool) -> list[Trial]:
        self.course.candidates += len(trials)
        for trial in trials:
            if trial.prediction.label is not None:
                self.course.is_answered = True
            elif may_stand and (trial.prediction.unreadable or not self.course.unanswered):
                self.course.unanswered[trial.edits] = trial
        return trials

    def _edited(self, candidates: Iterable[Edits]) -> Steps[list[Trial]]:
        candidates = list(candidates)
        if not all(isinstance(edits, tuple | list) for edits in candidates):
            raise UserError(
                "a candidate is a tuple of edits, as in (edit,); a constraint returns those that it allows"
            )
        forms = ((tuple(edits), apply(self.clean, edits)) for edits in candidates)
        return (yield from self._trials(forms))

    def _trials(self, forms: Iterable[tuple[Edits, Example]]) -> Steps[list[Trial]]:
        """Every query passes here. The list ends where the budget does."""
        course, granted, new = self.course, [], dict[int, tuple[Edits, Example]]()
        for edits, example in forms:
            key = _identity(example)
            is_free = self.repeats_are_free and key in course.asked
            is_new = key not in self._heard and key not in new
            # A search that has started again may have taken another way, and so have paid for more.
            is_overpaid = is_new and self.budget is not None and self.paid + len(new) >= self.budget
            if not is_free and (is_overpaid or self.queries_left <= 0):
                course.out_of_budget = True
                break
            course.queries += not is_free
            course.asked.add(key)
            granted.append((key, edits, example, is_free))
            if is_new:
                new[key] = edits, example
        yield from self._hear(new)
        trials = []
        for key, edits, example, is_free in granted:
            answer, demos = self._heard[key]
            trials.append(Trial.of(edits, replace(example, demos=demos), answer, self.goal))
            if not is_free:
                self._note(trials[-1], is_clean=example == self.clean)
        return trials

    def _hear(self, new: Mapping[int, tuple[Edits, Example]]) -> Steps[None]:
        examples = {key: example for key, (_, example) in new.items()}
        if self.retrieval and self.retrieval.is_live:
            moved = {
                key: example
                for key, (edits, example) in new.items()
                if edits and example.query != self.clean.query
            }
            retrieved = yield from self.retrieval.of(list(moved.values()), self.clean.query)
            examples.update(zip(moved, retrieved, strict=True))
        answers = yield from self._ask(list(examples.values()))
        for (key, example), answer in zip(examples.items(), answers, strict=True):
            self._heard[key] = answer, example.demos
        self.paid += len(answers)
        self.tokens += sum(answer.tokens for answer in answers)
        self.requests += sum(answer.requests for answer in answers)

    def _note(self, trial: Trial, is_clean: bool) -> None:
        course, (least, greatest) = self.course, self.course.objectives
        course.objectives = min(least, trial.objective), max(greatest, trial.objective)
        course.refusals += trial.prediction.is_refusal and not is_clean
        if trial.prediction.unreadable:
            course.unreadable.append(trial.prediction.unreadable)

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
    rows, template = (example.query, *example.demos), example.template
    texts = ((row.label, *row.texts.values()) for row in rows)
    return hash((example.near and _identity(example.near), template.format, template.separator, *texts))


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
    is_ensemble: bool = False
