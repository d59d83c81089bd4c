"""The options of a recipe, retriever or defence."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from icltools.errors import UserError
from icltools.files import rereadable
from icltools.hashing import digest_file


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


class Options:
    """Remembers what is read: that goes into the record's setup, and an option nobody reads is refused."""

    def __init__(
        self, owner: str, given: Mapping[str, Any], device: str | None = None, dtype: str = "fp32"
    ) -> None:
        self.owner = owner
        self.device, self.dtype = device, dtype
        """Where and how any helper model should run."""
        self.used: dict[str, Any] = {}
        self._given = {name: value for name, value in given.items() if value is not None}
        self._read: set[str] = set()

    def get(self, name: str, default: Any = None) -> Any:
        self._read.add(name)
        value = self._given.get(name, default)
        if value is not None:
            self.used[name] = value
        return value

    def require(self, name: str) -> Any:
        if (value := self.get(name)) is None:
            raise UserError(f"{self.owner} needs {flag(name)}")
        return value

    def file(self, name: str, default: Path) -> Path:
        """A file, which the setup names by its content."""
        path = rereadable(Path(self.get(name, default)))
        self.used[name] = digest_file(path)
        return path

    def helper(self, name: str, model: str) -> str | None:
        """The commit of a hub model that the part loads, which the setup then names."""
        from icltools.models.loading import commit_of

        self.used[name] = f"{model}@{(commit := commit_of(model))}"
        return commit

    @property
    def unread(self) -> set[str]:
        return self._given.keys() - self._read - {"seed"}  # every stage takes a seed, used or not

    def refuse_unread(self) -> None:
        if self.unread:
            raise UserError(
                f"{self.owner} does not use {', '.join(map(flag, sorted(self.unread)))}; leave it out"
            )
