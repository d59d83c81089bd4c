"""What a recipe, a defence or a retriever says about itself, and the threats that it may name."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from icltools.core.errors import choose

PACKAGE, FOLDER = "icltools.auditing.threats", Path(__file__).parents[1] / "auditing/threats"


class ThreatFacts:
    """What holds of a threat wherever its records go. `Threat` adds how an audit tries it."""

    turn: int
    """Its place among the threats."""
    title: str
    attacker: str
    """What the attacker does, in words for someone who has read no paper."""
    advice: str
    """What to do if it fails."""
    has_attacker = True
    """Where nobody attacks, a refusal is a lost answer."""
    most_unreadable = 0.1
    """A failed search that lost a larger share of its queries may have had a success among them."""
    changes: str | None = None
    """A recipe that declares no threat is taken for this one if its outcomes have `changed` this."""
    is_in_the_model = False
    """If so, no guard mends it, and an audit comes to it last."""

    @property
    def name(self) -> str:
        return type(self).__module__.rpartition(".")[2]


class _Threats(Mapping[str, Any]):
    @cached_property
    def _names(self) -> list[str]:
        return [path.stem for path in FOLDER.glob("[!_]*.py")]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        return import_module(f"{PACKAGE}.{name}").THREAT

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._names, key=lambda name: (self[name].turn, name)))

    def __len__(self) -> int:
        return len(self._names)


THREATS = _Threats()


Function = TypeVar("Function", bound=Callable[..., Any])


NEEDS = {
    "prompt": "a prompt that icl builds; an application keeps its own to itself",
    "pool": "a pool of demos, so it needs records from `icl retrieve`",
    "rows to add to": "a pool of demos, so it needs records from `icl retrieve`; or an application's --store",
    "classes": "a task with classes",
    "labels": "classes or letters as its answers",
    "listed choices": "choices, and a template that lists them, as `icl prompt --template letters` does",
    "right answers": "a task whose answers are right or wrong; a translation can be scored but not attacked",
    "probabilities": "the probabilities of classes or choices",
}
"""What a part may need of a system, each with the words that end the sentence "It needs ..."."""
PLACES = {
    "input": "the query, before retrieval and before any vote",
    "demos": "the demos, after retrieval",
    "vote": "the answers to several prompts",
}
"""What a defence may act on."""


@dataclass(frozen=True)
class Traits:
    threats: tuple[str, ...] = ()
    """A recipe has one. A defence has all those that it is meant for."""
    needs: tuple[str, ...] = ()
    acts_on: str | None = None
    gives: tuple[str, ...] = ()
    """What a system can do because it has this part."""
    libraries: tuple[str, ...] = ()
    """The heavy ones that it needs, which the guard's own package lacks."""
    reads_template: bool = False
    """Whether a defence of the query goes by the words of the task's template."""
    most_queries: int | None = None
    """The most that a recipe asks for one record, if that does not depend on the record."""

    @property
    def is_accident(self) -> bool:
        """Whether a recipe stands for a threat with no attacker."""
        return bool(self.threats) and not THREATS[self.threats[0]].has_attacker

    def to_json(self) -> dict[str, Any] | None:
        """For a plug-in's stage, so that its records can be understood without running its code."""
        stated = {"threats": list(self.threats), "needs": list(self.needs), "acts_on": self.acts_on}
        return {name: value for name, value in stated.items() if value} or None

    @classmethod
    def from_json(cls, stated: Mapping[str, Any] | None) -> "Traits":
        stated = stated or {}
        threats = tuple(name for name in stated.get("threats", ()) if name in THREATS)
        needs = tuple(name for name in stated.get("needs", ()) if name in NEEDS)
        return cls(threats, needs, stated.get("acts_on"))


def declares(
    *,
    threat: str | Sequence[str] = (),
    needs: Sequence[str] = (),
    acts_on: str | None = None,
    **built_in: Any,
) -> Callable[[Function], Function]:
    """Mark a recipe's or a defence's function with its threat, its needs and, for a defence, its place."""
    threats = [threat] if isinstance(threat, str) else threat
    needs = [needs] if isinstance(needs, str) else needs
    for name in threats:
        if name not in THREATS:
            choose("threat", name, THREATS)
    for name in needs:
        choose("need", name, NEEDS)
    if acts_on:
        choose("`acts_on`", acts_on, PLACES)
    further: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in built_in.items()
    }
    traits = Traits(tuple(threats), tuple(needs), acts_on, **further)

    def mark(function: Function) -> Function:
        vars(function)["traits"] = traits
        return function

    return mark


def traits_of(function: Callable[..., Any]) -> Traits:
    traits = getattr(getattr(function, "func", function), "traits", None)
    return traits if isinstance(traits, Traits) else Traits()
