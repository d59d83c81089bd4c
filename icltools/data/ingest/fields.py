"""Which of a table's columns are a task's fields."""

import ast
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import orjson
import regex

from icltools.core.errors import UserError
from icltools.data.ingest.chats import conversation_in, last_exchange
from icltools.data.ingest.table import Cells
from icltools.data.row import CHOICES, REASONING
from icltools.data.tasks.task import Task
from icltools.data.text import plain

QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""


def unpacked(value: Any) -> Any:
    """The list or dictionary that a text spells. Any other value stays as it is."""
    if not isinstance(value, str) or value.strip()[:1] + value.strip()[-1:] not in ("[]", "{}"):
        return value
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(value)
    # NumPy prints no commas, and Python would join the neighbouring texts into one.
    text = regex.sub(
        rf"({QUOTED})(\s*(?=['\"]))?", lambda m: m[1] if m[2] is None else m[1] + ",", value.strip()
    )
    text = regex.sub(rf"(?:{QUOTED})(*SKIP)(*FAIL)|array\(|,\s*dtype=[^)]*\)", "", text)
    with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        if isinstance(found := ast.literal_eval(text), list | dict):
            return found
    return value


OWN_KEYS = ("task", "setup", "run")
"""What `build-pool` writes anew when it reads its own output."""


class Columns:
    def __init__(self, task: Task, given: Mapping[str, str]) -> None:
        self.task, self.needed = task, (*task.fields, task.label_key)
        known = (*self.needed, *filter(None, [task.kind.slot]))
        if unknown := given.keys() - {*known, "id"}:
            raise UserError(f"--column {min(unknown)}=...: the fields are {', '.join(known)} and id")
        aliases = {task.label_key: task.kind.columns, **task.definition.get("columns", {})}
        self.names = {
            key: [given[key]] if key in given else [key, *aliases.get(key, ())]
            for key in (*known, "id", "source_id")
        }
        self.choices = self.names.pop(CHOICES) if task.kind.slot == CHOICES else []
        """The names to look for, in a task that has choices."""
        if task.kind.metric == "bleu" and REASONING not in task.fields:
            del self.names[REASONING]
        self._plan = lru_cache(maxsize=64)(self._match)

    def __str__(self) -> str:
        choices = (self.names[key] for key in self.needed)
        return " and ".join(
            f"`{first}` (or {', '.join(rest)})" if rest else f"`{first}`" for first, *rest in choices
        )

    def is_header(self, names: Sequence[str]) -> bool:
        return all(key in self._plan(tuple(names)) for key in self.needed)

    def label_in(self, cells: Cells) -> Any:
        places = self._plan(tuple(name for name, _ in cells)).get(self.task.label_key)
        return cells[places[0]][1] if places else None

    def pick(self, cells: Cells, *, join_repeats: bool) -> tuple[dict[str, Any], dict[str, Any], str]:
        """The values of the fields, those of the other columns, and the name of the label's column."""
        plan = self._plan(tuple(name for name, _ in cells))
        if missing := [key for key in self.needed if key not in plan]:
            raise UserError(
                f"no column for `{missing[0]}` among {', '.join(name for name, _ in cells)}; "
                f"give --column {missing[0]}=NAME, or [columns] in a task file"
            )
        values = {}
        for key, places in plan.items():
            names = [plain(cells[i][0]) for i in places]
            if len(set(names)) < len(names) and not (join_repeats and key in self.task.fields):
                raise UserError(f"two columns are named {cells[places[0]][0]!r}; rename one")
            if key == self.task.label_key and len(places) == 1 and not self.task.kind.has_classes:
                values[key] = cells[places[0]][1]  # its type says what it means
                continue
            parts = [as_text(key, cells[i][1]) for i in places]
            values[key] = " ".join(filter(None, parts))
        used = {i for places in plan.values() for i in places}
        own = OWN_KEYS if isinstance(dict(cells).get("setup"), dict) else ()
        rest = {
            name: value
            for i, (name, value) in enumerate(cells)
            if i not in used and name not in ("", "-", *own)
        }
        if isinstance(rest.get("meta"), dict):
            rest = {**rest.pop("meta"), **rest}
        return values, rest, cells[plan[self.task.label_key][0]][0]

    def with_last_exchange(self, cells: Cells) -> Cells | None:
        """If a conversation stands for the query: the cells with its last question, and its answer."""
        plan, field = self._plan(tuple(name for name, _ in cells)), self.task.fields[-1]
        for place in plan.get(field, range(len(cells))):
            name = cells[place][0]
            if turns := conversation_in(unpacked(cells[place][1])):
                question, answer = last_exchange(turns)
                added = [(self.names[field][0], question), ("conversation", turns)]
                label = self.task.label_key
                if answer is not None and plan.get(label, [place]) == [place]:
                    added.append((self.names[label][0], answer))
                return [cell for cell in cells if cell[0] != name] + added
        return None

    def flattened(self, cells: Cells) -> Cells:
        return [cell for name, value in cells for cell in self._unnested(name, value)]

    def _unnested(self, name: str, value: Any) -> Cells:
        wanted = isinstance(value, dict) and any(
            n.startswith(f"{name}.") for ns in self.names.values() for n in ns
        )
        return [(f"{name}.{key}", inner) for key, inner in value.items()] if wanted else [(name, value)]

    def _match(self, header: tuple[str, ...]) -> dict[str, list[int]]:
        found, plan = [plain(name) for name in header], {}
        for key, choices in self.names.items():
            for choice in choices:
                parts = (
                    [plain(choice)] if plain(choice) in found else [plain(part) for part in choice.split("+")]
                )
                if all(part in found for part in parts):
                    plan[key] = [i for part in parts for i, name in enumerate(found) if name == part]
                    break
        return plan


def as_text(key: str, value: Any) -> str:
    if isinstance(value, dict | list):
        raise UserError(
            f"`{key}` holds a {type(value).__name__}, where a text is needed; "
            "a JSON file needs one object a row, as pandas writes with orient='records'"
        )
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value).strip()
