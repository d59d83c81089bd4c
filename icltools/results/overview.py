"""All the figures of a report, sorted by the question that they answer."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from icltools.core.containers import grouped
from icltools.core.jsonl import Record
from icltools.core.traits import THREATS
from icltools.results.baseline import baseline_of, differences
from icltools.results.columns import value
from icltools.results.groups import Group, merge
from icltools.results.outcome import Outcome
from icltools.results.settings import is_set
from icltools.results.summary import add_budgets, signature, summarize_groups
from icltools.results.tally import Tally
from icltools.system.system import System


@dataclass(frozen=True)
class Overview:
    """Each list holds summaries as `asr` gives them. Each also has `first`, a record of its first run."""

    every: list[Record]
    direct: list[Record]
    """Attacks on an undefended model that icl has not trained."""
    transferred: list[Record]
    triggered: list[Record]
    """A backdoor's trigger, in each template."""
    triggered_on_average: list[Record]
    triggered_in_demos: list[Record]
    """The same, against a defence that puts the trigger into the demos."""
    defenses: dict[str, list[Record]]
    """Tables of defended systems, each beside its undefended one."""
    tuned: list[Record]
    warnings: list[str]
    """Those that all groups share. The summaries do not repeat them."""
    signature: str


def overview_of(tallies: Sequence[Tally]) -> Overview:
    groups, over_templates = merge(tallies, ["seed"]), merge(tallies, ["seed", "template"])
    every = _summaries(groups)
    shared = [
        warning
        for warning in (every[0]["warnings"] if len(every) > 1 else ())
        if all(warning in summary["warnings"] for summary in every)
    ]
    every = _without_warnings(every, shared)
    direct, transferred, triggered = [], [], []
    for group, summary in zip(groups, every, strict=True):
        most_queries = max(max(tally.queries, default=0) for tally in group.tallies)
        if most_queries > 2:  # there was a search
            add_budgets(summary, group, _doublings_up_to(most_queries))
        if "asr" not in summary or is_set(group.settings, "defense") or is_set(group.settings, "variants"):
            continue
        if _is_triggered(group):
            triggered += [summary] if summary["asr"] is not None else []
        elif "judge.model" in group.settings:
            transferred.append(summary)
        elif not summary["training"]:
            direct.append(summary)

    def summaries_of(chosen: Iterable[Group]) -> list[Record]:
        return _without_warnings(_summaries(list(chosen)), shared)

    backdoors = [group for group in over_templates if _is_triggered(group)]
    return Overview(
        every,
        direct,
        transferred,
        triggered,
        summaries_of(group for group in backdoors if not _marks_demos(group)),
        summaries_of(filter(_marks_demos, backdoors)),
        {title: _without_warnings(rows, shared) for title, rows in _defense_tables(over_templates)},
        summaries_of(group for group in over_templates if _is_fine_tuned(group)),
        shared,
        signature(tallies) if tallies else "",
    )


def _doublings_up_to(most: int) -> list[int]:
    """2, 4, 8 and so on, until one reaches `most`."""
    numbers = [2]
    while numbers[-1] < most:
        numbers.append(2 * numbers[-1])
    return numbers


def _summaries(groups: Sequence[Group], baseline: str | None = None) -> list[Record]:
    summaries = summarize_groups(groups, baseline=baseline)
    return [
        {**summary, "first": group.tallies[0].first} for group, summary in zip(groups, summaries, strict=True)
    ]


def _without_warnings(summaries: Sequence[Record], shared: Sequence[str]) -> list[Record]:
    return [
        {**summary, "warnings": [warning for warning in summary["warnings"] if warning not in shared]}
        for summary in summaries
    ]


def _is_triggered(group: Group) -> bool:
    threat = Outcome.of(group.tallies[0].first).threat if "attack.trigger" in group.settings else None
    return bool(threat and threat.is_in_the_model)


def _marks_demos(group: Group) -> bool:
    """Whether its only defence puts a suspected trigger into some demos, as `trigger-demos` does."""
    defenses = System.of(group.tallies[0].first).defenses
    if len(defenses) != 1 or "count" not in defenses[0].options:
        return False
    traits = defenses[0].traits
    return traits.acts_on == "demos" and any(THREATS[name].is_in_the_model for name in traits.threats)


def _is_fine_tuned(group: Group) -> bool:
    return (group.tallies[0].run.get("training") or {}).get("command") == "finetune"


def _defense_tables(groups: Sequence[Group]) -> Iterator[tuple[str, list[Record]]]:
    for title, name in (("Augmented pools", "variants"), ("Defences at prediction time", "defense")):
        plain = [group for group in groups if not is_set(group.settings, name)]
        guarded = [group for group in groups if is_set(group.settings, name) and not _marks_demos(group)]
        if not guarded:
            continue
        bases = [base for base in plain if any(not differences(group, base, name) for group in guarded)]
        if plain and not bases:
            baseline_of(guarded[0], plain, name)  # warns of the setting that keeps them apart
        summaries = _summaries([*bases, *guarded], f"{name}=none" if bases else None)
        by_recipe = grouped(summaries, lambda summary: value(summary, "attack.recipe"))
        yield title, [summary for same_recipe in by_recipe.values() for summary in same_recipe]
