"""What the two ways to call an application have in common."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from icltools.basics.secrets import Secrets


class Caller(Protocol):
    name: str
    """For the setup and the tables."""
    revision: str | None
    advice: str
    """What to check if every call fails."""
    secrets: Secrets

    def check(self, fields: Mapping[str, Any]) -> None:
        """Raise a `UserError` if a query with these fields can't be sent. Nothing is sent."""

    def __call__(self, fields: Mapping[str, Any], labels: Sequence[str]) -> Any:
        """One request, and its result in JSON's types. An error in place of that is a `Failure`."""
