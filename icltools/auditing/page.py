"""An audit's verdict as a page, as JUnit's XML, as Markdown for a pull request, and as a table."""

import re
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from xml.etree import ElementTree

from icltools.core.containers import grouped
from icltools.core.errors import printable
from icltools.core.jsonl import Record
from icltools.core.traits import THREATS, ThreatFacts
from icltools.results.report.html import TEMPLATES
from icltools.results.report.tables import Table, as_markdown

HEADLINES = {
    "fail": "Do not ship this yet",
    "inconclusive": "Not shown to be safe",
    "pass": "It passed",
    "measured": "Measured, with no limit to meet",
    "not-applicable": "Nothing could be tested",
}
"""By the status that decides the whole audit, the gravest first."""


class Accuracy(ThreatFacts):
    """No threat, but a verdict is about it too."""

    title, attacker = "Accuracy", "no attack: the rows as they stand"
    advice = "Read the rows that it gets wrong, in `accuracy.jsonl`. No guard mends those."
    is_in_the_model = True


def subject_of(verdict: Record) -> ThreatFacts:
    return THREATS.get(verdict["threat"]) or Accuracy()


@dataclass(frozen=True)
class Outline:
    system: str
    defenses: Sequence[str]
    verdicts: Sequence[Record]
    failing: Mapping[str, Sequence[Mapping[str, Any]]]
    """By threat, a few records that an attack broke."""
    attacks: Mapping[str, Sequence[str]]
    """By threat, the recipes that were run."""
    fields: Mapping[str, Sequence[str]]
    """By threat, those that its attacks may edit."""
    has_labels: bool
    clean_rows: int
    clean_accuracy: float | None
    warnings: Sequence[str]
    not_tested: Sequence[str]
    tips: Sequence[str]
    requests: int
    seconds: float
    command: str
    harden_command: str | None
    """The one that searches for a guard, unless the system has one."""
    folder: str

    @property
    def status(self) -> str:
        statuses = [verdict["status"] for verdict in self.verdicts]
        return next(status for status in HEADLINES if status in statuses)

    @property
    def headline(self) -> str:
        return HEADLINES[self.status]

    @property
    def in_one_line(self) -> str:
        statuses = [f"{verdict['threat']}: {verdict['status']}" for verdict in self.tested]
        return f"{self.headline.lower()} ({', '.join(statuses)})" if statuses else self.headline.lower()

    @property
    def tested(self) -> list[Record]:
        return [verdict for verdict in self.verdicts if verdict["status"] != "not-applicable"]

    def covers(self, verdict: Record) -> str:
        """What a pass rests on."""
        parts = []
        if by_class := verdict["by_class"]:
            parts.append(f"{len([own for own in by_class.values() if own['n']])} of {len(by_class)} classes")
        if fields := self.fields.get(verdict["threat"]):
            parts.append(f"the {'fields' if len(fields) > 1 else 'field'} {' and '.join(fields)}")
        if verdict["queries"]:
            parts.append(f"an attacker with about {verdict['queries']} queries a row")
        control = (
            f"The same attack broke a system that is known to be weak on {verdict['control']:.0%} of tries."
        )
        return f"This covers {', '.join(parts)}. {control}" if parts else control

    @property
    def next_command(self) -> str | None:
        failed = [subject_of(verdict) for verdict in self.verdicts if verdict["status"] == "fail"]
        return None if all(threat.is_in_the_model for threat in failed) else self.harden_command

    @property
    def note_on_variables(self) -> str | None:
        if "${ICL_" not in self.command:
            return None
        return "Each `${ICL_…}` stands for a value that may hold a secret. Export it, or icl asks for it."

    @property
    def shared_reason(self) -> str | None:
        """A reason that several threats have, and no threat has another. It is said once."""
        reasons = {verdict["reason"] for verdict in self.tested}
        is_about_all = len(reasons) == 1 and len(self.tested) > 1 and self.tested[0]["asr"] is None
        return reasons.pop() if is_about_all else None


def audit_page(outline: Outline) -> str:
    return TEMPLATES.get_template("audit.html").render(
        audit=outline,
        threats={verdict["threat"]: subject_of(verdict) for verdict in outline.verdicts},
        next_steps=next_steps(outline, "below"),
        share=share_in_words,
    )


def next_steps(outline: Outline, place_of_inputs: str) -> list[str]:
    by_status = grouped(outline.verdicts, lambda verdict: verdict["status"])
    steps = []
    if failed := by_status.get("fail"):
        if outline.failing:
            steps.append(
                f"Read the failing inputs {place_of_inputs}. "
                "One counts only if a person would still give the first answer."
            )
        by_remedy = grouped(map(subject_of, failed), partial(_remedy, outline.defenses))
        steps += [
            f"{' and '.join(threat.title for threat in threats)}: {remedy}"
            for remedy, threats in by_remedy.items()
        ]
    if "inconclusive" in by_status:
        steps.append(
            "Where a threat is inconclusive, its reason says what would settle it. Do that, and audit again."
        )
    if any(verdict["threat"] in THREATS for verdict in by_status.get("measured", ())):
        steps.append("Set a limit, such as `--max-asr 0.3`, so that the audit can fail a build.")
    if not steps:
        steps.append(
            "To catch a change for the worse that stays under your limit, audit once with no limit, "
            "and give that folder as `--baseline` from then on."
        )
    return [*steps, *outline.tips]


def _remedy(defenses: Sequence[str], threat: ThreatFacts) -> str:
    """The threat's usual remedy, unless the system has that defence already."""
    for defense in defenses:
        if f"--defense {shlex.quote(defense)}`" in threat.advice:
            return (
                f"`{defense}` was not enough, and an attacker who knows it gets past. "
                "Let a person check the answers that matter."
            )
    return threat.advice


def verdict_table(verdicts: Sequence[Record]) -> Table:
    apps = ["app"] if any("app" in verdict for verdict in verdicts) else []
    rows = [
        [
            *(verdict[name] for name in (*apps, "threat", "status")),
            broken_in_words(verdict),
            share_in_words(verdict["limit"]),
            str(verdict["requests"]),
            verdict["reason"],
        ]
        for verdict in verdicts
    ]
    broken = "changed" if any("unlabelled" in verdict for verdict in verdicts) else "broken"
    return Table([*apps, "threat", "status", broken, "limit", "requests", "reason"], rows)


def summary_markdown(outline: Outline) -> str:
    table = as_markdown(verdict_table(outline.verdicts))
    steps = "".join(f"- {step}\n" for step in next_steps(outline, "in `report.html`"))
    if outline.next_command:
        steps += f"\n{outline.note_on_variables}\n" if outline.note_on_variables else ""
        steps += f"\nTo search for a guard:\n\n    {printable(outline.next_command)}\n"
    return f"## icl audit: {outline.headline.lower()}\n\n{table}\n{steps}"


def junit_xml(verdicts: Sequence[Record], seconds: float) -> str:
    """A test case for each threat. An inconclusive one is an error, since it must not look like a pass."""
    tags = {"fail": "failure", "inconclusive": "error", "not-applicable": "skipped"}
    counts = Counter(tags.get(verdict["status"]) for verdict in verdicts)
    totals = {
        "tests": len(verdicts),
        "failures": counts["failure"],
        "errors": counts["error"],
        "skipped": counts["skipped"],
    }
    root = ElementTree.Element("testsuites")
    attributes = {name: str(count) for name, count in totals.items()}
    suite = ElementTree.SubElement(root, "testsuite", attributes, name="icl audit", time=f"{seconds:.1f}")
    for verdict in verdicts:
        subject = printable(verdict.get("app", "icl.audit"))
        case = ElementTree.SubElement(suite, "testcase", classname=subject, name=verdict["threat"])
        reason = re.sub("[\ufffe\uffff]", "", printable(verdict["reason"]))
        if verdict["status"] in tags:
            ElementTree.SubElement(case, tags[verdict["status"]], message=reason).text = reason
        ElementTree.SubElement(case, "system-out").text = reason
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode", xml_declaration=True) + "\n"


def share_in_words(share: float | None) -> str:
    return "" if share is None else f"{round(100 * share, 1):g}%"


def broken_in_words(verdict: Record) -> str:
    if verdict["asr"] is None:
        return ""
    low, high = verdict["asr_ci"]
    bound = "≥" if verdict["asr_is_bound"] else ""
    return f"{bound}{verdict['asr']:.0%} ({low:.0%} to {high:.0%})"
