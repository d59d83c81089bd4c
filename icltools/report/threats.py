"""The head of an audit: one row a threat."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from icltools.errors import UserError
from icltools.metrics.groups import Group, merge
from icltools.metrics.settings import setting, unstaged
from icltools.metrics.summary import summarize_groups
from icltools.metrics.tally import Tally
from icltools.metrics.worst import worst_of
from icltools.records.jsonl import Record
from icltools.report.findings import Findings
from icltools.report.tables import percent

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
    rows = []
    for name, (about, recipes) in THREATS.items():
        own = [each for each in tallies if each.settings.get("attack.recipe") in recipes]
        plain = [each for each in own if not setting(each.settings, "defense")]
        if not plain:
            rows.append(Threat(name, about, *_unmeasured(findings if "trigger" in recipes else None)))
            continue
        base, shown = _worst(plain), next((e for e in examples if e["attack"]["recipe"] in recipes), None)
        (figures,) = summarize_groups([base])
        detail = f"by {base.settings['attack.recipe']}, of {figures['n_asr']} records; "
        detail += f"clean accuracy {percent(figures, 'clean_accuracy')}"
        best = _best_defense(base, plain, [each for each in own if each not in plain])
        asr = percent(figures, "asr") or "undefined"
        rows.append(
            Threat(name, about, asr, detail, max(figures["asr"] or 0, 0), figures["warnings"], shown, *best)
        )
    return rows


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
    own = {unstaged(key): value for key, value in tally.settings.items() if key.startswith("defend")}
    flags = (
        f"--{name.replace('_', '-')}{'' if value is True else f' {value}'}"
        for name, value in own.items()
        if value is True or name == "groups"
    )
    return " ".join([own["defense"], *flags])


def _best_defense(
    base: Group, plain: Sequence[Tally], guarded: Sequence[Tally]
) -> tuple[str, str, str, Sequence[str]]:
    """By accuracy under attack, since the ASR also falls where a defence only spoils clean answers."""
    recipes, tried = {each.settings["attack.recipe"] for each in plain}, list[tuple[str, Record]]()
    for name in dict.fromkeys(map(_defense, guarded)):
        own = [each for each in guarded if _defense(each) == name]
        if {each.settings["attack.recipe"] for each in own} == recipes:
            before, after = summarize_groups([base, _worst(own)], baseline="defense=none")
            tried.append((name, after | {"gain": after["attack_accuracy"] - before["attack_accuracy"]}))
    if not tried:
        return "none was tried", "", "", ()
    name, best = max(tried, key=lambda each: each[1]["gain"])
    change = best["change"] or {}
    gain = f"ASR {percent(best, 'asr') or 'undefined'}; change {percent(change, 'asr', '+') or 'unknown'}"
    verdict = (
        " did not help" if best["gain"] <= 0 else "" if change.get("asr_p", 1) < 0.05 else " (inconclusive)"
    )
    return name + verdict, gain, percent(change, "clean_accuracy", "+"), best["warnings"]
