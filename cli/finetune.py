from functools import partial
from typing import Annotated

from typer import Option

from .options import Files, Values, shared
from .training import BatchSize, LearningRate, Steps, read_pool, train, training_options


@shared(training=training_options)
def command(
    training: Values,
    files: Files = None,
    template: Annotated[str, Option(help="The template to train in.")] = "default",
    steps: Steps = 100,
    learning_rate: LearningRate = 5e-5,
    batch_size: BatchSize = 2,
) -> None:
    """Fine-tune a model on a pool; on DARD's, this is adversarial training. The log goes to stdout."""
    pool = read_pool(files)
    from icltools.training.goals import finetuning

    goal = partial(finetuning, pool=pool, template=template, seed=training["seed"])
    train(goal, training, steps=steps, learning_rate=learning_rate, batch_size=batch_size)
