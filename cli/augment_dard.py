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
from .output import emit, tracked


@shared(words=word_options, scoring=scoring_options)
def command(
    words: Values,
    scoring: Values,
    files: Files = None,
    recipe: Annotated[list[str] | None, Option(help="Repeatable. Default: the three word attacks.")] = None,
    queries: Annotated[
        Path | None, Option("--for", help="Attack only the rows that these records have as demos.")
    ] = None,
    pool: Annotated[
        Path | None, Option(help="Where one-shot partners come from. Default: the input.")
    ] = None,
    query_budget: Annotated[int | None, Option(min=1, help="Most queries for one attack.")] = None,
    seed: Seed = None,
    out: Out = None,
    keep_going: KeepGoing = False,
) -> None:
    """Add to a pool the successful attacks on its own rows (DARD)."""
    from icltools.defenses.dard import RECIPES
    from icltools.errors import log
    from icltools.pipeline import Pipeline, Scoring
    from icltools.stages.attack import Attacker, Plan, share_options
    from icltools.stages.augment import Augmentation
    from icltools.stages.job import finish

    names, pipeline = list(dict.fromkeys(recipe or RECIPES)), Pipeline(Scoring(**scoring))
    plans = [
        Plan(name, query_budget=query_budget, seed=seed, options=recipe_options(words)) for name in names
    ]
    work = Augmentation(
        records_of(files),
        [Attacker(plan, pipeline) for plan in share_options(plans)],
        pool,
        queries,
        keep_going,
    )
    total = len(work.chosen) * len(names)
    if out:
        work.save(lambda jobs: tracked(finish(jobs), "attacking", total), out)
    else:
        emit(work.merged(tracked(finish(work.jobs()), "attacking", total)))
    counts = work.counts
    log.info(
        "added %d variants to %d rows (%s); "
        "of %d attacks, %d failed, %d met a row already wrong, %d were errors",
        sum(counts[name] for name in names),
        len(work.rows),
        ", ".join(f"{name} {counts[name]}" for name in names),
        total,
        *(counts[status] for status in ("failed", "skipped", "errors")),
    )
