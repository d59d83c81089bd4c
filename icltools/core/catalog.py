"""Recipes, retrievers, defences and back ends by name. Built-ins load the way that users' own do."""

import importlib
import inspect
import runpy
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial, reduce
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any

from icltools.core.declared import Declared, Option, declared
from icltools.core.errors import UserError, choose, first_line, missing_install
from icltools.core.options import Options
from icltools.core.plugins import allow, check_allowed, code_in_memory, code_of
from icltools.core.traits import Traits, traits_of

PartName = str | Callable[..., Any]
"""A built-in's name, FILE.py:NAME, package.module:NAME, or in Python the function itself."""

_functions: dict[tuple[str, str | None], Callable[..., Any]] = {}
"""The functions that this process has been handed, for the later stages that meet their names in a record."""


@dataclass(frozen=True)
class Part:
    kind: str
    name: str
    function: Callable[..., Any]
    code: str | None = None

    @property
    def traits(self) -> Traits:
        return traits_of(self.function)

    @cached_property
    def options(self) -> Any:
        """The class of its options: the one that its function's parameter is annotated with."""
        try:
            hint = next(iter(inspect.signature(self.function, eval_str=True).parameters.values())).annotation
        except NameError:  # a name that its file imports for type checkers alone
            return Options
        except (TypeError, StopIteration):
            raise UserError(f"the {self.kind} {self.name} must be a function of its options") from None
        return hint if isinstance(hint, type) and issubclass(hint, Options) else Options

    def build(self, given: Mapping[str, Any], *, strict: bool = True, **context: Any) -> tuple[Any, Options]:
        """What the function returns, and its options. `context` is the rest of what `Options` takes."""
        options = self.options(f"the {self.kind} {self.name}", given, **context)
        built = self.function(options)
        if strict:
            options.refuse_unread()
        return built, options


class Catalog(dict[str, str]):
    """The built-in parts of one kind: each name, and where its function is.

    `families` are names such as `textattack:`, whose function takes the whole name first. `elsewhere` has
    the names that users may look for here, each with the words that say where it is.
    """

    def __init__(
        self,
        kind: str,
        places: Mapping[str, str],
        families: Mapping[str, str] | None = None,
        elsewhere: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(places)
        self.kind, self.families, self.elsewhere = kind, families or {}, elsewhere or {}

    def is_built_in(self, name: str) -> bool:
        return name in self or name.partition(":")[0] + ":" in self.families

    def traits(self, name: str, stated: Mapping[str, Any] | None) -> Traits:
        """The traits of a part that a record names. No plug-in is loaded for that."""
        return self.named(name).traits if self.is_built_in(name) else Traits.from_json(stated)

    def named(self, name: PartName) -> Part:
        """A part that the user names, and so allows."""
        if callable(name):
            title, code = remember(name)
            return Part(self.kind, title, name, code)
        if place := self.families.get(name.partition(":")[0] + ":"):
            return Part(self.kind, name, partial(self._load(place), name))
        if name in self.elsewhere:
            raise UserError(self.elsewhere[name])
        if name.endswith(".py"):
            raise UserError(f"name the function too, as in {name}:NAME")
        if ":" not in name:
            return Part(self.kind, name, self._load(choose(self.kind, name, self)))
        allow(name)
        hashed = code_of(name)  # first, since loading it may change the current folder
        return Part(self.kind, name, self._load(name), hashed)

    def recorded(self, name: str, code: str | None) -> Part:
        """A part that a record names."""
        if ":" in name and not self.is_built_in(name):
            check_allowed(name, code)
        elif name.endswith("()"):
            if (name, code) not in _functions:
                raise UserError(
                    f"the {self.kind} {name} is a Python function; pass it, unchanged, as plugin="
                )
            return Part(self.kind, name, _functions[name, code], code)
        return self.named(name)

    @cached_property
    def parts(self) -> list[Part]:
        return [self.named(name) for name in self]

    def declared(self) -> dict[str, Declared]:
        """The options of all its parts, for flags. Each part checks its own, and has its own defaults."""
        users: dict[str, dict[str, Declared]] = {}
        for part in self.parts:
            for name, declaration in declared(part.options).items():
                users.setdefault(name, {})[part.name] = declaration
        return {name: self._joined(declarations) for name, declarations in users.items()}

    def _joined(self, users: Mapping[str, Declared]) -> Declared:
        first, texts = (
            next(iter(users.values())),
            dict.fromkeys(declaration.option.help for declaration in users.values()),
        )
        if len({declaration.help for declaration in users.values()}) > 1:
            about = f"{' Or: '.join(texts)} `icl list` has the defaults."
        elif len(users) < 3 and self.kind != "back end":
            about = f"{', '.join(users)}: {first.help}"
        else:
            about = first.help
        return replace(first, default=None, option=replace(first.option, help=about))

    def _load(self, place: str) -> Any:
        source, _, attribute = place.rpartition(":")
        try:
            is_file = source.endswith(".py")
            members = _run(source, code_of(place)) if is_file else vars(importlib.import_module(source))
        except (ImportError, OSError, SyntaxError) as error:
            lacking = place.startswith("icltools.") and missing_install(error)
            raise UserError(lacking or f"cannot load the {self.kind} {place}: {first_line(error)}") from error
        except SystemExit:
            raise UserError(
                f"cannot load the {self.kind} {place}: it ends the process as it is imported; "
                'put that under `if __name__ == "__main__":`'
            ) from None
        first, *inner = attribute.split(".")
        try:
            return reduce(getattr, inner, members[first])
        except (KeyError, AttributeError):
            raise UserError(
                f"cannot load the {self.kind} {place}: {source} defines no {attribute!r}"
            ) from None


def remember(function: Callable[..., Any]) -> tuple[str, str]:
    """The name and the hash that a record has for a function."""
    inner = getattr(function, "func", function)
    key = f"{getattr(inner, '__name__', type(inner).__name__)}()", code_in_memory(function)
    _functions[key] = function
    return key


@cache
def _run(source: str, code: str | None) -> dict[str, Any]:
    """A file inside a package runs as a part of it, so that it can import the other parts."""
    path = Path(source).resolve()
    packages = list(takewhile(lambda folder: (folder / "__init__.py").is_file(), path.parents))
    if not packages:
        return runpy.run_path(source)
    if str(packages[-1].parent) not in sys.path:
        sys.path.append(str(packages[-1].parent))
    return runpy.run_path(source, run_name=".".join([*(folder.name for folder in packages[::-1]), path.stem]))


Plugins = Annotated[Sequence[str] | Any, Option("Let a plug-in that the records name run. Needed once.")]


def allow_plugins(plugins: Any) -> None:
    """Take the user's consent to one plug-in or several: each a name, a folder or a function."""
    is_one = isinstance(plugins, str) or callable(plugins)
    for plugin in [plugins] if is_one else plugins or ():
        if callable(plugin):
            remember(plugin)
        elif ":" in plugin or Path(plugin).is_dir():
            allow(plugin)
        else:
            raise UserError(f"--plugin {plugin}: name it as the record does, as FILE.py:NAME")
