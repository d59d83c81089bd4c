"""The line that ends the output of a stage that failed, so that half a run can't pass for a whole one."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from icltools.basics.errors import UserError
from icltools.records.jsonl import Record, place_of

Line = TypeVar("Line", bound=Mapping[str, Any])


class Stopped(UserError):
    """An earlier stage failed. `line` is what it said, for the next stage."""

    line: Mapping[str, Any]


def stop_line(stage: str, message: str) -> Record:
    return {"error": {"stage": stage, "message": message, "stopped": True}}


def is_stop(line: Mapping[str, Any]) -> bool:
    return isinstance(error := line.get("error"), dict) and error.get("stopped") is True


def stop_cause(line: Mapping[str, Any]) -> str:
    return f"`icl {line['error'].get('stage')}` stopped early ({line['error'].get('message')})"


def until_a_stop(lines: Iterable[Line], remedy: str = "mend that, and run it again") -> Iterator[Line]:
    for line in lines:
        if is_stop(line):
            error = Stopped(f"{place_of(line)}: {stop_cause(line)}; {remedy}")
            error.line = line
            raise error
        yield line
