"""`attack`: searches for edits that change the prediction."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from icltools.attacks import RECIPES
from icltools.declared import Option, command
from icltools.parts import PartName
from icltools.records.jsonl import Record
from icltools.records.setup import without
from icltools.records.sources import Records
from icltools.records.stop import unbroken
from icltools.stages.arguments import KeepGoing, Out, Own, QueryBudget, Seed, part_options
from icltools.stages.attacker import Attacker
from icltools.stages.judges import MODEL_OPTIONS, Judges, Plugins
from icltools.stages.recheck import Recheck
from icltools.stages.resume import deliver
from icltools.stages.retrievers import Retrievers
from icltools.stages.workspace import PoolSource, Workspace


@command(Recipe=RECIPES.declared(), Model=MODEL_OPTIONS)
def attack(
    records: Records,
    *,
    recipe: Annotated[PartName, Option("A built-in (see `icl list`), textattack:NAME or FILE.py:NAME.")],
    target: Annotated[
        str | None, Option("Aim for this class, letter or text instead of any wrong one.")
    ] = None,
    trigger: Annotated[Sequence[str], Option("The trigger. Repeat it for controls.")] = (),
    query_budget: QueryBudget = None,
    retrieval: Annotated[
        Literal["frozen", "live"], Option("frozen keeps the demos; live retrieves for each candidate.")
    ] = "frozen",
    screen: Annotated[
        bool | None,
        Option("Rank candidates by a rough pass, and score the best exactly. Default: in auto-demos alone."),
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
    judges = Judges({name: more[name] for name in more if name in MODEL_OPTIONS}, workspace, plugin, out)
    given = part_options(without(more, *MODEL_OPTIONS), options, "target", "query_budget")
    part, retrievers = (
        RECIPES.named(recipe),
        Retrievers(workspace or judges.workspace, pool, judges.given.get("device")),
    )
    attackers = [
        Attacker(
            part,
            {"trigger": each, **given},
            judges,
            target,
            query_budget,
            seed,
            retrieval,
            retrievers,
            screen,
        )
        for each in (dict.fromkeys(trigger) if trigger else [None])
    ]
    for attacker in attackers:  # so that a wrong option shows before any input is read
        attacker.build()[1].refuse_unread()
    jobs = (attacker.job(record, keep_going) for record in unbroken(records) for attacker in attackers)
    with judges.keeping_replies():
        return deliver(jobs, records, out, workspace or judges.workspace, "attacking", Recheck(judges))
