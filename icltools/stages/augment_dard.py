"""`augment-dard`: a pool in, the pool with its variants out."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any

from icltools.attacks import RECIPES
from icltools.declared import Option, command, flag
from icltools.defenses import dard
from icltools.errors import UserError, log
from icltools.records.jsonl import Reader, Record
from icltools.records.setup import without
from icltools.records.sources import Records, records_in
from icltools.stages.arguments import KeepGoing, Out, Own, QueryBudget, Seed, part_options
from icltools.stages.attacker import Attacker
from icltools.stages.augmentation import Augmentation
from icltools.stages.job import Job, finish
from icltools.stages.judges import MODEL_OPTIONS, Judges, Plugins
from icltools.stages.workspace import PoolSource, Workspace


@command(Recipe=RECIPES.declared(), Model=MODEL_OPTIONS)
def augment_dard(
    records: Records,
    *,
    recipe: Annotated[
        Sequence[str] | Any, Option("Repeatable. Default: the three word attacks.")
    ] = dard.RECIPES,
    queries: Annotated[
        PoolSource | None, Option("Attack only the rows that these records have as demos.", flag="--for")
    ] = None,
    pool: Annotated[
        PoolSource | None, Option("Where one-shot partners come from. Default: the input.")
    ] = None,
    query_budget: QueryBudget = None,
    seed: Seed = None,
    out: Out = None,
    keep_going: KeepGoing = False,
    options: Own = None,
    plugin: Plugins = None,
    workspace: Workspace | None = None,
    **more: Any,
) -> Iterator[Record]:
    """Each row of the pool `records`, then its variants. Each recipe takes the options that it knows."""
    judges = Judges({name: more[name] for name in more if name in MODEL_OPTIONS}, workspace, plugin, out)
    given, space = (
        part_options(without(more, *MODEL_OPTIONS), options, "target", "query_budget"),
        workspace or judges.workspace,
    )
    names = dict.fromkeys([recipe] if isinstance(recipe, str) or callable(recipe) else recipe or dard.RECIPES)
    attackers = [Attacker(RECIPES.named(name), given, judges, None, query_budget, seed) for name in names]
    if unused := set.intersection(*(each.build()[1].unread for each in attackers)):
        raise UserError(f"none of the recipes uses {', '.join(map(flag, sorted(unused)))}; leave it out")
    partners = None if pool is None else space.pool(pool)
    work = Augmentation(
        records, attackers, partners, None if queries is None else records_in(queries), keep_going
    )

    def results(jobs: Iterable[Job]) -> Iterable[Record]:
        return space.progress(finish(jobs), "attacking", len(work.chosen) * len(attackers))

    def merged() -> Iterator[Record]:
        yield from work.merged(results(work.jobs()))
        _log_counts(work)

    if not out:
        return merged()
    with judges.keeping_replies():
        work.save(results, out)
    _log_counts(work)
    return iter(Reader(out))


def _log_counts(work: Augmentation) -> None:
    counts, names = work.counts, [each.recipe.name for each in work.attackers]
    log.info(
        "added %d variants to %d rows (%s); "
        "of %d attacks, %d failed, %d met a row already wrong, %d were errors",
        sum(counts[name] for name in names),
        len(work.rows),
        ", ".join(f"{name} {counts[name]}" for name in names),
        len(work.chosen) * len(names),
        *(counts[status] for status in ("failed", "skipped", "errors")),
    )
