"""Tables in JSON: a row on each line, an array of rows, or an object that wraps one such array."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import orjson

from icltools.basics.errors import UserError
from icltools.ingest.chats import is_conversation
from icltools.ingest.table import TableRow
from icltools.records.jsonl import as_record, parse
from icltools.records.stop import until_a_stop

NOT_A_NUMBER = re.compile(r'("(?:[^"\\\n]|\\.)*+")|NaN|-?Infinity')
"""As Python writes them, outside strings."""


def read_json(
    name: str, text: str, columns: Sequence[str], is_header: Callable[[Sequence[str]], bool]
) -> Iterator[TableRow]:
    if "NaN" in text or "Infinity" in text:
        text = NOT_A_NUMBER.sub(lambda found: found[1] or "null", text)
    lines = [(n, line.strip()) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not lines or (len(lines) > 1 and lines[0][1].startswith("{") and lines[0][1].endswith("}")):
        records = (parse(line.encode(), f"{name}:{n}") for n, line in lines)
    else:
        records = (
            as_record(_named(item, columns, where), where) for where, item in _items(name, text, is_header)
        )
    return (TableRow(record.where, list(record.items())) for record in until_a_stop(records))


def _items(name: str, text: str, is_header: Callable[[Sequence[str]], bool]) -> list[tuple[str, Any]]:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise UserError(
            f"{name}:{error.lineno}: not valid JSON ({error.msg}); give one array, or an object on each line"
        ) from None
    if isinstance(value, dict) and not is_header(list(value)):
        arrays = [k for k, v in value.items() if isinstance(v, list) and v and isinstance(v[0], dict | list)]
        arrays = [key for key in arrays if not is_conversation(value[key])]
        if len(arrays) > 1:
            raise UserError(
                f"{name}: it wraps several tables ({', '.join(arrays)}); take one out, as in "
                f"jq '.[\"{arrays[0]}\"]' FILE | icl build-pool ..."
            )
        value = value[arrays[0]] if arrays else value
    if not isinstance(value, list):
        return [(f"{name}:1", value)]
    return [(f"{name}: item {n}", item) for n, item in enumerate(value, 1)]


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
