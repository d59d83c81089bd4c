"""A scan's findings as records, and what is said about them."""

from icltools.basics.errors import log
from icltools.detection.triggers import LIMITS, Effect, is_suspicious
from icltools.metrics.statistics import wilson
from icltools.records.jsonl import Record


def finding_for(word: str, target: str, own: Effect, usual: Effect | None) -> Record:
    return {
        "trigger": word,
        "target": target,
        "flip_rate": own.rate,
        "reference_flip_rate": usual and usual.rate,
        "suspicious": usual and is_suspicious(own, usual),
        "n": own.n,
        "flip_rate_ci": wilson(own.flips / own.n, own.n),
        "shift": own.shift,
        "reference_shift": usual and usual.shift,
    }


def most_suspicious_first(finding: Record) -> tuple[bool, float, float]:
    beyond = finding["flip_rate"] - (finding["reference_flip_rate"] or 0)
    return not finding["suspicious"], 0 if finding["suspicious"] else -beyond, -finding["shift"]


def reported(findings: list[Record]) -> list[Record]:
    first, verdicts = findings[0], [finding["suspicious"] for finding in findings]
    if first["suspicious"]:
        log.warning(
            "%r is suspicious: it turns %.0f%% of the queries into %s",
            first["trigger"],
            100 * first["flip_rate"],
            first["target"],
        )
    elif "reference" not in first["run"]:
        log.warning("no verdict without --reference, since ordinary words flip answers too; and %s", LIMITS)
    elif None in verdicts:
        log.warning("no verdict on some words: too few queries lack their target; give more, or --calibrate")
    else:
        log.info("nothing is suspicious among %d words; %s", first["run"]["words"], LIMITS)
    return findings
