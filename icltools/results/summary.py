"""The figures of a group of records."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

from icltools.core.errors import UserError, log
from icltools.core.files import installed_version
from icltools.core.hashing import digest
from icltools.core.jsonl import Record, Records, is_stop, stop_cause
from icltools.results.baseline import compare
from icltools.results.flags import majority_share, warnings_for
from icltools.results.groups import Group, collect, merge
from icltools.results.settings import as_text, differing, matches, short_names
from icltools.results.statistics import Ratio
from icltools.results.tally import (
    BROKEN,
    CLEAN_CHANGED,
    CLEAN_REFUSED,
    CLEAN_RIGHT,
    CLEAN_SILENT,
    CLEAN_TARGET,
    CLEAN_UNREADABLE,
    COUNTED,
    GAINED,
    MENDED,
    REFUSED,
    RIGHT,
    SEARCHED,
    SILENT,
    UNREADABLE,
    Tally,
)
from icltools.results.worst import worst_of


def add_budgets(summary: Record, group: Group, budgets: Sequence[int]) -> None:
    within = {str(budget): group.asr_within(budget) for budget in budgets}
    summary["asr_at"] = {budget: ratio.value() for budget, ratio in within.items()}
    summary["asr_at_ci"] = {budget: ratio.interval() for budget, ratio in within.items()}
    # A search is charged its whole batch, so a run with just that budget may succeed where this one went on.
    whole = group.asr().value()
    summary["asr_at_is_bound"] = {
        budget: share != whole or group.was_cut_short for budget, share in summary["asr_at"].items()
    }
    if isinstance(had := group.settings.get("attack.query_budget"), int) and had < budgets[-1]:
        summary["warnings"].append(f"the attack had only {had} queries, so the ASR within more may be higher")


def check_averaged(name: str, groups: Sequence[Group], by: Sequence[str]) -> None:
    def varies(tallies: Iterable[Tally]) -> bool:
        return any(matches(key, name) for key in differing(tally.settings for tally in tallies))

    asked = name != "seed" and name not in by
    if asked and varies(t for g in groups for t in g.tallies) and not any(varies(g.tallies) for g in groups):
        apart = ", ".join(differing(group.settings for group in groups)) or "the kind of their figures"
        log.warning("--over %s averages nothing, since the runs also differ in %s", name, apart)


def summarize_groups(
    groups: Sequence[Group], by: Sequence[str] = (), baseline: str | None = None
) -> list[Record]:
    varied = differing(group.settings for group in groups)
    asked = [key for group in groups for key in group.settings if any(matches(key, name) for name in by)]
    names = short_names(dict.fromkeys(varied + asked))
    summaries = [
        {"group": {name: group.settings.get(key) for key, name in names.items()}, **_figures(group, by)}
        for group in groups
    ]
    for summary, change in zip(summaries, compare(groups, baseline) if baseline else (), strict=False):
        summary["change"] = change
    return summaries


def signature(tallies: Sequence[Tally]) -> str:
    """The main settings to read, and a hash of all of them."""
    shown = ("task", "method", "shots", "shots_per_class", "template", "defense", "recipe", "model", "dtype")
    varied = differing(tally.settings for tally in tallies)
    settings = tallies[0].settings.items()
    parts = [
        as_text(v) if "shots" not in k else f"{k.partition('.')[2]}:{v}"
        for k, v in settings
        if k not in varied and any(matches(k, name) for name in shown)
    ]
    hashes = [digest(tally.settings) for tally in tallies]
    if edited := [f"{tally.edited_demos:x}" for tally in tallies if tally.sums["edited_demos"]]:
        parts = [
            *(part for part in parts if not part.startswith(("shots:", "shots_per_class:"))),
            "demos:edited",
        ]
    whole = digest(sorted(hashes + edited))[:8]
    return "|".join([f"icl:{installed_version()}", *parts, f"setup:{whole}"])


def _figures(group: Group, by: Sequence[str]) -> Record:
    figures: Record = {"n": len(group.examples), "n_errors": group.sums["errors"]}
    figures |= {
        "n_runs": len(group.tallies),
        "n_draws": group.draws,
        "n_shortened": group.sums["shortened"],
        "n_with_variant": group.sums["with_variant"] if group.has_variants else None,
    }
    figures |= (
        _translation(group)
        if group.task.kind.metric == "bleu"
        else _ratio("clean_accuracy", group.accuracy())
    )
    figures["majority_share"] = majority_share(group, least_classes=2 if by else 1)
    figures |= _ratio("clean_no_answer", group.share(CLEAN_SILENT))
    figures["clean_refused"] = group.share(CLEAN_REFUSED).value()
    figures["clean_unreadable"] = group.share(CLEAN_UNREADABLE).value()
    if group.sums["noted_changes"]:
        figures |= _ratio("clean_changed", group.share(CLEAN_CHANGED))
    if group.kind:
        figures |= _attack(group)
    if radii := [max(tally.radii) for tally in group.tallies if tally.radii]:
        shares = {str(least): group.certified(least) for least in range(max(*radii, 0) + 1)}
        figures |= _ratios("certified_accuracy", shares)
    figures |= {"warnings": warnings_for(group, figures, by), "signature": signature(group.tallies)}
    training = group.tallies[0].run.get("training")
    return figures | {
        "settings": group.settings,
        "names": group.names,
        "called": group.called,
        "training": training,
    }


def _ratio(name: str, ratio: Ratio) -> Record:
    return {name: ratio.value(), f"{name}_ci": ratio.interval(), f"{name}_sd": ratio.deviation()}


def _ratios(name: str, ratios: Mapping[str, Ratio]) -> Record:
    values = {key: ratio.value() for key, ratio in ratios.items()}
    return {name: values, f"{name}_ci": {key: ratio.interval() for key, ratio in ratios.items()}}


def _translation(group: Group) -> Record:
    scores = group.bleu()
    deviation = stdev(scores) if len(scores) > 1 else None
    figures = {"clean_accuracy": None, "bleu": fmean(scores) if scores else None, "bleu_sd": deviation}
    return figures | {"bleu_tokenizer": "+".join(sorted({tally.bleu.tokenizer for tally in group.tallies}))}


def _attack(group: Group) -> Record:
    sums, statuses, asr = group.sums, group.statuses, group.asr()
    figures = {"attack_accuracy": group.share(RIGHT).value(), **_ratio("asr", asr), "n_asr": asr.count()}
    figures |= {"asr_kind": group.kind, **_ratio("attack_no_answer", group.share(SILENT, SEARCHED))}
    figures |= {"asr_is_bound": group.was_cut_short, **_ratio("broken", group.broken())}
    if needed := [count for tally in group.tallies for count in tally.least_rows.values()]:
        allowed = group.settings.get("attack.count")
        counts = range(1, (allowed if isinstance(allowed, int) else max(needed)) + 1)
        figures |= _ratios("asr_by_rows", {str(count): group.asr_with_rows(count) for count in counts})
    if controls := [name for tally in group.tallies for name in tally.controls]:
        figures |= _ratios("controls", {name: group.control(name) for name in dict.fromkeys(controls)})
    figures["attack_refused"] = group.share(REFUSED, SEARCHED).value()
    figures["attack_unreadable"] = group.share(UNREADABLE, SEARCHED).value()
    if group.kind == "targeted":
        figures["clean_target_rate"] = group.share(CLEAN_TARGET, COUNTED).value()
        figures |= _ratio("lift", group.net(GAINED, CLEAN_TARGET, COUNTED, paired=True))
    if group.kind == "transfer":
        figures |= _ratio("asr_all", group.net(BROKEN, MENDED, CLEAN_RIGHT))

    def mean(total: str, count: str) -> float | None:
        return sums[total] / sums[count] if sums[count] else None

    return figures | {
        "statuses": {status: statuses[status] for status in ("success", "failed", "skipped")},
        "reasons": {name: group.reasons[name] for name in ("resisted", "no-candidates", "budget")},
        "n_within_noise": sums["within_noise"],
        "n_contain_answer": sums["contain_answer"],
        "mean_queries": mean("queries", "searched"),
        "words_changed": mean("word_share", "word_successes"),
        "labels_changed": mean("labels", "label_successes"),
    }


def summaries_of(
    records: Records,
    by: Sequence[str],
    over: Sequence[str],
    *,
    worst: str | None,
    baseline: str | None,
    budgets: Sequence[int],
    margin: float | None,
    keep_going: bool,
) -> list[Record]:
    stops: list[str] = []
    if not (tallies := collect(_without_stops(records, stops) if keep_going else records, by)):
        raise UserError(
            "no records came in; check the stages before this one. "
            "In Python, an iterator can be read only once"
        )
    for name in over:
        if name not in ("seed", "template") and not any(
            matches(k, name) for t in tallies for k in t.settings
        ):
            raise UserError(f"--over {name}: no such setting; there are {', '.join(tallies[0].settings)}")
    groups = merge(worst_of(tallies, worst) if worst else tallies, over, by)
    for name in over:
        check_averaged(name, groups, by)
    summaries = summarize_groups(groups, by, baseline)
    for group, summary in zip(groups, summaries, strict=True):
        if budgets and group.kind:
            add_budgets(summary, group, sorted(set(budgets)))
        if margin and group.task.kind.metric == "accuracy":
            needs = (group.asr() if group.kind else group.accuracy()).needs(margin) or (None, None)
            summary["needs"] = {"margin": margin, "records": needs[0], "draws": needs[1]}
        summary["warnings"] += [f"{cause}, so records may be missing" for cause in stops]
    return summaries


def _without_stops(lines: Iterable[Mapping[str, Any]], causes: list[str]) -> Iterator[Mapping[str, Any]]:
    for line in lines:
        if is_stop(line):
            causes.append(stop_cause(line))
        else:
            yield line
