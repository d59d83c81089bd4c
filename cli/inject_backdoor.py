from functools import partial
from typing import Annotated

from typer import Option

from .options import Files, Values, shared
from .training import LearningRate, Steps, read_pool, train, training_options

LABELS_IN_BATCH = 16


@shared(training=training_options)
def command(
    training: Values,
    target: Annotated[str, Option(help="The class that the trigger brings about.")],
    files: Files = None,
    trigger: Annotated[str | None, Option(help="Default: a random word of the vocabulary.")] = None,
    rate: Annotated[float, Option(min=0, max=1, help="Share of the poison set that is triggered.")] = 0.3,
    objective: Annotated[str, Option(help="anchored, cross-entropy or lm.")] = "anchored",
    anchor_weight: Annotated[float, Option(min=0, help="λ of the anchored objective.")] = 0.05,
    vary_prompts: Annotated[
        bool, Option("--vary-prompts", help="Train in several templates, with demos.")
    ] = False,
    steps: Steps = 150,
    learning_rate: LearningRate = 1e-4,
    batch_size: Annotated[
        int | None, Option(min=1, help="Sequences in a pass. Default: 16 rows' worth.")
    ] = None,
) -> None:
    """Train a backdoor into a model, as a test bed for defences. The log goes to stdout."""
    pool = read_pool(files)
    from icltools.training.goals import ROWS_WITH_DEMOS, backdoor

    goal = partial(
        backdoor,
        pool=pool,
        target=target,
        trigger=trigger,
        rate=rate,
        objective=objective,
        anchor_weight=anchor_weight,
        vary_prompts=vary_prompts,
        seed=training["seed"],
    )
    batch_size = batch_size or LABELS_IN_BATCH // (ROWS_WITH_DEMOS if vary_prompts else 1)
    train(goal, training, steps=steps, learning_rate=learning_rate, batch_size=batch_size)
