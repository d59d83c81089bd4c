"""What a training run is told. Nothing here imports torch."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Schedule:
    """Whatever can change the trained weights."""

    steps: int
    learning_rate: float
    batch_size: int
    """Sequences in one forward pass of one process."""
    accumulate: int = 1
    decay: str = "linear"
    warmup: float = 0.05
    dtype: str = "auto"
    seed: int = 1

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
    revision: str | None = None
    device: str | None = None
    trust_remote_code: bool = False
    overwrite: bool = False
    gradient_checkpointing: bool = False
    save_every: int = 100
    eval_every: int = 100
