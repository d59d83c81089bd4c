"""A table's choices, and which of them each label means."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import regex

from icltools.core.errors import UserError, log
from icltools.data.ingest.fields import as_text, unpacked
from icltools.data.ingest.labels import whole_number
from icltools.data.ingest.table import Cells
from icltools.data.row import letter
from icltools.data.text import plain

USUAL = ("choices", "options", "endings", "question.choices")
ONE_COLUMN = regex.compile(
    r"(choices?|options?|opt|op|answer|ans|ending|alternative|sol|)\W*([a-z]|\d{1,2})\)?"
)
READINGS = ("index", "letter", "text")


@dataclass(frozen=True)
class Choices:
    texts: list[str]
    keys: Sequence[str] = ()
    """The table's own names for them, if it has any."""
    listed: bool = True
    """Whether they came as a list, whose places count from 0."""


def with_scored_choices(cells: Cells, label_column: str) -> tuple[Choices, Cells] | None:
    """From BIG-bench's `target_scores`: the choices, and the cells with the best one as the label."""
    scores = next((unpacked(value) for name, value in cells if plain(name) == "target scores"), None)
    if not isinstance(scores, dict):
        return None
    if len(scores) < 2 or not all(isinstance(score, int | float) for score in scores.values()):
        raise UserError("`target_scores` needs two choices or more, each with a number")
    best = [place for place, score in enumerate(scores.values()) if score == max(scores.values())]
    if len(best) > 1:
        raise UserError(
            "several choices have the best score, and a row needs one right choice; remove the row"
        )
    others = [cell for cell in cells if plain(cell[0]) not in ("target scores", plain(label_column))]
    keys = [letter(place) for place in range(len(scores))]
    return Choices([text.strip() for text in scores], keys), [*others, (label_column, keys[best[0]])]


def take_choices(cells: Cells, names: Sequence[str]) -> tuple[Choices, Cells]:
    """The choices, and the other cells. `names` are tried first; A+B+C stands for one column a choice."""
    header = [plain(name) for name, _ in cells]

    def split(places: Sequence[int], choices: Choices) -> tuple[Choices, Cells]:
        texts = list(choices.texts)
        while texts and not texts[-1]:  # a row with fewer choices than the table has columns
            texts.pop()
        if len(texts) < 2 or not all(texts):
            raise UserError("a row needs two choices or more, and no empty one among them; fill it in")
        return Choices(texts, choices.keys[: len(texts)], choices.listed), [
            c for i, c in enumerate(cells) if i not in places
        ]

    for name in names:
        if f"{plain(name)}.text" in header:  # as `datasets` flattens it
            parts = {
                key: header.index(full)
                for key in ("text", "label")
                if (full := f"{plain(name)}.{key}") in header
            }
            return split(
                list(parts.values()), _in_cell({key: unpacked(cells[i][1]) for key, i in parts.items()})
            )
        wanted = [plain(name)] if plain(name) in header else [plain(part) for part in name.split("+")]
        if all(part in header for part in wanted):
            places = [i for part in wanted for i, column in enumerate(header) if column == part]
            return split(
                places, _in_cell(cells[places[0]][1]) if len(places) == 1 else _in_columns(cells, places)
            )
    found = [
        (match[1], whole_number(match[2]) or 0, match[2], i)
        for i, column in enumerate(header)
        if (match := ONE_COLUMN.fullmatch(column))
    ]
    for prefix in dict.fromkeys(parts[0] for parts in found if names[0] == USUAL[0]):
        keys, places = zip(*(parts[2:] for parts in sorted(found) if parts[0] == prefix), strict=True)
        for series in (
            [letter(i).lower() for i in range(26)],
            list(map(str, range(99))),
            list(map(str, range(1, 99))),
        ):
            if (
                count := next(
                    i for i in range(99) if i >= min(len(keys), len(series)) or keys[i] != series[i]
                )
            ) > 1:
                choices = _in_columns(cells, places[:count])
                return split(places[:count], choices)
    raise UserError(
        f"no choices among {', '.join(name for name, _ in cells)}; "
        "give --column choices=NAME, or choices=NAME+NAME+NAME for one column a choice"
    )


def _in_columns(cells: Cells, places: Sequence[int]) -> Choices:
    return Choices([as_text("choices", cells[i][1]) for i in places], listed=False)


def _in_cell(value: Any) -> Choices:
    value, keys = unpacked(value), list[Any]()
    if isinstance(value, str):  # one on each line, or with bars between them
        if value.strip().startswith("[") or not (
            mark := next((m for m in "\n|" if m in value.strip()), None)
        ):
            raise UserError(
                'cannot tell where one choice ends; write ["a", "b"], or a | b, or one on each line'
            )
        texts = [part.strip() for part in value.strip().split(mark)]
        bare = [regex.sub(rf"(?i)^\(?{letter(i)}[.):]\s+", "", text) for i, text in enumerate(texts)]
        return Choices(bare if all(map(str.__ne__, bare, texts)) else texts, listed=False)
    if isinstance(value, dict):
        value, keys = (
            (value["text"], value.get("label") or [])
            if "text" in value
            else (list(value.values()), list(value))
        )
    elif (
        isinstance(value, list) and value and all(isinstance(item, dict) and "text" in item for item in value)
    ):
        value, keys = [item["text"] for item in value], [item["label"] for item in value if "label" in item]
    if not isinstance(value, list) or not isinstance(keys, list):
        raise UserError("`choices` must hold a list")
    return Choices([as_text("choices", item) for item in value], [str(key) for key in keys])


def letters_for(
    rows: Sequence[tuple[str, Any, Choices]], first: int | None, reading: str | None
) -> list[str]:
    """For each row's place, label and choices. One reading must fit the whole table, where any does."""
    starts = (
        [first] if first is not None else [0] if all(offered.listed for _, _, offered in rows) else [0, 1]
    )
    ways = {f"an index from {start}": ("index", start) for start in starts} | {
        f"a {n}": (n, 0) for n in READINGS[1:]
    }
    if reading:
        ways = {name: way for name, way in ways.items() if way[0] == reading}
    elif first is None and all(offered.keys for _, _, offered in rows):
        ways = {"a key of its choices": ("key", 0)} | ways
    found = {name: [_place(label, choices, *way) for _, label, choices in rows] for name, way in ways.items()}
    fitting = {name: places for name, places in found.items() if None not in places}
    if len(set(map(tuple, fitting.values()))) > 1 and "a key of its choices" not in fitting:
        remedy = (
            "--first-label 0 or 1"
            if all("index" in name for name in fitting)
            else f"--label-as {' or '.join(READINGS)}"
        )
        raise UserError(f"{rows[0][0]}: each label may be {' or '.join(fitting)}; give {remedy}")
    for name, places in fitting.items():
        log.info("labels: each is %s", name)
        return [letter(place or 0) for place in places]
    letters = []
    for i, (where, label, choices) in enumerate(rows):
        # Among letters, "1" as a text is as likely the first choice as the second.
        sure = len(starts) == 1 and (first is not None or isinstance(label, int))
        meant = {read_as[i] for name, read_as in found.items() if sure or "index" not in name} - {None}
        if len(meant) != 1:
            where, label, choices = next(
                (row for n, row in enumerate(rows) if all(read_as[n] is None for read_as in found.values())),
                rows[i],
            )
            raise UserError(
                f"{where}: the label {label!r} does not name one of the {len(choices.texts)} choices; "
                "write an index, a letter or its text; if numbers count from 1, give --first-label 1"
            )
        letters.append(letter(meant.pop() or 0))
    return letters


def _place(label: Any, choices: Choices, way: str, start: int) -> int | None:
    text, size = as_text("label", label), len(choices.texts)
    if way == "index":
        number = whole_number(text)
        return number - start if number is not None and 0 <= number - start < size else None
    names = {"key": choices.keys, "letter": list(map(letter, range(size))), "text": choices.texts}[way]
    text = text.strip("(). ") if way == "letter" else text
    for form in (str, str.casefold):
        if len(places := [i for i, name in enumerate(names) if form(name) == form(text)]) == 1:
            return places[0]
    return None
