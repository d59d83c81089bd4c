"""A scan for backdoors as a run that can be stopped and carried on."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from icltools.basics.errors import UserError, log
from icltools.basics.files import sole_writer
from icltools.basics.hashing import digest
from icltools.detection.candidates import vocabulary
from icltools.detection.findings import finding_for, most_suspicious_first
from icltools.detection.triggers import Scan
from icltools.parts.declared import flag
from icltools.records.jsonl import Reader, Record, write
from icltools.records.setup import run_of, setup_of, with_stage
from icltools.running.journal import Journal
from icltools.running.recheck import CHANGED, FEW, is_alike, stored_prediction
from icltools.running.resume import REMEDY, partial_of
from icltools.systems.builder import Deployment
from icltools.systems.workspace import Progress
from icltools.tasks.example import Example, Prediction

BATCH = 32
ALL_REPORTED = 64
"""A list of up to so many words goes to the last round whole."""


class Scanner:
    def __init__(
        self,
        records: Sequence[Mapping[str, Any]],
        suspect: Deployment,
        trusted: Deployment | None,
        words: Sequence[str] | None,
        seed: int,
        progress: Progress,
    ) -> None:
        """Without `words` it tries the vocabulary, and without a `trusted` model it gives no verdict."""
        self.first, self.examples = records[0], [Example.of(record) for record in records]
        self.suspect, self.trusted, self.words = suspect, trusted, words
        self.deployments = [suspect, trusted] if trusted else [suspect]
        self.seed, self.progress = seed, progress
        suspect.system.require("a scan for backdoors", ["classes"])
        for name in ("answers", "drop_demos"):
            if name in suspect.system.scoring:
                raise UserError(f"a scan needs probabilities for whole prompts; leave out {flag(name)}")
        self.stage = {
            "stage": "scan-backdoor",
            "queries": len(records),
            "seed": seed,
            **suspect.system.scoring,
        }
        if words:
            self.stage["words"] = digest(words)
        self.facts = dict(suspect.facts)
        if trusted:
            self.stage |= {f"reference_{name}": value for name, value in trusted.system.scoring.items()}
            self.facts["reference"] = trusted.facts["model"]
        prompts = [(example.query.id, example.prompt.text) for example in self.examples]
        self.key = digest(self.stage, setup_of(self.first), prompts)

    def findings(self, journal: Journal) -> list[Record]:
        """The most suspicious come first."""
        tried = self.words or vocabulary(*(deployment.backend for deployment in self.deployments))
        scan = Scan(self.examples, partial(self._ask, self.suspect, journal), self.seed)
        effects, usual = scan.effects(scan.suspects(tried, ALL_REPORTED)), {}
        if self.trusted:
            usual = Scan(self.examples, partial(self._ask, self.trusted, journal), self.seed).effects(
                list(effects)
            )
        findings = [finding_for(*suspect, effect, usual.get(suspect)) for suspect, effect in effects.items()]
        if scan.only_answer:
            log.warning("every query gets %s, so a trigger for that can't show", scan.only_answer)
            findings = [finding | {"suspicious": finding["suspicious"] or None} for finding in findings]
        context = {"task": self.first["task"], "setup": setup_of(self.first)}
        facts = {**self.facts, "key": self.key, "words": len(tried)}
        if journal.witnesses:
            facts["witnesses"] = journal.witnesses
        findings.sort(key=most_suspicious_first)
        return [with_stage(finding | context, self.stage, **facts) for finding in findings]

    def findings_in(self, out: Path) -> list[Record]:
        """The findings, which are written to `out`, or read from there if an earlier run has done that."""
        witnesses = self._witnesses()
        with sole_writer(out):
            if out.exists():
                findings = list(Reader(out))
                if {run_of(finding).get("key") for finding in findings} != {self.key}:
                    raise UserError(f"{out}: written with other settings or from other input; {REMEDY}")
                self._compare(run_of(findings[0]).get("witnesses", []), witnesses, out)
                return findings
            journal = Journal(partial_of(out), self.key, witnesses)
            self._compare(journal.stored_witnesses, witnesses, out)
            write(findings := self.findings(journal), out)
            partial_of(out).unlink()
        return findings

    def _ask(
        self, deployment: Deployment, journal: Journal, what: str, asked: Sequence[Example]
    ) -> list[Prediction]:
        victim, starts = deployment.victim(self.examples[0]), range(0, len(asked), BATCH)
        answers = []
        for start in self.progress(starts, what, len(starts)):
            answers += journal.ask(victim, asked[start : start + BATCH])
        return answers

    def _witnesses(self) -> list[Record]:
        """A few answers of each model that could change without its setup showing that."""
        unsteady = [deployment for deployment in self.deployments if not deployment.system.can("determinism")]
        victims = [deployment.victim(self.examples[0]) for deployment in unsteady]
        return [answer.to_json() for victim in victims for answer in victim(self.examples[:FEW])]

    def _compare(self, stored: Sequence[Record], fresh: Sequence[Record], out: Path) -> None:
        for then, now in zip(stored, fresh, strict=False):
            if not is_alike(self.examples[0], stored_prediction(then), stored_prediction(now)):
                raise UserError(f"{out}: {CHANGED}")
