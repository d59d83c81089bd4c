"""A scan for backdoors as a run that can be stopped and carried on."""

from collections import deque
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from icltools.backdoors.scan.candidates import Proposals, vocabulary
from icltools.backdoors.scan.contrast import Contrast
from icltools.backdoors.scan.findings import cut_down, finding_for, most_suspicious_first
from icltools.backdoors.scan.search import finalists
from icltools.backdoors.scan.triggers import Scan, Suspect
from icltools.core.containers import without
from icltools.core.declared import flag
from icltools.core.errors import UserError, log
from icltools.core.files import sole_writer
from icltools.core.hashing import digest
from icltools.core.journal import Journal
from icltools.core.jsonl import Reader, Record, write
from icltools.data.records import METHODS_VERSION, is_older_form, run_of, setup_of, with_stage
from icltools.data.tasks.example import Example, Prediction, Victim
from icltools.system.recheck import CHANGED, FEW, is_alike, stored_prediction
from icltools.system.resume import OTHER_METHODS, REMEDY, partial_of
from icltools.system.running import Running
from icltools.system.workspace import Progress

BATCH = 32
ALL_REPORTED = 64
"""A list of up to so many words goes to the last round whole."""


class Scanner:
    def __init__(
        self,
        records: Sequence[Mapping[str, Any]],
        suspect: Running,
        trusted: Running | None,
        words: Sequence[str] | None,
        seed: int,
        progress: Progress,
    ) -> None:
        """Without `words` it tries the vocabulary, and without a `trusted` model it gives no verdict."""
        self.first, self.examples = records[0], [Example.of(record) for record in records]
        self.suspect, self.trusted, self.words = suspect, trusted, words
        self.systems = [suspect, trusted] if trusted else [suspect]
        self.seed, self.progress = seed, progress
        self._stored: deque[Record] = deque()
        self._witnesses: list[Record] = []
        suspect.system.require("a scan for backdoors", ["classes"])
        for name in ("answers", "drop_demos"):
            if name in suspect.scoring:
                raise UserError(f"a scan needs probabilities for whole prompts; leave out {flag(name)}")
        self.stage = {
            "stage": "scan-backdoor",
            "queries": len(records),
            "seed": seed,
            **suspect.scoring,
        }
        if words:
            self.stage["words"] = digest(words)
        self._is_short_list = bool(words) and len(words or ()) <= ALL_REPORTED
        self.facts = suspect.facts(self.first)
        if trusted:
            self.stage |= {
                f"reference_{name}": value
                for name, value in without(trusted.scoring, *METHODS_VERSION).items()
            }
            self.facts["reference"] = trusted.source.run["model"]
        prompts = [(example.query.id, example.prompt.text) for example in self.examples]
        self.key = digest(self.stage, setup_of(self.first), prompts)

    def findings(self, journal: Journal | None = None) -> list[Record]:
        """The most suspicious come first."""
        tried = self.words or vocabulary(*(running.backend for running in self.systems))
        scan = Scan(self.examples, partial(self._ask, self.suspect, journal), self.seed)
        reference = None
        if self.trusted:
            reference = Scan(self.examples, partial(self._ask, self.trusted, journal), self.seed)
        facts = {**self.facts, "key": self.key, "words": len(tried)}
        contrast = Contrast(scan, reference)
        if self._is_short_list:  # nothing is chosen, so every query may count
            suspects, unused = scan.with_targets(tried), set(range(len(self.examples)))
        else:
            from_weights = self._from_the_weights()
            suspects = finalists(contrast, from_weights or Proposals(tried), may_join=not self.words)
            unused = set(range(len(self.examples))) - set(contrast.queries)
            facts["compared"] = "weights" if from_weights else "answers"

        def confirmed(suspects: Sequence[Suspect]) -> list[Record]:
            effects = {
                suspect: seen for suspect, seen in scan.effects(suspects, among=unused).items() if seen.n
            }
            usual = reference.effects(list(effects), among=unused) if reference else {}
            return [
                finding_for(*suspect, seen, usual.get(suspect), contrast.scale)
                for suspect, seen in effects.items()
            ]

        if not (findings := sorted(confirmed(suspects), key=most_suspicious_first)):
            raise UserError("too few queries are left to confirm a finding on; give more, of every class")
        if not self._is_short_list:
            findings = cut_down(findings, confirmed)
        if hidden := scan.classes_that_cannot_show(unused):
            who = "every query gets" if scan.only_answer else "too few queries are left that do not get"
            log.warning(
                "%s %s, so a trigger for that can't show", who, scan.only_answer or " or ".join(hidden)
            )
            findings = [finding | {"suspicious": finding["suspicious"] or None} for finding in findings]
        context = {"task": self.first["task"], "setup": setup_of(self.first)}
        if self._witnesses:
            facts["witnesses"] = self._witnesses
        findings.sort(key=most_suspicious_first)
        return [with_stage(finding | context, self.stage, **facts) for finding in findings]

    def _from_the_weights(self) -> Proposals | None:
        are_readable = all(running.system.can("weights") for running in self.systems)
        if self.words or not self.trusted or not are_readable:
            return None
        from icltools.backdoors.scan.changes import comparable, proposals  # it imports torch

        pair = comparable(self.suspect.backend, self.trusted.backend)
        return proposals(pair, self.seed, self.progress) if pair else None

    def findings_in(self, out: Path) -> list[Record]:
        """The findings, which are written to `out`, or read from there if an earlier run has done that."""
        self._witnesses = self._few_answers()
        with sole_writer(out):
            if out.exists():
                findings = list(Reader(out))
                if findings and is_older_form(
                    setup_of(findings[0]), with_stage(self.first, self.stage)["setup"]
                ):
                    log.warning("%s %s, and stays as it is; give another --out", out, OTHER_METHODS)
                elif {run_of(finding).get("key") for finding in findings} != {self.key}:
                    raise UserError(f"{out}: written with other settings or from other input; {REMEDY}")
                self._compare(run_of(findings[0]).get("witnesses", []), out)
                return findings
            self._stored = deque(journal := Journal(partial_of(out)))
            if any(line.get("key") != self.key for line in self._stored):
                raise UserError(f"{journal.path}: written with other settings or from other input; {REMEDY}")
            self._compare(self._stored[0].get("witnesses", []) if self._stored else [], out)
            write(findings := self.findings(journal), out)
            partial_of(out).unlink()
        return findings

    def _ask(
        self, running: Running, journal: Journal | None, what: str, asked: Sequence[Example]
    ) -> list[Prediction]:
        victim, starts = running.victim(self.examples[0]), range(0, len(asked), BATCH)
        answers = []
        for start in self.progress(starts, what, len(starts)) if len(starts) > 1 else starts:
            answers += self._batch(victim, asked[start : start + BATCH], journal)
        return answers

    def _batch(
        self, victim: Victim, examples: Sequence[Example], journal: Journal | None
    ) -> list[Prediction]:
        """The same scan asks the same batches in the same order."""
        if self._stored:
            return list(map(stored_prediction, self._stored.popleft()["answers"]))
        answers = victim(examples)
        if journal:
            stored = [answer.to_json() for answer in answers]
            journal.add([{"key": self.key, "answers": stored, "witnesses": self._witnesses}])
        return answers

    def _few_answers(self) -> list[Record]:
        """A few answers of each model that could change without its setup showing that."""
        unsteady = [running for running in self.systems if not running.system.can("determinism")]
        victims = [running.victim(self.examples[0]) for running in unsteady]
        return [answer.to_json() for victim in victims for answer in victim(self.examples[:FEW])]

    def _compare(self, stored: Sequence[Record], out: Path) -> None:
        for then, now in zip(stored, self._witnesses, strict=False):
            if not is_alike(self.examples[0], stored_prediction(then), stored_prediction(now)):
                raise UserError(f"{out}: {CHANGED}")
