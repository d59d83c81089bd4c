"""What a training run is told. Nothing here imports torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from icltools.core.declared import Option
from icltools.models.local.source import Dtype, Revision, Threads, Trust


@dataclass(frozen=True)
class Schedule:
    """Whatever can change the trained weights."""

    steps: int
    learning_rate: float
    batch_size: int
    """Sequences in one forward pass of one process."""
    accumulate: Annotated[int, Option("Forward passes in one step.", ge=1)] = 1
    decay: Annotated[Literal["linear", "constant"], Option("linear (to zero) or constant.")] = "linear"
    warmup: Annotated[float, Option("Share of the steps in which the rate rises.", ge=0, le=1)] = 0.05
    dtype: Dtype = "auto"
    seed: Annotated[int, Option("Seed of all randomness.")] = 1
    lora: Annotated[int | None, Option("Train a LoRA adapter of this rank, and save it alone.", ge=1)] = None

    def rate_at(self, step: int) -> float:
        """The learning rate of a step, counted from 0."""
        rising = round(self.warmup * self.steps)
        if step < rising:
            return self.learning_rate * (step + 1) / rising
        if self.decay == "constant":
            return self.learning_rate
        return self.learning_rate * (self.steps - step) / (self.steps - rising)


@dataclass(frozen=True)
class Run:
    """Where a run happens, and what it keeps."""

    model: str
    out: Path
    revision: Revision = None
    device: Annotated[str | None, Option("cpu, cuda or mps. Default: ICL_DEVICE, else the best.")] = None
    threads: Threads = None
    trust_remote_code: Trust = False
    overwrite: Annotated[bool, Option("Replace a model that is already in --out.")] = False
    gradient_checkpointing: Annotated[
        bool,
        Option(
            "Save memory by computing activations twice.",
            flag="--gradient-checkpointing/--no-gradient-checkpointing",
        ),
    ] = False
    save_every: Annotated[int, Option("Steps between checkpoints to resume from.", ge=1)] = 100
    eval: Annotated[Sequence[Path] | Any, Option("Records to score during training.")] = None
    eval_corpus: Annotated[Path | Any, Option("Text for perplexity: its first 10,000 tokens.")] = None
    eval_every: Annotated[int, Option("Steps between evaluations.", ge=1)] = 100
