"""A flat Makefile, a rule at a time."""

import hashlib
import re
import shlex
from collections.abc import Sequence
from pathlib import Path


def checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def line(*words: object) -> str:
    """A command in which each value is one word, whatever quotes or spaces it holds."""
    return shlex.join(map(str, words))


def stored(name: str, text: str, suffix: str) -> Path:
    """A file in build/ that is named by its content."""
    path = Path("build", f"{name}-{checksum(text)}.{suffix}")
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


class Plan:
    def __init__(self) -> None:
        self._rules: dict[str, str] = {}
        self.inputs: dict[str, Sequence[str]] = {}

    def file(self, path: str, inputs: Sequence[str], command: str) -> str:
        self.inputs[path] = inputs
        prepare = line("bash", "studies/prepare.sh", path, *inputs)
        self._rules[path] = f"{_head(path, inputs)} | $(VENV)\n{_recipe('@' + prepare, command)}"
        return path

    def link(self, path: str, source: str, command: str, *, stale: bool) -> None:
        always_run = f".PHONY: {_escaped(path)}\n" if stale else ""
        self._rules[path] = f"{always_run}{_head(path, [source])}\n{_recipe(command)}"

    def goal(self, name: str, files: Sequence[str], *commands: str) -> None:
        self._rules[name] = f"{_head(name, files)} | $(VENV)\n{_recipe(*commands)}"

    def text(self) -> str:
        return "\n".join(self._rules.values())


def _head(target: str, inputs: Sequence[str]) -> str:
    return f"{_escaped(target)}: {' '.join(map(_escaped, dict.fromkeys(inputs)))}"


def _recipe(*commands: str) -> str:
    return "".join(f"\t{command.replace('$', '$$')}\n" for command in commands)


def _escaped(path: str) -> str:
    if found := re.search(r"[%;=|*?\[\\\n]", path):
        raise SystemExit(f"make: Make can't name a file with {found[0]!r} in its path, as {path} has")
    return re.sub(r"([ :#])", r"\\\1", path).replace("$", "$$")
