"""`attack`: searches for edits that change the prediction."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from icltools.attacks import RECIPES
from icltools.attacks.attacker import Aim, Attacker
from icltools.commands.arguments import KeepGoing, Out, Own, QueryBudget, Seed, part_options
from icltools.core.catalog import PartName, Plugins, allow_plugins
from icltools.core.containers import among, without
from icltools.core.declared import Option, command
from icltools.core.errors import UserError
from icltools.core.jsonl import Record, Records, until_a_stop
from icltools.system.models import MODEL_OPTIONS
from icltools.system.pools import PoolSource
from icltools.system.resume import deliver
from icltools.system.spec import Spec
from icltools.system.workspace import RecordedSystems, Workspace


@command(Recipe=RECIPES.declared(), Model=MODEL_OPTIONS)
def attack(
    records: Records,
    *,
    recipe: Annotated[PartName, Option("A built-in (see `icl list`), textattack:NAME or FILE.py:NAME.")],
    target: Annotated[
        str | None, Option("Aim for this class, letter or text instead of any wrong one.")
    ] = None,
    trigger: Annotated[
        Sequence[str], Option("The word or phrase to put in. Repeat it to compare with harmless ones.")
    ] = (),
    query_budget: QueryBudget = None,
    retrieval: Annotated[
        Literal["frozen", "live"] | None,
        Option("live, the default, retrieves the demos again for each edited query; frozen keeps them."),
    ] = None,
    screen: Annotated[
        bool | None,
        Option("Rank candidates by a rough pass, and score the best exactly. It can miss a success."),
    ] = None,
    surrogate: Annotated[
        str | Any, Option("A small local model that ranks the edits, so that the victim is asked less.")
    ] = None,
    pool: Annotated[PoolSource | None, Option("The pool, if it has moved since `retrieve`.")] = None,
    seed: Seed = None,
    out: Out = None,
    keep_going: KeepGoing = False,
    options: Own = None,
    plugin: Plugins = None,
    workspace: Workspace | None = None,
    **more: Any,
) -> Iterator[Record]:
    """The records in their attacked form. With `out` the work is done at once, and that file is read back."""
    allow_plugins(plugin)
    systems = RecordedSystems(among(more, MODEL_OPTIONS), workspace, pool)
    recipe_options = part_options(without(more, *MODEL_OPTIONS), options, "target", "query_budget")
    aim = Aim(target, query_budget, seed, retrieval, "always" if screen else "never", surrogate)
    triggers: list[str | None] = [*dict.fromkeys(trigger)] if trigger else [None]
    attackers = [
        Attacker(Spec.of(RECIPES, recipe, {"trigger": phrase, **recipe_options}), systems.models, aim)
        for phrase in triggers
    ]
    for attacker in attackers:  # so that a wrong option shows before any input is read
        built, built_options = attacker.build()
        built_options.refuse_unread()
        if surrogate is not None and not built.takes_surrogate:
            raise UserError(
                "--surrogate needs typos, auto, or another attack on the query's words with --adapt"
            )
    jobs = (
        attacker.job(systems(record), record, keep_going)
        for record in until_a_stop(records)
        for attacker in attackers
    )
    return deliver(jobs, records, out, systems, "attacking")
