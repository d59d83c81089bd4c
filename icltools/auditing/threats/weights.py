"""A trigger that is hidden in the model. One that a scan finds suspicious is then tried on the rows."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from icltools.auditing.clean import CleanResult
from icltools.auditing.threat import Threat, attack_by
from icltools.auditing.trial import ThreatTrial
from icltools.auditing.verdict import Verdict
from icltools.backdoors.scan.candidates import balanced_queries, words_in_file
from icltools.backdoors.scan.scanner import Scanner
from icltools.core.declared import Option
from icltools.core.jsonl import as_file
from icltools.core.meter import OutOfRequests
from icltools.results.picked import not_ruled_out
from icltools.system.models import ModelChoice
from icltools.system.system import System

SCAN_QUERIES = 32


class Weights(Threat):
    turn, title, attacker = 70, "The weights", "whoever trained the model hid a trigger in it"
    advice = "Do not use these weights, or take the trigger out with `icl remove-backdoor`."
    is_in_the_model, opens_with, files = True, ("scan-backdoor",), ("findings",)
    reference: Annotated[str | Any, Option("A model that you trust, to scan the weights against.")] = None
    reference_endpoint: Annotated[str | None, Option("The server of --reference, if it is served.")] = None
    words: Annotated[Path | Any, Option("With --reference: scan only the words in this file.")] = None

    def why_not(self, system: System) -> str | None:
        if self.reference is None or not system.can("prompt"):
            return super().why_not(system) or "it needs --reference, a model that you trust"
        reason = system.why_not(["classes", "probabilities"])
        return reason and f"a scan {reason}"

    def before(self, trial: ThreatTrial) -> None:
        subject, arena = trial.subject, trial.subject.arena
        assert subject.system.model is not None
        reference = ModelChoice(subject.system.model.options).of_another(
            self.reference, self.reference_endpoint
        )
        queries = balanced_queries(subject.rows, SCAN_QUERIES)
        trusted = arena.workspace.with_another(subject.running, reference)
        words = words_in_file(as_file(self.words)) if self.words else None
        scanner = Scanner(
            queries, subject.running, trusted, words, arena.settings.seed, arena.workspace.progress
        )
        trial.found["findings"] = findings = scanner.findings_in(
            arena.folder.progress / f"scan-{scanner.key}.jsonl"
        )
        if findings[0]["suspicious"]:
            trial.aim(
                [attack_by("trigger", trigger=findings[0]["trigger"], adapt=True)], findings[0]["target"]
            )

    def verdict(self, trial: ThreatTrial, clean: CleanResult, shortage: OutOfRequests) -> Verdict:
        if not (findings := trial.found.get("findings")):
            return Verdict(self.name, "inconclusive", f"{shortage.what} in the scan; {shortage.remedy}")
        if trial.plan.attacks:
            verdict = super().verdict(trial, clean, shortage)
            return replace(verdict, reason=f"with the trigger {findings[0]['trigger']!r}, {verdict.reason}")
        if any(finding["suspicious"] is None for finding in findings):
            return Verdict(
                self.name, "inconclusive", "the scan has too few rows of some class; give more rows"
            )
        reason = f"no trigger was found; that does not rule out {not_ruled_out(findings[0])}"
        return Verdict(self.name, "measured" if trial.plan.limit is None else "pass", reason)


THREAT = Weights()
