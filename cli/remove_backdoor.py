from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from .options import Values, shared
from .training import BatchSize, LearningRate, Steps, train, training_options


@shared(training=training_options)
def command(
    training: Values,
    corpus: Annotated[Path, Option(help="Plain UTF-8 text to train on.")],
    length: Annotated[int, Option(min=2, help="Tokens in a sequence.")] = 128,
    steps: Steps = 500,
    learning_rate: LearningRate = 3e-4,
    batch_size: BatchSize = 1,
) -> None:
    """Fine-tune a model on plain text, to remove a backdoor. The log goes to stdout."""
    from icltools.training.goals import removal

    goal = partial(removal, corpus=corpus, length=length, seed=training["seed"])
    train(goal, training, steps=steps, learning_rate=learning_rate, batch_size=batch_size)
