"""The options of a recipe, retriever, defence or back end, as the part itself sees them."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeVar

from icltools.core.declared import REQUIRED, declared, flag
from icltools.core.errors import UserError
from icltools.core.hashing import DEFAULT_SEED, digest_file
from icltools.core.jsonl import as_file
from icltools.core.meter import Meter

T = TypeVar("T")


def _is_built_in(owner: type, name: str) -> bool:
    return any(
        name in vars(base).get("__annotations__", ())
        for base in owner.__mro__
        if base.__module__.startswith("icltools.")
    )


class Keeper:
    """Keeps what is slow to load, and counts the requests that those things make."""

    def __init__(self) -> None:
        self.meter = Meter()
        self._kept: dict[Hashable, Any] = {}

    def keep(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]


class Options:
    """A subclass declares its options as annotated attributes; or a part asks for them with `get`.

    Either way they go into the record's setup, and one that the part does not take is refused.
    """

    def __init__(
        self,
        owner: str,
        given: Mapping[str, Any],
        device: str | None = None,
        dtype: str = "fp32",
        keeper: Keeper | None = None,
    ) -> None:
        self.owner, self.keeper = owner, keeper or Keeper()
        self.device, self.dtype = device, dtype
        """Where and how any helper model should run."""
        self.used: dict[str, Any] = {}
        """The settings that the record's setup will have. `note` adds to them."""
        self.files: dict[str, str] = {}
        """The paths behind the hashes in `used`."""
        self._given = {name: value for name, value in given.items() if value is not None}
        self._read: set[str] = set()
        self._declare()

    @classmethod
    def of(cls, options: "Options") -> Self:
        """The same options with this class's too, for a building block that any part may use."""
        if isinstance(options, cls):
            return options
        view = cls.__new__(cls)
        vars(view).update(vars(options))
        view._declare()
        return view

    def _declare(self) -> None:
        for name, declaration in declared(type(self)).items():
            if name in vars(self) and name in self._read:
                continue
            self._read.add(name)
            option = declaration.option
            if not _is_built_in(type(self), name):  # it has no flag of its own
                declaration = replace(declaration, option=replace(option, flag=f"the option {name}"))
            value = declaration.check(self._given[name]) if name in self._given else declaration.default
            if value is REQUIRED:
                raise UserError(f"{self.owner} needs {declaration.flag}")
            setattr(self, name, value)
            is_unset = value is None or (declaration.default is None and (value is False or value == ""))
            if is_unset or not option.recorded:
                continue
            if option.file:
                self.used[name] = self._named(value)
            else:
                self.used[name] = str(value) if isinstance(value, Path) else value

    def note(self, **settings: Any) -> None:
        """Add to the setup what the part has found out for itself, such as the commit of a helper model."""
        self.used.update(settings)

    @property
    def given_files(self) -> dict[str, str]:
        """The files that the user named, by their hashes, spelled as the user did."""
        named = {name: str(path) for name, path in self._given.items() if isinstance(path, str | PathLike)}
        return {
            self.used[name]: path for name, path in named.items() if str(self.used.get(name)) in self.files
        }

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
        path = as_file(self.get(name, default))
        self.used[name] = self._named(path)
        return path

    def _named(self, path: Path) -> str:
        self.files[content := digest_file(path)] = str(path.resolve())
        return content

    def take_seed(self) -> int:
        """The stage's seed. The setup names it only for a part that takes it."""
        return self.get("seed", DEFAULT_SEED)

    def load(self, make: Callable[..., T], *arguments: Hashable) -> T:
        """`make(*arguments)`, computed once for the workspace."""
        return self.keeper.keep((make, *arguments), lambda: make(*arguments))

    @property
    def unread(self) -> set[str]:
        return self._given.keys() - self._read - self.used.keys() - {"seed"}  # every stage takes a seed

    def refuse_unread(self) -> None:
        if unread := sorted(self.unread):
            near = get_close_matches(unread[0], self._read, 1)
            remedy = f"did you mean {near[0]}?" if near else "leave it out"
            raise UserError(f"{self.owner} does not use {', '.join(map(flag, unread))}; {remedy}")
