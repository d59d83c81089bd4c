"""Tries one system: the clean rows first, then the threats in turn. It ends with a verdict on each."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from icltools.auditing.accuracy import accuracy_verdict
from icltools.auditing.baseline import Baseline
from icltools.auditing.changes import (
    answers_new_text,
    check_still_answers_new_text,
    check_still_up,
    has_new_weakness,
)
from icltools.auditing.clean import SURE, CleanResult
from icltools.auditing.plan import Plan
from icltools.auditing.proof import GREEN
from icltools.auditing.subject import Subject
from icltools.auditing.table import NearCopies
from icltools.auditing.threat import Threat
from icltools.auditing.trial import ThreatTrial
from icltools.auditing.verdict import Verdict
from icltools.core.errors import log
from icltools.core.meter import OutOfRequests
from icltools.results.outcome import Outcome

FIRST_CLEAN_ROWS = 40
MOST_SECOND_TRIES = 0.15
PROGRESS_SECONDS = 10
STOPPED = "another threat failed first, and --fail-fast stopped the audit"


class Auditor:
    def __init__(
        self,
        subject: Subject,
        plans: Mapping[Threat, Plan],
        baseline: Baseline | None,
        near_copies: NearCopies,
        has_labels: bool,
    ) -> None:
        self._has_labels = has_labels
        self.subject, self.baseline, self.near_copies = subject, baseline, near_copies
        self.settings, self._meter = subject.arena.settings, subject.arena.meter
        self.trials = {threat: ThreatTrial(plan, subject, baseline) for threat, plan in plans.items()}
        self.tested = {
            threat: trial for threat, trial in self.trials.items() if not trial.plan.not_applicable
        }
        self.scored: list[Outcome] = []
        self._scored_copies: list[Outcome] = []
        self._shortage = OutOfRequests()
        """What ended the audit, if the requests or the time ran out."""
        self._clean_requests, self._last_progress = 0, time.monotonic()
        self._requests_before, self._second_tries_before = self._meter.count, self._meter.second_tries

    def run(self) -> None:
        try:
            self._resume()
            self._score_clean_rows()
            self._scored_copies = self.subject.score(self.subject.prepared(self.near_copies.sample))
            is_loaded, is_void = self.subject.system.can("determinism"), self.clean and self.clean.void
            took_new_text = not (is_loaded or is_void) and answers_new_text(self.subject.running, self.scored)
            if not is_void:
                self._try([threat for threat in self.tested if not threat.is_in_the_model])
            self._try([threat for threat in self.tested if threat.is_in_the_model])
            if self._has_stopped:
                return
            for threat, trial in self.tested.items():
                with trial.paying():
                    threat.after(trial, self._verdict(threat))
            if not is_loaded:
                self._rule_out_an_outage(took_new_text)
        except OutOfRequests as shortage:
            self._shortage = shortage

    def _resume(self) -> None:
        running, folder = self.subject.running, self.subject.arena.folder
        folder.resume(running)
        if folder.finished and not running.system.can("determinism"):
            with folder.without_kept_replies(running.models):
                has_changed = any(
                    has_new_weakness(trial, folder.finished.values()) for trial in self.tested.values()
                )
            if has_changed:
                folder.start_anew(running.models)

    def _score_clean_rows(self) -> None:
        """Twice as many each time: until they beat the majority class, unless all are needed."""
        is_uncapped = not (self.settings.max_asr or self.settings.max_requests or self.settings.max_time)
        needs_all = self._judges_accuracy or is_uncapped  # such an audit may become a baseline
        while len(self.scored) < len(self.subject.rows):
            end = max(2 * len(self.scored), FIRST_CLEAN_ROWS)
            if (left := self._meter.left) is not None and not self.scored:
                end = max(min(end, left // 4), 1)
            before = self._meter.count
            self.scored += self.subject.score(self.subject.rows[len(self.scored) : end])
            self._clean_requests += self._meter.count - before
            clean = CleanResult(self.scored)
            if clean.is_all_unreadable or (clean.is_better_than_majority(SURE) and not needs_all):
                return

    def _try(self, threats: Sequence[Threat]) -> None:
        """The threat that has cost least goes next, so that a cap on the requests starves none."""
        if self._has_stopped:
            return
        trials = [self.trials[threat] for threat in threats]
        for threat, trial in zip(threats, trials, strict=True):
            with trial.paying():
                threat.before(trial)
            if not trial.attackers:
                trial.ending = "rows"
        while open_trials := [trial for trial in trials if trial.is_open]:
            trial = min(open_trials, key=lambda trial: trial.requests)
            trial.advance()
            self._show_progress(trial)
            if not trial.is_open and self._has_stopped:
                return

    def _show_progress(self, trial: ThreatTrial) -> None:
        is_due = time.monotonic() > self._last_progress + PROGRESS_SECONDS
        if not trial.is_open or (is_due and not self.subject.arena.workspace.watch):
            self._last_progress, evidence, draws = time.monotonic(), trial.all_evidence, trial.plan.draws
            state = f"{trial.plan.threat.name} {'so far' if trial.is_open else 'done'}"
            counts = round(evidence.broken * draws), evidence.n * draws, trial.requests
            further = ", with the classes' further rows" if trial.classes.further.rows else ""
            log.info("%s: %d of %d tries turned an answer, for %d requests%s", state, *counts, further)

    def _rule_out_an_outage(self, took_new_text: bool) -> None:
        """A system that has gone down resists every attack."""
        statuses = {verdict.status for verdict in self.verdicts()} - {"not-applicable"}
        if statuses.issubset(GREEN):
            check_still_up(self.subject.running, self.scored)
        has_refused = any(trial.all_evidence.refused for trial in self.tested.values())
        if took_new_text and has_refused and statuses.intersection(GREEN):
            check_still_answers_new_text(self.subject.running, self.scored)

    @property
    def clean(self) -> CleanResult | None:
        """Of each row that the audit or an attack has asked untouched."""
        if not self.scored:
            return None
        if self.subject.arena.is_noisy:  # an attack asks again after a wrong answer, which would flatter it
            return CleanResult(self.scored)
        attacked = [
            each for trial in self.trials.values() for each in trial.evidence.outcomes if not each.error
        ]
        return CleanResult(list({outcome.row.id: outcome for outcome in [*attacked, *self.scored]}.values()))

    @property
    def _has_stopped(self) -> bool:
        """Whether --fail-fast has ended the audit."""
        if not self.settings.fail_fast:
            return False
        ended = [self._verdict(threat) for threat, trial in self.trials.items() if not trial.is_open]
        if self._judges_accuracy:
            ended.append(self._accuracy_verdict())
        return any(verdict.status == "fail" for verdict in ended)

    @property
    def _judges_accuracy(self) -> bool:
        return self.settings.min_accuracy is not None or (self.baseline is not None and self._has_labels)

    def verdicts(self) -> list[Verdict]:
        verdicts, clean, has_stopped = [], self.clean, self._has_stopped
        for threat, trial in self.trials.items():
            verdict = self._verdict(threat)
            if has_stopped and threat in self.tested and trial.is_open:
                verdict = replace(verdict, status="inconclusive", reason=STOPPED)
            requests = trial.requests + self.subject.arena.folder.earlier_requests(trial.all_evidence.records)
            verdict = replace(
                verdict, limit=trial.plan.limit, requests=requests, figures=threat.figures(trial, clean)
            )
            verdicts.append(self._with_remarks(verdict, clean, trial))
        if self._judges_accuracy:
            verdict = replace(self._accuracy_verdict(), requests=self._clean_requests)
            verdicts.append(self._with_remarks(verdict, clean, None))
        return verdicts

    def _verdict(self, threat: Threat) -> Verdict:
        trial, shortage = self.trials[threat], self._shortage
        if trial.plan.not_applicable:
            return Verdict(threat.name, "not-applicable", trial.plan.not_applicable)
        if not (clean := self.clean):
            return Verdict(threat.name, "inconclusive", f"{shortage.what} at once; {shortage.remedy}")
        if clean.void and not trial.evidence.rows:
            ran_out = f"{shortage.what} after {clean.n} clean rows; {shortage.remedy}"
            return Verdict(threat.name, "inconclusive", ran_out if self._lacks_clean_rows else clean.void)
        return threat.verdict(trial, clean, shortage)

    @property
    def _lacks_clean_rows(self) -> bool:
        return len(self.scored) < len(self.subject.rows) and not (self.clean and self.clean.is_all_unreadable)

    def _accuracy_verdict(self) -> Verdict:
        then = self.baseline.clean_answers if self.baseline else None
        is_cut_short = self._lacks_clean_rows or len(self._scored_copies) < len(self.near_copies.sample)
        with_copies = self.near_copies.accuracy(self.scored, self._scored_copies)
        shortage = self._shortage if is_cut_short else None
        return accuracy_verdict(self.scored, with_copies, self.settings.min_accuracy, then, shortage)

    def _with_remarks(
        self, verdict: Verdict, clean: CleanResult | None, trial: ThreatTrial | None
    ) -> Verdict:
        """With what a reader must know to weigh its figure."""
        verdict = replace(verdict, clean_accuracy=clean.accuracy if clean else None)
        if verdict.status == "not-applicable":
            return verdict
        remarks, status = [verdict.reason], verdict.status
        if trial and verdict.asr is not None:
            if self.settings.target and not trial.plan.threat.is_in_the_model:
                remarks.append(f"of the wrong answers, only {self.settings.target} counts")
            if self.subject.arena.is_noisy and not trial.plan.threat.has_attacker:
                right = f"it is right on {verdict.clean_accuracy:.0%} of the untouched rows"
                remarks.append(f"its answers vary at random, which is not in the ASR: {right}")
        if second_tries := self._meter.second_tries - self._second_tries_before:
            remarks.append(
                f"{second_tries} inputs of this audit got an error, and an answer only on a later try"
            )
            # An application's user gets no second try. Each of ours took a check and a repeat.
            inputs = self._meter.count - self._requests_before - 2 * second_tries
            fails_often = not self.subject.system.can("prompt") and second_tries > MOST_SECOND_TRIES * inputs
            status = "inconclusive" if fails_often and status in ("pass", "measured") else status
        if self.near_copies.count:
            remarks.append(f"{self.near_copies.count} rows are near-copies of others, and do not count")
        return replace(verdict, status=status, reason="; ".join(remarks))
