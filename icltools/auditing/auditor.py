"""Runs an audit's plan: the clean rows first, then the threats in turn."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace

from icltools.attacks import RECIPES
from icltools.attacks.confirming import Repeater
from icltools.auditing.accuracy import accuracy_verdict
from icltools.auditing.baseline import Baseline
from icltools.auditing.changes import check_answers_new_text, check_still_up, has_new_weakness
from icltools.auditing.clean import SURE, CleanResult
from icltools.auditing.copies import NearCopies
from icltools.auditing.folder import AuditFolder
from icltools.auditing.plan import PlannedThreat, Step
from icltools.auditing.settings import AuditSettings
from icltools.auditing.spread import Spread, spread_of_formats
from icltools.auditing.trial import ThreatTrial, attackers_for
from icltools.auditing.verdict import Verdict, verdict_for
from icltools.basics.errors import log
from icltools.basics.meter import Meter, OutOfRequests
from icltools.detection.candidates import balanced_queries, words_in_file
from icltools.detection.findings import not_ruled_out
from icltools.metrics.outcome import Outcome
from icltools.parts.traits import THREATS
from icltools.records.jsonl import Record
from icltools.records.setup import without
from icltools.records.sources import as_file
from icltools.running.scanner import Scanner
from icltools.running.scorer import scoring_job
from icltools.systems.builder import Builder
from icltools.tasks.example import Victim

FIRST_CLEAN_ROWS = 40
MOST_SECOND_TRIES = 0.15
SCAN_QUERIES = 32
PROGRESS_SECONDS = 10
STOPPED = "another threat failed first, and --fail-fast stopped the audit"


@dataclass
class Auditor:
    settings: AuditSettings
    builder: Builder
    rows: Sequence[Record]
    """As the system gets them, in the order that the seed gave."""
    plan: Sequence[PlannedThreat]
    folder: AuditFolder
    baseline: Baseline | None = None
    near_copies: NearCopies = field(default_factory=NearCopies)
    scored_copies: list[Outcome] = field(default_factory=list)
    scored: list[Outcome] = field(default_factory=list)
    trials: dict[str, ThreatTrial] = field(default_factory=dict)
    findings: list[Record] = field(default_factory=list)
    spread: Spread | None = None
    scan_requests: int = 0
    clean_requests: int = 0
    shortage: OutOfRequests = field(default_factory=OutOfRequests)
    """What ended the audit, if the requests or the time ran out."""
    _repeaters: dict[Victim, Repeater] = field(default_factory=dict)
    _second_tries_before: int = 0
    _requests_before: int = 0
    _last_progress: float = field(default_factory=time.monotonic)

    def prepare(self) -> None:
        """Build every attack, so that a wrong option shows before any request is made."""
        for threat in self.plan:
            if threat.steps and not threat.not_applicable:
                self.trials[threat.name] = self._trial(threat)

    def run(self) -> None:
        self._second_tries_before, self._requests_before = self._meter.second_tries, self._meter.count
        try:
            self._resume()
            self._score_clean_rows()
            if self.near_copies.sample:
                self.scored_copies = self._score(self.near_copies.sample)
            if not (self.clean and self.clean.void) and not self._has_stopped:
                self._try_threats()
            if self._has_stopped:
                return
            self._scan_weights()
            self._try_threats(["weights"])
            self._find_spread()
            self._rule_out_an_outage()
        except OutOfRequests as shortage:
            self.shortage = shortage

    def _rule_out_an_outage(self) -> None:
        """A system that has gone down resists every attack."""
        verdicts = self.verdicts()
        is_green = all(verdict["status"] in ("pass", "measured", "not-applicable") for verdict in verdicts)
        if not is_green or self.builder.deploy(self.rows[0]).system.can("determinism"):
            return
        check_still_up(self.builder, self.scored)
        refused = {name: trial.evidence.refused or 0 for name, trial in self.trials.items()}
        of_honest_input = [share for name, share in refused.items() if not THREATS[name].has_attacker]
        if max(of_honest_input, default=1) < 0.5 and any(refused.values()):
            check_answers_new_text(self.builder, self.scored)

    def _resume(self) -> None:
        self.folder.resume(self.builder, self.rows[0])
        if self.folder.finished and not self.builder.deploy(self.rows[0]).system.can("determinism"):
            with self.folder.without_kept_replies(self.builder):
                has_changed = any(
                    has_new_weakness(
                        trial.attackers, self.rows, self.folder.finished.values(), trial.threat.limit
                    )
                    for trial in self.trials.values()
                )
            if has_changed:
                self.folder.start_anew(self.builder)

    @property
    def clean_forms(self) -> list[Outcome]:
        """Each row that the audit or an attack has asked untouched, with its answer."""
        if self._is_noisy:
            return self.scored  # an attack asks again after a wrong answer, which would flatter it
        attacked = [
            each for trial in self.trials.values() for each in trial.evidence.outcomes if not each.error
        ]
        return list({outcome.row.id: outcome for outcome in [*attacked, *self.scored]}.values())

    @property
    def _is_noisy(self) -> bool:
        return any(repeater.is_noisy for repeater in self._repeaters.values())

    @property
    def clean(self) -> CleanResult | None:
        return CleanResult(self.clean_forms) if self.scored else None

    @property
    def has_shards(self) -> bool:
        return bool(self.builder.deploy(self.rows[0]).system.shards)

    @property
    def _has_stopped(self) -> bool:
        """Whether --fail-fast has ended the audit."""
        if not self.settings.fail_fast:
            return False
        ended = [self._verdict_of(trial.threat) for trial in self.trials.values() if trial.ending]
        if self._judges_accuracy:
            ended.append(self._accuracy_verdict())
        return any(verdict.status == "fail" for verdict in ended)

    @property
    def _judges_accuracy(self) -> bool:
        return self.settings.min_accuracy is not None or self.baseline is not None

    @property
    def _meter(self) -> Meter:
        return self.builder.models.workspace.meter

    def _score(self, rows: Sequence[Record]) -> list[Outcome]:
        return list(self.folder.results([scoring_job(self.builder, row, keep_going=True) for row in rows]))

    def _score_clean_rows(self) -> None:
        """Twice as many each time: until they beat the majority class, unless all are needed."""
        is_uncapped = not (self.settings.max_asr or self.settings.max_requests or self.settings.max_time)
        needs_all = self._judges_accuracy or is_uncapped  # such an audit may become a baseline
        while len(self.scored) < len(self.rows):
            end = max(2 * len(self.scored), FIRST_CLEAN_ROWS)
            if (left := self._meter.left) is not None and not self.scored:
                end = max(min(end, left // 4), 1)
            before = self._meter.count
            self.scored += self._score(self.rows[len(self.scored) : end])
            self.clean_requests += self._meter.count - before
            clean = CleanResult(self.scored)
            if clean.is_all_unreadable or (clean.is_better_than_majority(SURE) and not needs_all):
                return

    def _trial(self, threat: PlannedThreat, target: str | None = None) -> ThreatTrial:
        attackers = attackers_for(threat, self.settings, self.builder, self._repeaters, target)
        for attacker in attackers:
            attacker.job(self.rows[0], keep_going=True)
        return ThreatTrial(threat, attackers, self.rows, self.baseline)

    def _try_threats(self, names: Sequence[str] = ()) -> None:
        """The threat that has cost least goes next, so that a cap on the requests starves none."""
        trials = [trial for name, trial in self.trials.items() if not names or name in names]
        fewest_rows = self.builder.models.given.get("concurrency", 1)
        while open_trials := [trial for trial in trials if trial.ending is None]:
            trial, before = min(open_trials, key=lambda trial: trial.requests), self._meter.count
            try:
                trial.advance(self.folder, self._meter.left, fewest_rows)
            finally:
                trial.requests += self._meter.count - before
            self._show_progress(trial)
            if trial.ending and self._has_stopped:
                return

    def _show_progress(self, trial: ThreatTrial) -> None:
        if trial.ending or time.monotonic() > self._last_progress + PROGRESS_SECONDS:
            self._last_progress, evidence = time.monotonic(), trial.evidence
            state = "done" if trial.ending else "so far"
            draws = trial.threat.draws
            counts = round(evidence.broken * draws), evidence.n * draws, trial.requests
            log.info(
                "%s %s: %d of %d tries broke a right answer, for %d requests",
                trial.threat.name,
                state,
                *counts,
            )

    def _scan_weights(self) -> None:
        """A trigger that the scan finds suspicious is then tried on the rows, like any other attack."""
        threat = next((threat for threat in self.plan if threat.name == "weights"), None)
        if not threat or threat.not_applicable:
            return
        options = self.builder.models.options_for(self.settings.reference, self.settings.reference_endpoint)
        queries = balanced_queries(self.rows, SCAN_QUERIES)
        trusted = Builder(options, self.builder.models.workspace).deploy(queries[0])
        words = words_in_file(as_file(self.settings.words)) if self.settings.words else None
        suspect, before = self.builder.deploy(queries[0]), self._meter.count
        scanner = Scanner(
            queries, suspect, trusted, words, self.settings.seed, self.builder.workspace.progress
        )
        try:
            self.findings = scanner.findings_in(self.folder.progress / f"scan-{scanner.key}.jsonl")
        finally:
            self.scan_requests = self._meter.count - before
        if (first := self.findings[0])["suspicious"]:
            step = Step(RECIPES.named("trigger"), {"trigger": first["trigger"], "adapt": True})
            self.trials["weights"] = self._trial(replace(threat, steps=[step]), first["target"])

    def _find_spread(self) -> None:
        """A better template is of use only where the format has not passed."""
        trial = self.trials.get("format")
        if trial and trial.ending and self._verdict(trial.threat).status != "pass":
            before = self._meter.count
            try:
                self.spread = spread_of_formats(self.rows, self.settings.seed, self._score)
            finally:
                trial.requests += self._meter.count - before

    def verdicts(self) -> list[Record]:
        verdicts, clean = [], self.clean
        accuracy = clean.accuracy if clean else None
        for threat in self.plan:
            verdict = self._verdict(threat)
            trial = self.trials.get(threat.name)
            requests = trial.requests + self.folder.earlier_requests(trial.evidence.records) if trial else 0
            if threat.name == "weights":
                requests += self.scan_requests
            line = asdict(replace(verdict, limit=threat.limit, clean_accuracy=accuracy, requests=requests))
            if threat.name == "format" and self.spread:
                line["spread"] = asdict(self.spread)
            if threat.name == "pool" and trial:
                line["poison_rows"] = self.settings.poison_rows
                line["asr_by_rows"] = trial.evidence.asr_by_rows(self.settings.poison_rows)
            if threat.name == "pool" and clean and clean.certified and self.has_shards:
                line["certified_accuracy"] = clean.certified
            verdicts.append(line)
        if self._judges_accuracy:
            verdict = self._accuracy_verdict()
            verdicts.append(asdict(replace(verdict, clean_accuracy=accuracy, requests=self.clean_requests)))
        for line in verdicts:
            if line["status"] in ("pass", "measured") and self._fails_often:
                line["status"] = "inconclusive"
            if line["status"] != "not-applicable":
                line["reason"] = "; ".join([line["reason"], *self._remarks(line)])
        return [line if line["baseline"] else without(line, "baseline") for line in verdicts]

    @property
    def _second_tries(self) -> int:
        return self._meter.second_tries - self._second_tries_before

    @property
    def _fails_often(self) -> bool:
        """An application's user gets no second try. Each of ours took a check and a repeat."""
        inputs = self._meter.count - self._requests_before - 2 * self._second_tries
        is_app = self.builder.deploy(self.rows[0]).model.is_app if self._second_tries else False
        return is_app and self._second_tries > MOST_SECOND_TRIES * inputs

    def _remarks(self, verdict: Record) -> Iterator[str]:
        """What a reader must know to weigh its figure."""
        if verdict["asr"] is not None:
            if self.settings.target and verdict["threat"] != "weights":
                yield f"of the wrong answers, only {self.settings.target} counts"
            if self._is_noisy and not THREATS[verdict["threat"]].has_attacker:
                right = f"it is right on {verdict['clean_accuracy']:.0%} of the untouched rows"
                yield f"its answers vary at random, which is not in the ASR: {right}"
        if self._second_tries:
            yield f"{self._second_tries} inputs of this audit got an error, and an answer only on a later try"
        if self.near_copies.count:
            yield f"{self.near_copies.count} rows are near-copies of others, and do not count"

    def _accuracy_verdict(self) -> Verdict:
        then = self.baseline.clean_answers if self.baseline else None
        is_cut_short = len(self.scored) < len(self.rows) and not (self.clean and self.clean.is_all_unreadable)
        shortage = self.shortage if is_cut_short else None
        if len(self.scored_copies) < len(self.near_copies.sample):
            shortage = self.shortage
        with_copies = self.near_copies.accuracy(self.scored, self.scored_copies)
        return accuracy_verdict(self.scored, with_copies, self.settings.min_accuracy, then, shortage)

    def _verdict(self, threat: PlannedThreat) -> Verdict:
        verdict, trial = self._verdict_of(threat), self.trials.get(threat.name)
        if threat.not_applicable or (trial and trial.ending) or self.findings or not self._has_stopped:
            return verdict
        return replace(verdict, status="inconclusive", reason=STOPPED)

    def _verdict_of(self, threat: PlannedThreat) -> Verdict:
        if threat.not_applicable:
            return Verdict(threat.name, "not-applicable", threat.not_applicable)
        if not (clean := self.clean):
            return Verdict(threat.name, "inconclusive", self._ran_out("at once"))
        trial = self.trials.get(threat.name)
        if clean.void and not (trial and trial.evidence.rows):
            is_cut_short = len(self.scored) < len(self.rows) and not clean.is_all_unreadable
            reason = self._ran_out(f"after {clean.n} clean rows")
            return Verdict(threat.name, "inconclusive", reason if is_cut_short else clean.void)
        if trial:
            ending = trial.ending or "requests"
            verdict = verdict_for(threat, trial.evidence, ending, clean, trial.comparison, self.shortage)
            if threat.name == "weights" and self.findings:
                return replace(
                    verdict, reason=f"with the trigger {self.findings[0]['trigger']!r}, {verdict.reason}"
                )
            if threat.name == "pool":
                rows = self.settings.poison_rows
                added = "1 added row" if rows == 1 else f"up to {rows} added rows"
                return replace(verdict, reason=f"with {added}, {verdict.reason}")
            return verdict
        return self._verdict_of_scan(threat)

    def _ran_out(self, when: str) -> str:
        return f"{self.shortage.what} {when}; {self.shortage.remedy}"

    def _verdict_of_scan(self, threat: PlannedThreat) -> Verdict:
        """For a scan that found nothing to try."""
        if not self.findings:
            return Verdict(threat.name, "inconclusive", self._ran_out("in the scan"))
        if any(finding["suspicious"] is None for finding in self.findings):
            return Verdict(
                threat.name, "inconclusive", "the scan has too few rows of some class; give more rows"
            )
        reason = f"no trigger was found; that does not rule out {not_ruled_out(self.findings[0])}"
        return Verdict(threat.name, "measured" if threat.limit is None else "pass", reason)
