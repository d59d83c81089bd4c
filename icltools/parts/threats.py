"""The threats by name. Each is a file in auditing/threats/, which is imported only when it is asked for."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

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
