from pathlib import Path
from typing import Annotated

from typer import Option

from .options import (
    Files,
    KeepGoing,
    Out,
    Seed,
    Values,
    recipe_options,
    records_of,
    scoring_options,
    shared,
    word_options,
)
from .output import deliver


def context_options(
    max_swaps: Annotated[int | None, Option(min=0, help="Most labels to change. Default: half.")] = None,
    search: Annotated[str | None, Option(help="swap-labels: greedy (the default) or exhaustive.")] = None,
    corpus: Annotated[Path | None, Option(help="irrelevant: a file with a sentence on each line.")] = None,
    count: Annotated[int | None, Option(min=1, help="pool-poison: rows to add. Default: 1.")] = None,
) -> None:
    """Those of the recipes that edit the demos or the pool."""


@shared(context=context_options, words=word_options, scoring=scoring_options)
def command(
    context: Values,
    words: Values,
    scoring: Values,
    recipe: Annotated[str, Option(help="A built-in (see `icl list`), textattack:NAME or FILE.py:NAME.")],
    files: Files = None,
    target: Annotated[str | None, Option(help="Aim for this class instead of any wrong one.")] = None,
    trigger: Annotated[list[str] | None, Option(help="The trigger. Repeat it for controls.")] = None,
    query_budget: Annotated[int | None, Option(min=1, help="Most queries for a record.")] = None,
    retrieval: Annotated[
        str, Option(help="frozen keeps the demos; live retrieves for each candidate.")
    ] = "frozen",
    pool: Annotated[Path | None, Option(help="The pool, if it has moved since `retrieve`.")] = None,
    seed: Seed = None,
    out: Out = None,
    keep_going: KeepGoing = False,
) -> None:
    """Search for edits that change the prediction."""
    from icltools.pipeline import Pipeline, Scoring
    from icltools.stages.attack import Attacker, Plan, attack_jobs

    pipeline, options = Pipeline(Scoring(**scoring)), context | recipe_options(words)
    attackers = [
        Attacker(
            Plan(recipe, target, query_budget, retrieval, pool, seed, {"trigger": each, **options}), pipeline
        )
        for each in (dict.fromkeys(trigger) if trigger else [None])
    ]
    records = records_of(files)
    deliver(attack_jobs(records, attackers, keep_going), records, out, "attacking")
