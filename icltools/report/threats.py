"""The head of `report --audit`: for each system, a row for each threat."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from icltools.metrics.columns import readable
from icltools.metrics.findings import Line
from icltools.metrics.settings import differing, settings_of, unstaged
from icltools.metrics.threats import SystemResults, ThreatResult, system_key
from icltools.parts.traits import THREATS, Threat
from icltools.records.setup import stages_of
from icltools.report.tables import percent
from icltools.report.titles import model_name, situation
from icltools.systems.system import System

ENDINGS = {
    "helped": "",
    "inconclusive": " (inconclusive)",
    "no help": " did not help",
    "unknown": " (not known)",
}


@dataclass(frozen=True)
class ThreatRow:
    threat: Threat
    asr: str
    detail: str = ""
    shade: float = 0
    warnings: Sequence[str] = ()
    example: Line | None = None
    defense: str = ""
    gain: str = ""
    cost: str = ""
    defense_warnings: Sequence[str] = ()


@dataclass(frozen=True)
class SystemRows:
    title: str
    warnings: Sequence[str]
    rows: Sequence[ThreatRow]


def system_rows(systems: Sequence[SystemResults], examples: Sequence[Line]) -> list[SystemRows]:
    settings = [settings_of(results.system.to_record()) for results in systems]
    blocks = []
    for results, own_settings in zip(systems, settings, strict=True):
        summary = results.threats[0].summary
        differences = [
            f"{unstaged(key)} {readable(summary, own_settings[key])}"
            for key in differing(settings)
            if key in own_settings
        ]
        title = ", ".join([model_name(summary), situation(summary), *differences])
        key = system_key(results.system)
        own_examples = [record for record in examples if system_key(System.of(record)) == key]
        rows = []
        for threat in THREATS:
            measured = [_row(result, own_examples) for result in results.threats if result.threat == threat]
            rows += measured or [_unmeasured(threat, results.findings)]
        blocks.append(SystemRows(title, results.warnings, rows))
    return blocks


def _row(result: ThreatResult, examples: Sequence[Line]) -> ThreatRow:
    summary, recipes = result.summary, result.summary["settings"]["attack.recipe"]
    accuracy = percent(summary, "clean_accuracy") or "unknown"
    detail = f"by {recipes}, of {summary['n_asr']} records; clean accuracy {accuracy}"
    if result.measured_with:
        detail += f"; only tested with {result.measured_with}"
    fitting = (
        record
        for record in examples
        if record["attack"]["recipe"] in recipes.split("+")
        and bool(stages_of(record, "defend")) == bool(result.measured_with)
    )
    row = ThreatRow(
        THREATS[result.threat],
        asr=percent(summary, "asr") or "undefined",
        detail=detail,
        shade=max(summary["asr"] or 0, 0),  # an attack that mends more than it breaks has a negative ASR
        warnings=summary["warnings"],
        example=next(fitting, None),
        defense="" if result.measured_with else "none was tried",
    )
    if (name := result.best_defense) is None:
        return row
    if result.effect == "cut short":
        bounds = [f"{name}: ASR {percent(tried, 'asr')}" for name, tried in result.defended.items()]
        return replace(row, defense="not ranked, since searches ran out of queries", gain="; ".join(bounds))
    best = result.defended[name]
    change = best["change"] or {}
    cost = percent(change, "clean_accuracy", "+")
    if best.get("clean_changed"):
        cost += f"; it changes {best['clean_changed']:.0%} of the clean queries"
    return replace(
        row,
        defense=name + ENDINGS[result.effect],
        gain=f"ASR {percent(best, 'asr') or 'undefined'}; change {percent(change, 'asr', '+') or 'unknown'}",
        cost=cost,
        defense_warnings=best["warnings"],
    )


def _unmeasured(name: str, findings: Sequence[Line]) -> ThreatRow:
    """The row of a threat that no attack has measured. For the weights, a scan may still say something."""
    threat = THREATS[name]
    if name != "weights":
        return ThreatRow(threat, "not tested", "no such attack is among the results")
    if not findings:
        return ThreatRow(threat, "not tested", "a scan needs a reference model")
    if first := next((finding for finding in findings if finding["suspicious"]), None):
        detail = f"of {first['n']} queries flip with the word {first['trigger']}"
        return ThreatRow(threat, percent(dict(first), "flip_rate"), detail)
    if any(finding["suspicious"] is None for finding in findings):
        return ThreatRow(threat, "no verdict", "a scan needs a reference model, and queries of each class")
    return ThreatRow(threat, "nothing found", "a scan of single words does not rule out phrases or styles")
