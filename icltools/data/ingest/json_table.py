"""Tables in JSON: a row on each line, an array of rows, or an object that wraps one such array."""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, tee
from typing import Any

import orjson

from icltools.core.errors import UserError
from icltools.core.jsonl import as_record, parse, until_a_stop
from icltools.data.ingest.chats import conversation_in
from icltools.data.ingest.table import TableRow

NOT_A_NUMBER = re.compile(r'("(?:[^"\\\n]|\\.)*+")|NaN|-?Infinity')
"""As Python writes them, outside strings."""
MOST_WRAPPERS = 4


def read_json(
    name: str, lines: Iterator[str], columns: Sequence[str], is_header: Callable[[Sequence[str]], bool]
) -> Iterator[TableRow]:
    ahead, whole = tee(lines)
    filled = list(islice(filter(None, map(str.strip, ahead)), 2))
    del ahead  # or it would keep every line
    if not filled or (len(filled) > 1 and filled[0].startswith("{") and filled[0].endswith("}")):
        numbered = ((n, line) for n, line in enumerate(whole, 1) if line.strip())
        records = (parse(_with_nulls(line.strip()).encode(), f"{name}:{n}") for n, line in numbered)
    else:
        text = _with_nulls("".join(whole))
        records = (
            as_record(_named(item, columns, where), where) for where, item in _items(name, text, is_header)
        )
    return (TableRow(record.where, list(record.items())) for record in until_a_stop(records))


def _with_nulls(text: str) -> str:
    has_any = "NaN" in text or "Infinity" in text
    return NOT_A_NUMBER.sub(lambda found: found[1] or "null", text) if has_any else text


def _items(name: str, text: str, is_header: Callable[[Sequence[str]], bool]) -> list[tuple[str, Any]]:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise UserError(
            f"{name}:{error.lineno}: not valid JSON ({error.msg}); give one array, or an object on each line"
        ) from None
    if isinstance(value, dict) and not is_header(list(value)):
        tables = dict(_tables(value))
        if len(tables) > 1:
            path = "".join(f"[{orjson.dumps(key).decode()}]" for key in next(iter(tables)))
            raise UserError(
                f"{name}: it wraps several tables ({', '.join(map('.'.join, tables))}); take one out, as in "
                f"jq {shlex.quote('.' + path)} {shlex.quote(name)} > table.json"
            )
        value = next(iter(tables.values()), value)
    if not isinstance(value, list):
        return [(f"{name}:1", value)]
    return [(f"{name}: item {n}", item) for n, item in enumerate(value, 1)]


def _tables(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    """The arrays of rows inside objects, each with the keys that lead to it."""
    if isinstance(value, dict) and len(path) < MOST_WRAPPERS:
        for key, item in value.items():
            yield from _tables(item, (*path, key))
    elif (
        isinstance(value, list) and value and isinstance(value[0], dict | list) and not conversation_in(value)
    ):
        yield path, value


def _named(item: Any, columns: Sequence[str], where: str) -> Any:
    if not isinstance(item, list):
        return item
    names = [name for name in columns if name != "-"]
    if len(item) != len(columns) or len(set(names)) < len(names):
        raise UserError(
            f"{where}: the row is a list of {len(item)} values with no names; "
            "give each its own with --columns (such as text,label)"
        )
    return dict(zip(columns, item, strict=True))
