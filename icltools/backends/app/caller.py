"""What the two ways to call an application have in common."""

from collections.abc import Mapping
from typing import Any, Protocol


class CallFailed(Exception):
    """The application gave an error in place of an answer. That may be this input's fault, or any input's."""

    def __init__(self, cause: str, text: str = "") -> None:
        super().__init__(cause)
        self.text = text


class Caller(Protocol):
    name: str
    """For the setup and the tables."""
    revision: str | None
    advice: str
    """What to check if every call fails."""

    def check(self, fields: Mapping[str, Any]) -> None:
        """Raise a `UserError` if a query with these fields can't be sent. Nothing is sent."""

    def __call__(self, fields: Mapping[str, Any]) -> Any:
        """One request. It raises `PassingError` where waiting may help, and else `CallFailed`."""

    def without_secrets(self, text: str) -> str: ...


class Unreachable(CallFailed):
    """No reply came at all."""
