"""A stack: all that stands between a user's text and the model, as plain data."""

from dataclasses import dataclass, field, replace
from typing import Any

from icltools.parts.declared import flag
from icltools.records.setup import DEFAULT_SEED


@dataclass(frozen=True)
class Layer:
    """A defence with its options."""

    method: Any
    options: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        """As `--defense` takes it."""
        flags = [
            flag(name) if value is True else f"{flag(name)} {value}" for name, value in self.options.items()
        ]
        return " ".join([str(self.method), *flags])


@dataclass(frozen=True)
class Prompting:
    """How the demos are chosen, and how the model's answer is read."""

    method: Any
    shots: int | None = None
    shots_per_class: int | None = None
    shards: int | None = None
    calibrate: bool = False
    options: dict[str, Any] = field(default_factory=dict)
    """The retriever's own."""

    @property
    def has_demos(self) -> bool:
        return bool(self.shots or self.shots_per_class)


@dataclass(frozen=True)
class Exchange:
    """How the system is spoken to, and how its reply is read. The names are those of the options."""

    chat: bool = False
    system: str | None = None
    reply: str | None = None
    refusal: tuple[str, ...] = ()


@dataclass(frozen=True)
class Stack:
    task: dict[str, Any] | None = None
    """A task file's content. Its template `default` is the one that is used."""
    defenses: tuple[Layer, ...] = ()
    prompting: Prompting | None = None
    """None for an application, which builds its own prompt."""
    seed: int = DEFAULT_SEED
    exchange: Exchange = Exchange()

    def with_defense(self, layer: Layer) -> "Stack":
        """It takes the place of any other form of the same defence."""
        return replace(self, defenses=(*self.without_defense(layer.method).defenses, layer))

    def without_defense(self, method: str) -> "Stack":
        return replace(self, defenses=tuple(layer for layer in self.defenses if layer.method != method))
