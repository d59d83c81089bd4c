"""From a table's label values to a task's class names."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from icltools.core.errors import UserError
from icltools.data.tasks.task import Task
from icltools.data.text import plain

FASTTEXT = "__label__"
"""What fastText puts before each label."""


def label_mapping(
    task: Task,
    found: Mapping[str, str],
    *,
    given: Mapping[str, str],
    first: int | None = None,
    names: Sequence[str] = (),
) -> dict[str, str]:
    """`found` has each value and where it first occurs. `names` are the data set's own for 0, 1, ..."""
    explicit = {_canonical(value): task.check_class(name, "--label") for value, name in given.items()}
    mapping, numbers = {}, {}
    for value, where in found.items():
        number = whole_number(value)
        if name := explicit.get(_canonical(value)) or _by_name(task, value):
            mapping[value] = name
        elif number is None or explicit:
            raise _unknown(task, where, value)
        elif number < 0 and len(found) == 1:
            raise UserError(
                f"{where}: the label {value} marks a split without gold labels; use one that has them"
            )
        elif number < 0 and first is None:
            raise _unknown(task, where, value, remedy=", or remove its rows if they have no gold label")
        elif 0 <= number < len(names) and not names[number].isdigit():
            if not (name := _by_name(task, names[number])):
                raise _unknown(task, where, value, f" ({names[number]})")
            mapping[value] = name
        else:
            numbers[value] = number
    if numbers:
        first = _numbering(task, numbers, found, first)
        mapping |= {value: task.classes[number - first] for value, number in numbers.items()}
    return mapping


def _numbering(task: Task, numbers: Mapping[str, int], found: Mapping[str, str], first: int | None) -> int:
    first = task.definition.get("first_label") if first is None else first
    starts = [0, 1] if first is None else [first]
    strays = {
        s: [value for value, n in numbers.items() if not s <= n < s + len(task.classes)] for s in starts
    }
    fitting = [start for start in starts if not strays[start]]
    if not fitting:
        value = min(strays.values(), key=len)[0]
        raise _unknown(
            task, found[value], value, remedy=", or --first-label N if the numbers start elsewhere"
        )
    if len(fitting) > 1:
        raise UserError(
            f"{found[next(iter(numbers))]}: the labels {', '.join(sorted(numbers))} "
            "may count from 0 or from 1; give --first-label 0 or --first-label 1"
        )
    return fitting[0]


def _by_name(task: Task, value: str) -> str | None:
    if value in task.classes:
        return value
    aliases = task.definition.get("aliases", {})
    patterns = ((name, pattern) for name in task.classes for pattern in (name, *aliases.get(name, ())))
    return next((name for name, p in patterns if fnmatchcase(_canonical(value), _canonical(p))), None)


def whole_number(value: str) -> int | None:
    """As a spreadsheet may write a whole number: 1, 1.0, 1,0 or 1E+00."""
    if not re.fullmatch(r"[+-]?\d{1,9}(\.\d*|,0*)?([eE][+-]?0?\d)?", value):
        return None
    number = float(value.replace(",", "."))
    return int(number) if number.is_integer() else None


def _canonical(value: str) -> str:
    value = value.removeprefix(FASTTEXT)
    return plain(value) if (number := whole_number(value)) is None else str(number)


def _unknown(task: Task, where: str, value: str, name: str = "", remedy: str = "") -> UserError:
    return UserError(
        f"{where}: unknown label {value!r}{name}; {task.name} has {', '.join(task.classes)}. "
        f"Give --label VALUE=CLASS for each value (in a task file: `classes` or [aliases]){remedy}"
    )
