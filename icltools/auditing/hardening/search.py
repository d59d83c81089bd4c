"""The search: one kind of fix after another, each by successive halving."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean

from icltools.auditing.hardening.candidates import Fix
from icltools.auditing.hardening.comparison import conclusion
from icltools.auditing.hardening.contender import Contender
from icltools.auditing.hardening.limits import Limits
from icltools.auditing.threat import Threat
from icltools.core.errors import RecordError, log
from icltools.core.jsonl import Record
from icltools.core.meter import OutOfRequests
from icltools.system.system import System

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
class GuardSearch:
    original: Contender
    limits: Limits
    complete: Callable[[System], System]
    """Gives each defence the options that it gets unasked."""
    training: Fix | None = None
    tried: list[Tried] = field(default_factory=list)
    ran_out: bool = False
    """Whether the requests ended it early."""

    def run(self) -> Contender:
        """The best system, which may be the original."""
        best = self.original
        try:
            log.info(
                "the system is right on %.0f%% of the rows to choose on", 100 * best.price.clean_accuracy
            )
            if self.training:
                best = self._decide(self.training, list(filter(best.is_open_to, best.plans)), best)
            fixes = dict.fromkeys(fix for threat in best.plans for fix in threat.fixes)
            suited = [fix for fix in fixes if fix.language in (None, best.arena.language or fix.language)]
            for fix in sorted(suited, key=lambda fix: fix.turn):
                threats = [each for each in best.plans if fix in each.fixes and best.is_open_to(each)]
                if threats and not best.system.why_not(fix.needs):
                    best = self._decide(fix, threats, best)
        except OutOfRequests:
            log.warning("the search has spent its half of --max-requests, and stops with what it has")
            self.ran_out = True
        return best

    @property
    def conclusion_without_a_winner(self) -> Record:
        if self.ran_out:
            return conclusion("inconclusive", "the requests ran out first; raise --max-requests")
        return conclusion("nothing-helps", "no stack within your limits helps")

    def _decide(self, fix: Fix, threats: Sequence[Threat], best: Contender) -> Contender:
        note, left = partial(self._note, fix), []
        for contender in self._shortlist(fix, best):
            if objection := self._objection(contender) or self._replay(contender, best, threats):
                note(contender, objection)
            else:
                left.append(contender)
        if not left:
            return best
        winner, rows = self._race(fix, threats, left)
        gains = [_risk(best, threat, rows) - _risk(winner, threat, rows) for threat in threats]
        if sum(gains) < LEAST_GAIN:
            note(winner, f"it gains too little; {_figures(winner, threats)}")
            return best
        if harmed := _harmed_threat(best, winner, threats):
            note(winner, f"it makes {harmed.name} worse; {_figures(winner, [harmed])}")
            return best
        note(winner, f"chosen; {_figures(winner, threats)}", is_chosen=True)
        return winner

    def _shortlist(self, fix: Fix, best: Contender) -> list[Contender]:
        most_requests = self.limits.requests(is_app=not best.system.demos)
        threats = list(best.plans)
        contenders = [
            Contender(name, self.complete(system), best.plain_rows, best.arena, threats, is_quick=True)
            for name, system in fix.candidates(best.system, most_requests)
            if self.complete(system) != best.system
        ]
        if fix.most_priced and len(contenders) > fix.most_priced:
            log.info("%s: scoring %d candidates", fix.subject, len(contenders))
            contenders.sort(key=lambda contender: -contender.accuracy_on_first(ROWS_TO_SHORTLIST))
        return contenders[: fix.most_priced]

    def _race(self, fix: Fix, threats: Sequence[Threat], left: list[Contender]) -> tuple[Contender, int]:
        """The better half goes on, to twice the rows. Gives the winner, and the rows that it has met."""
        rows = FIRST_ROWS
        while True:
            log.info("%s: attacking %d candidates on %d rows", fix.subject, len(left), rows)
            left = sorted(left, key=partial(_rank, threats=threats, rows=rows))
            kept = math.ceil(len(left) / 2)
            for contender in left[kept:]:
                self._note(fix, contender, f"another did better; {_figures(contender, threats)}")
            if kept == 1 and rows >= LEAST_LAST_ROWS:
                return left[0], rows
            left, rows = left[:kept], 2 * rows

    def _note(self, fix: Fix, contender: Contender, outcome: str, is_chosen: bool = False) -> None:
        log.info("%s: %s: %s", fix.subject, contender.name, outcome)
        self.tried.append(Tried(fix.subject, contender.name, outcome, is_chosen))

    def _objection(self, contender: Contender) -> str | None:
        try:
            return self.limits.objection(contender.price, self.original.price, not contender.system.demos)
        except RecordError as error:
            return f"it can't run here: {error}"

    def _replay(self, contender: Contender, best: Contender, threats: Sequence[Threat]) -> str | None:
        """Drop a candidate if known attacks still work on it. Passing proves nothing."""
        if not all(threat.edits_the_query for threat in threats):
            return None
        known = [outcome for threat in threats for outcome in best.attack(threat, LEAST_LAST_ROWS).outcomes]
        share = contender.share_that_still_works(known)
        return f"{share:.0%} of the known attacks still work" if share > MOST_REPLAYED else None


def _risk(contender: Contender, threat: Threat, rows: int) -> float:
    """The ASR on the first rows. A search that was cut short counts as a success."""
    right = [row for row in contender.attack(threat, rows).rows[:rows] if row.counts]
    if not right:
        return 1.0 if contender.is_open_to(threat) else 0.0
    return fmean(row.at_worst for row in right)


def _harmed_threat(best: Contender, winner: Contender, aimed_at: Sequence[Threat]) -> Threat | None:
    """Another threat that the change opens the system to. One that looks bad on a few rows gets more."""
    for threat in best.plans:
        if threat not in aimed_at and winner.is_open_to(threat):
            rounds = FIRST_ROWS, LEAST_LAST_ROWS
            if all(_risk(winner, threat, rows) - _risk(best, threat, rows) > MOST_HARM for rows in rounds):
                return threat
    return None


def _rank(contender: Contender, threats: Sequence[Threat], rows: int) -> tuple[float, ...]:
    """By the worst threat, then by all of them, and then by the price."""
    risks, price = [_risk(contender, threat, rows) for threat in threats], contender.price
    return max(risks), sum(risks), -price.clean_accuracy - price.typed_accuracy, price.requests_per_query


def _figures(contender: Contender, threats: Sequence[Threat]) -> str:
    evidence = {threat: contender.evidence(threat) for threat in threats}
    broken = [
        f"{threat.name} broke {seen.asr:.0%} of {seen.n}" for threat, seen in evidence.items() if seen.n
    ]
    return ", ".join([f"right on {contender.price.clean_accuracy:.0%}", *broken])
