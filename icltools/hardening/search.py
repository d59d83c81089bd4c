"""The search: one decision after another, each by successive halving."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean

from icltools.auditing.plan import CHANGING_THE_QUERY
from icltools.basics.errors import RecordError, log
from icltools.basics.meter import OutOfRequests
from icltools.hardening.candidates import DECISIONS, Candidate, Decision
from icltools.hardening.contender import Contender
from icltools.hardening.limits import Limits

FIRST_ROWS = 6
"""The rows of the first round. Each further round doubles them."""
LEAST_LAST_ROWS = 12
"""A winner must beat the stack so far on this many rows."""
ROWS_TO_SHORTLIST = 50
LEAST_GAIN = 0.1
"""A change must take this share of the right answers from some threat, or it is not worth having."""
MOST_HARM = 0.3
"""A change is refused if it gives another threat this share of the right answers."""
MOST_REPLAYED = 0.9
"""A candidate is dropped unattacked if so many of the known successes still work on it."""


@dataclass(frozen=True)
class Tried:
    subject: str
    name: str
    outcome: str
    is_chosen: bool = False


@dataclass
class Search:
    original: Contender
    contender_for: Callable[[Candidate], Contender]
    limits: Limits
    tried: list[Tried] = field(default_factory=list)
    ran_out: bool = False
    """Whether the requests ended it early."""

    def run(self) -> Contender:
        """The best stack, which may be the original."""
        best = self.original
        try:
            best.arena.folder.resume(best.arena.builder, best.rows[0])
            log.info(
                "the system is right on %.0f%% of the rows to choose on", 100 * best.price.clean_accuracy
            )
            for decision in DECISIONS:
                if threats := [threat for threat in decision.threats if best.is_open_to(threat)]:
                    best = self._decide(decision, threats, best)
        except OutOfRequests:
            log.warning("the search has spent its half of --max-requests, and stops with what it has")
            self.ran_out = True
        return best

    def _decide(self, decision: Decision, threats: Sequence[str], best: Contender) -> Contender:
        note, left = partial(self._note, decision), []
        for contender in self._shortlist(decision, best):
            if objection := self._objection(contender) or self._replay(contender, best, threats):
                note(contender, objection)
            else:
                left.append(contender)
        if not left:
            return best
        winner, rows = self._race(decision, threats, left)
        gains = [_risk(best, threat, rows) - _risk(winner, threat, rows) for threat in threats]
        if sum(gains) < LEAST_GAIN:
            note(winner, f"it gains too little; {_figures(winner, threats)}")
            return best
        if harmed := _harmed_threat(best, winner, threats):
            note(winner, f"it makes {harmed} worse; {_figures(winner, [harmed])}")
            return best
        note(winner, f"chosen; {_figures(winner, threats)}", is_chosen=True)
        return winner

    def _shortlist(self, decision: Decision, best: Contender) -> list[Contender]:
        most_requests = self.limits.requests(is_app=not best.stack.prompting)
        candidates = decision.changes(best.stack, best.system, most_requests)
        contenders = [self.contender_for(change) for change in candidates if change.stack != best.stack]
        if decision.most_priced and len(contenders) > decision.most_priced:
            log.info("%s: scoring %d candidates", decision.subject, len(contenders))
            contenders.sort(key=lambda contender: -contender.accuracy_on_first(ROWS_TO_SHORTLIST))
        return contenders[: decision.most_priced]

    def _race(
        self, decision: Decision, threats: Sequence[str], left: list[Contender]
    ) -> tuple[Contender, int]:
        """The better half goes on, to twice the rows. Gives the winner, and the rows that it has met."""
        rows = FIRST_ROWS
        while True:
            log.info("%s: attacking %d candidates on %d rows", decision.subject, len(left), rows)
            left = sorted(left, key=partial(_rank, threats=threats, rows=rows))
            kept = math.ceil(len(left) / 2)
            for contender in left[kept:]:
                self._note(decision, contender, f"another did better; {_figures(contender, threats)}")
            if kept == 1 and rows >= LEAST_LAST_ROWS:
                return left[0], rows
            left, rows = left[:kept], 2 * rows

    def _note(self, decision: Decision, contender: Contender, outcome: str, is_chosen: bool = False) -> None:
        log.info("%s: %s: %s", decision.subject, contender.name, outcome)
        self.tried.append(Tried(decision.subject, contender.name, outcome, is_chosen))

    def _objection(self, contender: Contender) -> str | None:
        try:
            return self.limits.objection(contender.price, self.original.price, not contender.stack.prompting)
        except RecordError as error:
            return f"it can't run here: {error}"

    def _replay(self, contender: Contender, best: Contender, threats: Sequence[str]) -> str | None:
        """Old successes flatter a stack that they were not made for, so they can only speak against it."""
        if not set(threats) <= set(CHANGING_THE_QUERY):
            return None
        known = [outcome for threat in threats for outcome in best.attack(threat, LEAST_LAST_ROWS).outcomes]
        share = contender.share_that_still_works(known)
        return f"{share:.0%} of the known attacks still work" if share > MOST_REPLAYED else None


def _risk(contender: Contender, threat: str, rows: int) -> float:
    """The ASR on the first rows. A search that was cut short counts as a success."""
    right = [row for row in contender.attack(threat, rows).rows[:rows] if row.counts]
    if not right:
        return 1.0 if contender.is_open_to(threat) else 0.0
    return fmean(row.at_worst for row in right)


def _harmed_threat(best: Contender, winner: Contender, aimed_at: Sequence[str]) -> str | None:
    """Another threat that the change opens the system to. One that looks bad on a few rows gets more."""
    for threat in best.plan:
        if threat not in aimed_at and winner.is_open_to(threat):
            rounds = FIRST_ROWS, LEAST_LAST_ROWS
            if all(_risk(winner, threat, rows) - _risk(best, threat, rows) > MOST_HARM for rows in rounds):
                return threat
    return None


def _rank(contender: Contender, threats: Sequence[str], rows: int) -> tuple[float, ...]:
    """By the worst threat, then by all of them, and then by the price."""
    risks, price = [_risk(contender, threat, rows) for threat in threats], contender.price
    return max(risks), sum(risks), -price.clean_accuracy - price.typed_accuracy, price.requests_per_query


def _figures(contender: Contender, threats: Sequence[str]) -> str:
    evidence = {threat: contender.evidence(threat) for threat in threats}
    broken = [f"{threat} broke {seen.asr:.0%} of {seen.n}" for threat, seen in evidence.items() if seen.n]
    return ", ".join([f"right on {contender.price.clean_accuracy:.0%}", *broken])
