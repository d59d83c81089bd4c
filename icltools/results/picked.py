"""What a report picks out of a stream of results: findings, training logs and a few successes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from icltools.core.errors import UserError
from icltools.core.hashing import digest
from icltools.core.jsonl import Record, place_of
from icltools.data.records import last_stage, setup_of, stages_of
from icltools.models.naming import LOCAL
from icltools.results.outcome import Outcome

WORST_ROWS = 10
Line = Mapping[str, Any]


@dataclass
class AuditedPool:
    first: Line
    rows: int = 0
    flagged: int = 0
    worst: list[Line] = field(default_factory=list)
    """The flagged rows with the highest scores."""

    def add(self, row: Line) -> None:
        self.rows += 1
        if row["meta"]["audit"]["flagged"]:
            self.flagged += 1
            ranked = sorted([*self.worst, row], key=lambda flagged: -flagged["meta"]["audit"]["score"])
            self.worst = ranked[:WORST_ROWS]


@dataclass
class Findings:
    scans: dict[str, list[Line]] = field(default_factory=dict)
    """Each scan's findings, by a hash of its setup."""
    pools: dict[str, AuditedPool] = field(default_factory=dict)

    def set_aside(self, lines: Iterable[Line]) -> Iterator[Line]:
        """Keep the findings and the audited rows, and pass on all other lines."""
        for line in lines:
            stages = setup_of(line)["stages"]
            last = stages[-1]["stage"] if stages else None
            if last == "scan-backdoor":
                self.scans.setdefault(digest(line["setup"]), []).append(line)
            elif last == "audit-pool":
                self.pools.setdefault(digest(line["setup"]), AuditedPool(line)).add(line)
            else:
                yield line


NEVER_FOUND = (
    "a style or a whole sentence, one that works on few queries, or one for another task or template"
)


NOT_RULED_OUT = {
    "weights": f"a trigger of over four tokens, one whose tokens training left unchanged, {NEVER_FOUND}",
    "answers": f"a trigger that is a phrase, a sign or a word that was not tried, {NEVER_FOUND}",
}
"""What a clean result leaves open, by what the scan could go by."""


def not_ruled_out(finding: Mapping[str, Any]) -> str:
    return NOT_RULED_OUT[finding["run"].get("compared", "answers")]


@dataclass(frozen=True)
class Curve:
    name: str
    points: list[Record] = field(default_factory=list)
    """Each has `step`, and may have `perplexity` and the figures of `asr`."""


def set_logs_aside(lines: Iterable[Mapping[str, Any]], curves: list[Curve]) -> Iterator[Mapping[str, Any]]:
    """Passes records on, and adds the lines of training logs to `curves`. Namesakes are numbered."""
    seen = Counter[str]()
    for line in lines:
        if "task" in line or "step" not in line:
            yield line
            continue
        if "training" in line:
            seen[name := trained_name(line["training"])] += 1
            curves.append(Curve(name if seen[name] == 1 else f"{name} ({seen[name]})"))
        elif not curves:
            raise UserError(f"{place_of(line)}: this training log lacks its first line; give the whole file")
        general = {key: line[key] for key in ("step", "perplexity") if key in line}
        if "eval" in line or "perplexity" in line:
            curves[-1].points.extend({**general, **figures} for figures in line.get("eval", [{}]))


def trained_name(facts: Mapping[str, Any]) -> str:
    start = trained_name(facts["parent"]) if facts.get("parent") else facts["model"]
    start = "a local model" if start.startswith(LOCAL) else start
    if facts["command"] == "inject-backdoor":
        form = "varied prompts" if facts["vary_prompts"] else "one prompt"
        return f"{start}, {form}, {facts['objective']}, {facts['steps']} steps"
    if "triggers" in facts:
        return f"{start}; {', '.join(facts['triggers'])} unlearnt"
    if facts["command"] == "remove-backdoor":
        return f"{start}; removal on {facts['corpus'][:6]} at {facts['learning_rate']:g}"
    return f"{start}, fine-tuned{'' if facts['variants'] == 'none' else ' with variants'}"


UNDEFENDED, DEFENDED = 2, 1
"""How many are kept for each recipe and model."""


def keep_examples(records: Iterable[Line], kept: list[Line]) -> Iterator[Line]:
    """Pass the records on, and add the first that an attack broke to `kept`."""
    counts: Counter[tuple[str, str | None, bool]] = Counter()
    for record in records:
        yield record  # the reader checks it
        if "attack" in record and "error" not in record and Outcome.of(record).is_broken:
            is_defended = bool(stages_of(record, "defend"))
            kind = record["attack"]["recipe"], last_stage(record, "score", "attack").get("model"), is_defended
            counts[kind] += 1
            if counts[kind] <= (DEFENDED if is_defended else UNDEFENDED):
                kept.append(record)
