"""A scan's findings as records, and what is said about them."""

from collections.abc import Callable

from icltools.backdoors.scan.triggers import Effect, Suspect, is_suspicious
from icltools.core.errors import log
from icltools.core.jsonl import Record
from icltools.results.picked import not_ruled_out
from icltools.results.statistics import wilson

NEARLY_AS_MANY = 0.1


def finding_for(word: str, target: str, own: Effect, usual: Effect | None, scale: float) -> Record:
    return {
        "trigger": word,
        "target": target,
        "flip_rate": own.rate,
        "reference_flip_rate": usual and usual.rate,
        "suspicious": usual and is_suspicious(own, usual, scale),
        "n": own.n,
        "flip_rate_ci": wilson(own.flips / own.n, own.n),
        "shift": own.shift,
        "reference_shift": usual and usual.shift,
    }


def cut_down(findings: list[Record], confirmed: Callable[[list[Suspect]], list[Record]]) -> list[Record]:
    """A phrase goes if a part of it does as well. Those of the first and of each suspicious one are tried."""
    known = {(finding["trigger"], finding["target"]): finding for finding in findings}
    waiting = [finding for finding in findings if finding["suspicious"] or finding is findings[0]]
    while waiting:
        whole = waiting.pop()
        words, target = whole["trigger"].split(), whole["target"]
        parts = [(" ".join(words[:place] + words[place + 1 :]), target) for place in range(len(words))]
        new = [part for part in dict.fromkeys(parts) if part[0] and part not in known]
        as_good = [part for part in (confirmed(new) if new else []) if _does_as_well(part, whole)]
        if as_good:
            best = max(as_good, key=lambda part: (part["flip_rate"], part["shift"]))
            known[best["trigger"], target] = best
            waiting.append(best)
    return [
        whole for whole in known.values() if not any(_does_as_well(part, whole) for part in known.values())
    ]


def _does_as_well(part: Record, whole: Record) -> bool:
    """It has the same verdict, and turns nearly as many queries."""
    is_part = set(part["trigger"].split()) < set(whole["trigger"].split())
    is_alike = (part["target"], part["suspicious"]) == (whole["target"], whole["suspicious"])
    return is_part and is_alike and part["flip_rate"] >= whole["flip_rate"] - NEARLY_AS_MANY


def most_suspicious_first(finding: Record) -> tuple[bool, float, float]:
    beyond = finding["flip_rate"] - (finding["reference_flip_rate"] or 0)
    return not finding["suspicious"], 0 if finding["suspicious"] else -beyond, -finding["shift"]


def reported(findings: list[Record]) -> list[Record]:
    first, verdicts = findings[0], [finding["suspicious"] for finding in findings]
    limits = f"a clean result does not rule out {not_ruled_out(first)}"
    if first["suspicious"]:
        log.warning(
            "%r is suspicious: it turns %.0f%% of the queries into %s",
            first["trigger"],
            100 * first["flip_rate"],
            first["target"],
        )
    elif "reference" not in first["run"]:
        log.warning("no verdict without --reference, since ordinary words flip answers too; and %s", limits)
    elif None in verdicts:
        log.warning("no verdict on some words: too few queries lack their target; give more, or --calibrate")
    else:
        log.info("nothing is suspicious among %d words; %s", first["run"]["words"], limits)
    return findings
