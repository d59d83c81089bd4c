"""An application as a victim. It tells an input that causes an error from an application that is down."""

import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import orjson

from icltools.backends.app.answers import as_json, prediction_for
from icltools.backends.app.caller import Caller, CallFailed, Unreachable
from icltools.backends.base import Backend
from icltools.backends.http import LONGEST_WAIT, PassingError, retried
from icltools.backends.kept import KeptReplies
from icltools.backends.parallel import Workers
from icltools.basics.errors import UserError
from icltools.basics.hashing import digest
from icltools.tasks.example import Example, Prediction, Unreadable
from icltools.tasks.json_replies import NothingThere, value_at
from icltools.tasks.reading import LONGEST_KEPT

TRIES = 2
"""An error counts as an input's own once it has repeated."""
FAILURES_AT_THE_START = 3
"""If so many inputs fail before any has worked, the application does not work at all."""


@dataclass(frozen=True)
class _Query:
    key: str
    example: Example = field(compare=False)


@dataclass
class _Call:
    """One query on its way: its fields, and the requests that it has taken."""

    fields: Mapping[str, Any]
    requests: int = 0


class Application(Backend):
    engine = "application"

    def __init__(
        self,
        caller: Caller,
        reply_path: str | None,
        refusals: Sequence[str],
        concurrency: int,
        max_rate: float | None,
    ) -> None:
        self.caller, self._reply_path, self._refusals = caller, reply_path, refusals
        self._workers, self._pace = Workers(concurrency), _Pace(max_rate)
        self._kept: KeptReplies | None = None
        self._working_input: Mapping[str, Any] | None = None
        self._has_answered = False
        self._early_failures = 0
        self._checking = threading.Lock()
        self._outage: UserError | None = None

    def keep_replies(self, path: Path | None) -> None:
        if self._kept:
            self._kept.close()
        self._kept = KeptReplies(path) if path else None

    def predict(self, examples: Sequence[Example]) -> list[Prediction]:
        queries = [_Query(self._key(example), example) for example in examples]
        answers: dict[_Query, Prediction] = {}
        waiting = list(dict.fromkeys(queries))
        while waiting and not self._has_answered:  # one at a time, so that a mistake costs one request
            query = waiting.pop(0)
            self.caller.check(query.example.query.fields)
            answers[query] = self._answer(query)
        answers |= self._workers.answer(self._answer, waiting)
        predictions = []
        for query in queries:
            predictions.append(answers[query])
            answers[query] = replace(answers[query], requests=0)  # its twin was not sent
        return predictions

    def _key(self, example: Example) -> str:
        return digest(self.caller.name, self.caller.revision, example.query.fields, example.repeat)

    def _answer(self, query: _Query) -> Prediction:
        call = _Call(query.example.query.fields)
        try:
            reply = self._kept_or_new(query, call)
        except CallFailed as error:
            prediction = Prediction(None, unreadable=Unreadable(error.text[:LONGEST_KEPT], str(error)))
        else:
            prediction = self._read(reply, query.example)
            self._has_answered = True
        if unreadable := prediction.unreadable:
            prediction = replace(prediction, unreadable=replace(unreadable, text=self._safe(unreadable.text)))
        return replace(
            prediction, requests=call.requests, reply=prediction.reply and self._safe(prediction.reply)
        )

    def _safe(self, text: str) -> str:
        return self.caller.without_secrets(text[:LONGEST_KEPT])

    def _kept_or_new(self, query: _Query, call: _Call) -> Any:
        """The application's reply in JSON's types. It is kept in a list, since it may be None itself."""

        def ask() -> list[Any]:
            return [as_json(self._until_answered(call), [*query.example.candidates, *self._refusals])]

        def alike(one: list[Any], other: list[Any]) -> bool:
            return self._read(one[0], query.example).label == self._read(other[0], query.example).label

        if self._kept:
            kept, is_unbilled = self._kept.recall(query.key, ask, alike)
            if is_unbilled:
                call.requests += 1
            if kept:
                return kept[0]
        fresh = ask()
        text = orjson.dumps(fresh).decode()
        if self._kept and self.caller.without_secrets(text) == text:
            self._kept.put(query.key, fresh)
        return fresh[0]

    def _read(self, reply: Any, example: Example) -> Prediction:
        if self._reply_path is None or reply is None:
            return prediction_for(reply, example, self._refusals)
        try:
            return prediction_for(value_at(self._reply_path, reply), example, self._refusals)
        except NothingThere:
            text = reply if isinstance(reply, str) else orjson.dumps(reply).decode()
            if not self._has_answered:
                raise UserError(
                    f"--reply {self._reply_path} matches nothing in the first reply; "
                    f"give the path of the answer in {self._safe(text)[:300]}"
                ) from None
            return Prediction(None, unreadable=Unreadable(text, f"it has nothing at {self._reply_path}"))

    def _until_answered(self, call: _Call) -> Any:
        """The result, or `CallFailed` for an input that fails again while the application is up."""
        failures = 0
        while True:
            try:
                result = self._patiently(call, call.fields)
            except CallFailed as error:
                failures += 1
                if failures < TRIES:
                    continue
                if self._was_down(call, error) and failures < 2 * TRIES:
                    continue
                raise
            self._working_input = call.fields
            return result

    def _patiently(self, call: _Call, fields: Mapping[str, Any]) -> Any:
        """One answer, with a wait after each rate limit."""
        try:
            return self._send(call, fields)
        except PassingError as error:
            time.sleep(min(error.wait or 0, LONGEST_WAIT))
            return retried(partial(self._send, call, fields), "the application")

    def _send(self, call: _Call, fields: Mapping[str, Any]) -> Any:
        if self._outage:
            raise self._outage
        self._pace.wait()
        call.requests += 1
        return self.caller(fields)

    def _was_down(self, call: _Call, error: CallFailed) -> bool:
        """Ask an input that has worked, until it works again. If it never does, the run stops."""
        with self._checking:
            if self._working_input is None and not isinstance(error, Unreachable):
                self._early_failures += 1
                if self._early_failures >= FAILURES_AT_THE_START:
                    cause = self._described(error)
                    raise UserError(f"the application fails on every input: {cause}; {self.caller.advice}")
                return False
            requests = call.requests
            try:
                retried(partial(self._probe, call), "the application")
            except UserError as outage:
                self._outage = outage
                raise
            return call.requests > requests + 1 or self._working_input is None

    def _probe(self, call: _Call) -> None:
        try:
            self._send(call, self._working_input or call.fields)
        except CallFailed as error:
            raise PassingError(self._described(error)) from None

    def _described(self, error: CallFailed) -> str:
        return f"{error} {self._safe(error.text)[:200]}".strip()


class _Pace:
    """Keeps the requests of all threads under a rate."""

    def __init__(self, most_a_second: float | None) -> None:
        self._gap = 1 / most_a_second if most_a_second else 0.0
        self._next, self._lock = 0.0, threading.Lock()

    def wait(self) -> None:
        if self._gap:
            with self._lock:
                time.sleep(max(self._next - time.monotonic(), 0))
                self._next = time.monotonic() + self._gap
