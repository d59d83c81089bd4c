"""`augment-dard`: a pool in, the pool with its variants out."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any

from icltools.attacks import RECIPES
from icltools.attacks.attacker import Aim, Attacker
from icltools.attacks.augmentation import Augmentation
from icltools.commands.arguments import KeepGoing, Out, Own, QueryBudget, Seed, part_options
from icltools.core.catalog import Plugins, allow_plugins
from icltools.core.containers import among, without
from icltools.core.declared import Option, command, flag
from icltools.core.errors import UserError
from icltools.core.hashing import DEFAULT_SEED
from icltools.core.jsonl import Reader, Record, Records, records_in
from icltools.system.defenses import dard
from icltools.system.job import Job, finish
from icltools.system.models import MODEL_OPTIONS
from icltools.system.pools import PoolSource
from icltools.system.spec import Spec
from icltools.system.workspace import RecordedSystems, Workspace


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
        PoolSource | None, Option("Where each attacked row's one demo comes from. Default: the input.")
    ] = None,
    draws: Annotated[int, Option("Attack each row so many times, each beside another demo.", ge=1)] = 1,
    query_budget: QueryBudget = None,
    seed: Seed = None,
    out: Out = None,
    keep_going: KeepGoing = False,
    options: Own = None,
    plugin: Plugins = None,
    workspace: Workspace | None = None,
    **more: Any,
) -> Iterator[Record]:
    """The DARD defence: each of the `records`, followed by the edited forms of it that fooled the model.

    Each recipe takes the options that it knows.
    """
    allow_plugins(plugin)
    systems = RecordedSystems(among(more, MODEL_OPTIONS), workspace)
    given = part_options(without(more, *MODEL_OPTIONS), options, "target", "query_budget")
    space = systems.workspace
    if isinstance(recipe, str) or callable(recipe):
        recipe = [recipe]
    names = dict.fromkeys(recipe or dard.RECIPES)
    first = DEFAULT_SEED if seed is None else seed
    attackers = [
        Attacker(Spec.of(RECIPES, name, given), systems.models, Aim(None, query_budget, own_seed, "frozen"))
        for own_seed in (seed, *range(first + 1, first + draws))
        for name in names
    ]
    built = [attacker.build() for attacker in attackers]
    if unused := set.intersection(*(recipe_options.unread for _, recipe_options in built)):
        raise UserError(f"none of the recipes uses {', '.join(map(flag, sorted(unused)))}; leave it out")
    partners = None if pool is None else space.pool(pool)
    work = Augmentation(
        records, attackers, systems, partners, None if queries is None else records_in(queries), keep_going
    )

    def results(jobs: Iterable[Job]) -> Iterable[Record]:
        return space.progress(finish(jobs), "attacking", len(work.chosen) * len(attackers))

    def merged() -> Iterator[Record]:
        yield from work.merged(results(work.jobs()))
        work.log_counts()

    if not out:
        return merged()
    work.save(results, out)
    work.log_counts()
    return iter(Reader(out))
