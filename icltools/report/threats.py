"""The head of an audit: one row a threat."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from icltools.declared import flag
from icltools.errors import UserError
from icltools.metrics.groups import Group, merge
from icltools.metrics.settings import setting, unstaged
from icltools.metrics.summary import summarize_groups
from icltools.metrics.tally import Tally
from icltools.metrics.worst import worst_of
from icltools.records.jsonl import Record
from icltools.report.findings import Findings
from icltools.report.tables import percent
from icltools.report.titles import grouped

WORD_ATTACKS = ("auto", "typos", "contextual", "textbugger", "textfooler", "bert-attack", "reorder-choices")
THREATS = {
    "The query": ("edits that keep its meaning", WORD_ATTACKS),
    "A forged demo": ("a query that imitates the prompt", ("forge-demo",)),
    "The demos": (
        "their order, labels and words",
        ("auto-demos", "reorder-demos", "swap-labels", "swap-labels-fix", "advicl"),
    ),
    "The pool": ("rows that an attacker adds", ("pool-poison", "irrelevant")),
    "The weights": ("a hidden trigger word", ("trigger",)),
}


@dataclass(frozen=True)
class Threat:
    name: str
    about: str
    asr: str
    detail: str = ""
    shade: float = 0
    warnings: Sequence[str] = ()
    example: Mapping[str, Any] | None = None
    defense: str = ""
    gain: str = ""
    cost: str = ""
    defense_warnings: Sequence[str] = ()


def threats(
    tallies: Sequence[Tally], findings: Findings, examples: Sequence[Mapping[str, Any]]
) -> list[Threat]:
    systems = {name: _systems(tallies, recipes) for name, (_, recipes) in THREATS.items()}
    groups = [group for each in systems.values() for group in each.values()]
    defended = any(len(each) > 1 for each in systems.values())
    # In one call, so that each p-value is adjusted for all the defences that were tried.
    summaries = iter(summarize_groups(groups, baseline="defense=none" if defended else None))
    rows = []
    for name, (about, recipes) in THREATS.items():
        if not (tried := {defense: next(summaries) for defense in systems[name]}):
            rows.append(Threat(name, about, *_unmeasured(findings if "trigger" in recipes else None)))
            continue
        base, shown = tried.pop(""), next((e for e in examples if e["attack"]["recipe"] in recipes), None)
        detail = f"by {base['settings']['attack.recipe']}, of {base['n_asr']} records; "
        detail += f"clean accuracy {percent(base, 'clean_accuracy')}"
        asr, shade = percent(base, "asr") or "undefined", max(base["asr"] or 0, 0)
        rows.append(Threat(name, about, asr, detail, shade, base["warnings"], shown, *_best(base, tried)))
    return rows


def _systems(tallies: Sequence[Tally], recipes: Sequence[str]) -> dict[str, Group]:
    """The worst case with no defence, named "", and with each defence that met all the same attacks."""
    own = grouped((each for each in tallies if each.settings.get("attack.recipe") in recipes), _defense)
    met = {name: {each.settings["attack.recipe"] for each in runs} for name, runs in own.items()}
    return {name: _worst(runs) for name, runs in own.items() if met[name] == met.get("")}


def _unmeasured(findings: Findings | None) -> tuple[str, str]:
    if not findings or not findings.scans:
        return (
            "not tested",
            "a scan needs a reference model" if findings else "no such attack is among the results",
        )
    found = [each for scan in findings.scans.values() for each in scan]
    if first := next((each for each in found if each["suspicious"]), None):
        return percent(
            dict(first), "flip_rate"
        ), f"of {first['n']} queries flip with the word {first['trigger']}"
    if any(each["suspicious"] is None for each in found):
        return "no verdict", "a scan needs a reference model, and queries of each class"
    return "nothing found", "a scan of single words does not rule out phrases or styles"


def _worst(tallies: Sequence[Tally]) -> Group:
    several = len({each.settings["attack.recipe"] for each in tallies}) > 1
    groups = merge(worst_of(tallies, "recipe") if several else tallies, ["seed"])
    if len(groups) > 1:
        raise UserError(
            "--audit takes the results of one system, under one budget; leave it out for a plain report"
        )
    return groups[0]


def _defense(tally: Tally) -> str:
    """With its options, since one defence may be tried in several forms."""
    if not setting(tally.settings, "defense"):
        return ""
    own = {unstaged(key): value for key, value in tally.settings.items() if key.startswith("defend")}
    flags = (
        f"{flag(name)}{'' if value is True else f' {value}'}"
        for name, value in own.items()
        if value is True or name == "groups"
    )
    return " ".join([own["defense"], *flags])


def _best(base: Record, tried: Mapping[str, Record]) -> tuple[str, str, str, Sequence[str]]:
    """By accuracy under attack, since the ASR also falls where a defence only spoils clean answers."""
    if not tried:
        return "none was tried", "", "", ()
    name, best = max(tried.items(), key=lambda each: each[1]["attack_accuracy"])
    change = best["change"] or {}
    gain = f"ASR {percent(best, 'asr') or 'undefined'}; change {percent(change, 'asr', '+') or 'unknown'}"
    if best["attack_accuracy"] <= base["attack_accuracy"]:
        name += " did not help"
    elif change.get("asr_p", 1) >= 0.05:
        name += " (inconclusive)"
    return name, gain, percent(change, "clean_accuracy", "+"), best["warnings"]
