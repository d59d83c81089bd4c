"""Any text or value. The user's own function may say whether it is right."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

import orjson
import regex

from icltools.core.catalog import Catalog, Part, PartName
from icltools.core.errors import UserError, first_line
from icltools.core.secrets import Secrets
from icltools.data.answers.calls import with_plain_calls
from icltools.data.answers.json_values import JsonValues

JUDGES = Catalog("judge", {})
JUDGE_KEYS = ("judge", "judge_code")
ONLY_JSON = regex.compile(r"(?s)\s*(?:```\w*\s*)?([\[{].*[\]}])\s*(?:```\s*)?")


class Judged(JsonValues):
    task_keys = (*JsonValues.task_keys, *JUDGE_KEYS)

    def __init__(self, definition: Mapping[str, Any]) -> None:
        super().__init__(definition)
        self._name, self._code = definition.get("judge"), definition.get("judge_code")
        self._verdict = lru_cache(maxsize=2**14)(self._judged)

    def from_value(self, value: Any) -> Any:
        if isinstance(value, str) and (found := ONLY_JSON.fullmatch(value)):
            with suppress(orjson.JSONDecodeError):
                value = orjson.loads(found[1])
        return value.strip() if isinstance(value, str) else with_plain_calls(value)

    def same(self, prediction: str | None, answer: str) -> bool:
        if prediction is None or not self._name:
            return self.equal(prediction, answer)
        return self._verdict(answer, prediction)

    def _judged(self, expected: str, answer: str) -> bool:
        judge, pair = (
            _judge(self._name, self._code),
            f"the label {expected[:200]} and the answer {answer[:200]}",
        )
        try:
            verdict = judge.function(self.value(expected), self.value(answer))
        except Exception as error:
            cause = Secrets().hide(f"{type(error).__name__}: {first_line(error)}")
            raise UserError(f"--judge raised {cause}, for {pair}; it must take any answer") from None
        if verdict not in (True, False):
            raise UserError(f"--judge gave {verdict!r:.60} for {pair}; it must give True or False")
        return bool(verdict)


def keys_for_judge(judge: PartName) -> dict[str, Any]:
    """Those of a task, for a judge that the user names. It is loaded at once, so that a mistake shows."""
    part = JUDGES.named(judge)
    if not callable(_judge(part.name, part.code).function):
        raise UserError(f"--judge {part.name} is no function")
    return {"answer": "any", "judge": part.name, "judge_code": part.code}


@cache
def _judge(name: str, code: str | None) -> Part:
    return JUDGES.recorded(name, code)
