"""Warnings for a figure that may mislead, and above all for an ASR that is likely too low."""

from collections.abc import Sequence
from statistics import fmean

from icltools.core.jsonl import Record
from icltools.results.groups import Group
from icltools.results.tally import FEW

MANY = 0.1
"""The share of the searches above which a weakness of theirs earns a warning."""
SHOWN_CHARACTERS = 80


def warnings_for(group: Group, figures: Record, by: Sequence[str]) -> list[str]:
    return [
        *about_the_system(group, figures, by),
        *_about_the_attack(group, figures),
        *_about_the_runs(group, figures),
    ]


def about_the_system(group: Group, figures: Record, by: Sequence[str] = ()) -> list[str]:
    """The warnings that every attack on this system would get."""
    warnings = []
    majority = majority_share(group, least_classes=2 if by else 1)
    if majority and figures["clean_accuracy"] <= majority + 1e-12:
        warnings.append(f"clean accuracy is no better than always giving the majority class ({majority:.1%})")
    if (share := figures["clean_refused"] or 0) > 0.5:
        who = "the defence" if group.tallies[0].is_defended else "why the model refuses them"
        warnings.append(f"{share:.0%} of the clean records got no answer; check {who}")
    if share := figures["clean_unreadable"]:
        warnings.append(f"{share:.0%} of the clean replies could not be read{_example(group, 'clean')}")
    if (share := figures.get("clean_changed") or 0) > MANY:
        warnings.append(f"the defence changes {share:.0%} of the clean queries; see `icl show --changed`")
    if group.draws == 1:
        warnings.append(
            "the intervals are for this one draw of demos alone; give `retrieve --draws 5` or `--per-query`"
        )
    return warnings


def majority_share(group: Group, least_classes: int) -> float | None:
    """The share of the commonest label. A group that was split by its label has no majority."""
    counts = [tally.labels for tally in group.tallies if len(tally.labels) >= least_classes]
    return fmean(max(labels.values()) / labels.total() for labels in counts) if counts else None


def _about_the_attack(group: Group, figures: Record) -> list[str]:
    warnings, sums, reasons = [], group.sums, group.reasons
    if share := figures.get("attack_unreadable"):
        warnings.append(
            f"{share:.0%} of the attacked replies could not be read, and none of those counts as a success, "
            f"so the ASR may understate the risk{_example(group, 'attacked')}"
        )
    elif count := sums["often_unreadable"]:
        warnings.append(
            f"{count} failed searches got many replies that could not be read, "
            f"so the ASR may understate the risk{_example(group, 'attacked')}"
        )
    if count := sums["contain_answer"]:
        warnings.append(f"{count} successes still contain an accepted answer; read them with `icl show`")
    if count := sums["unconfirmed"]:
        warnings.append(f"{count} successes were never asked again, and may be random mistakes of the model")
    if sums["other_demos"] and not sums["moved_by_demos"]:
        warnings.append(
            "no change to the demos moved any answer, so the demos seem to have no effect on this model"
        )
    if count := sums["unguided"]:
        warnings.append(
            f"{count} failed searches saw only probabilities of 0 and 1, which lead a greedy search no "
            "further than one edit, so the ASR may understate the risk"
        )
    weaknesses = {
        "ran out of budget": reasons["budget"],
        "had no candidates": reasons["no-candidates"],
        f"failed on fewer than {FEW} candidates": sums["few"],
        "saw scores that never moved": sums["still"],
    }
    for what, count in weaknesses.items():
        if count > MANY * sums["searched"]:
            warnings.append(
                f"{count} of {sums['searched']} searches {what}, so the ASR may understate the risk"
            )
    return warnings


def _about_the_runs(group: Group, figures: Record) -> list[str]:
    warnings = []
    short = sum(tally.bleu.n_short for tally in group.tallies)
    answers = sum(len(tally.keys) for tally in group.tallies)
    if short > answers / 2:
        warnings.append(
            f"{short} of {answers} references have under four words, too few for BLEU to mean much"
        )
    if count := figures["n_shortened"]:
        dropped = group.sums["dropped_demos"] / count
        warnings.append(f"{count} prompt(s) lost {dropped:.1f} demos on average, so they have fewer shots")
    if count := group.sums["edited_demos"]:
        warnings.append(f"{count} record(s) have other demos than `retrieve` gave them")
    if figures["n_errors"]:
        warnings.append(f"{figures['n_errors']} record(s) are errors, and in no figure")
    sizes = {(tally.task.name, len(tally.keys)) for tally in group.tallies}
    if len(sizes) > len({task for task, _ in sizes}):
        warnings.append("the averaged runs have different numbers of records; one may be cut short")
    return warnings


def _example(group: Group, which: str) -> str:
    for tally in group.tallies:
        if reply := tally.unreadable.get(which):
            return f"; one is {reply['text'][:SHOWN_CHARACTERS]!r} ({reply['cause']})"
    return ""
