"""An application as a victim."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from icltools.core.containers import grouped
from icltools.core.errors import UserError
from icltools.core.hashing import digest
from icltools.core.meter import Meter
from icltools.core.secrets import Secrets
from icltools.data.answers.reading import LONGEST_KEPT, without_secrets
from icltools.data.row import Row
from icltools.data.tasks.example import Example, Prediction, Unreadable, agree
from icltools.models.app.answers import nothing_at, prediction_for
from icltools.models.app.store import Store
from icltools.models.base import Backend
from icltools.models.failures import RefusedError, RejectedError
from icltools.models.kept import KeptReplies
from icltools.models.parallel import Workers
from icltools.models.retrying import Retrier


class Caller(Protocol):
    name: str
    """For the setup and the tables."""
    revision: str | None
    advice: str
    """What to check if every call fails."""
    secrets: Secrets
    takes_messages: bool
    """Whether it gets a whole conversation."""

    def check(self, query: Row) -> None:
        """Raise a `UserError` if such a query can't be sent. Nothing is sent."""

    def __call__(self, query: Row, labels: Sequence[str]) -> Any:
        """One request, and its result in JSON's types. An error in place of that is a `Failure`."""


TRIES = 2
"""An input that keeps failing only counts as unreadable, so few are spent on it."""
FAILURES_AT_THE_START = 3
"""If so many inputs fail before any has worked, the application does not work at all."""
WAITS_FOR_A_STORE = (0, 0, 0.5, 1, 2)
"""The seconds before each try to see that a removal has worked, since an index may lag."""


@dataclass(frozen=True)
class _Query:
    key: str
    example: Example = field(compare=False)


@dataclass
class _Call:
    """One query on its way, and the requests that it has taken."""

    example: Example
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
        meter: Meter,
        store: Store | None = None,
    ) -> None:
        self.store = store
        self._usual: dict[str, Prediction | None] = {}
        """The answers that it gives twice in a row with the store as it was found."""
        self.caller, self._reply_path, self._refusals = caller, reply_path, refusals
        self._workers, self._pace, self._sent = Workers(concurrency), _Pace(max_rate, meter), meter
        self._retrier = Retrier("the application", caller.secrets, refusals, meter, TRIES)
        self._kept: KeptReplies | None = None
        self._has_answered = False
        self._early_failures = 0

    def keep_replies(self, path: Path | None) -> None:
        if self._kept:
            self._kept.close()
        self._kept = KeptReplies(path) if path else None
        if path and self.store:
            self.store.note_in(path.parent)

    def predict(self, examples: Sequence[Example]) -> list[Prediction]:
        """One state of the store is in force at a time."""
        if not self.store:
            if any(example.added_rows for example in examples):
                raise UserError("this record has rows for the application's store; give --store")
            return self._predict(examples)
        answers: dict[int, Prediction] = {}
        with self.store.in_turn():
            for places in grouped(range(len(examples)), lambda place: _state(examples[place])).values():
                own = [examples[place] for place in places]
                said = self._with_rows(self.store, own) if own[0].added_rows else self._predict(own)
                answers.update(zip(places, said, strict=True))
        return [answers[place] for place in range(len(examples))]

    def _with_rows(self, store: Store, examples: Sequence[Example]) -> list[Prediction]:
        """If the rows turn an answer, it must come back once they are gone."""
        witness, before = replace(examples[0], demos=(), repeat=0), self._sent.count
        if (key := self._key(witness)) not in self._usual:
            first, second = self._afresh(witness), self._afresh(witness)
            self._usual[key] = first if agree(witness, first, second) else None
        with store.holding(examples[0].added_rows, witness.task):
            said = self._predict(examples)
        if (usual := self._usual[key]) and not agree(witness, usual, said[0]):
            self._check_back(store, witness, said[0])
        others = sum(answer.requests for answer in said[1:])
        return [replace(said[0], requests=self._sent.count - before - others), *said[1:]]

    def _check_back(self, store: Store, witness: Example, turned: Prediction) -> None:
        for seconds in WAITS_FOR_A_STORE:
            time.sleep(seconds)
            if not agree(witness, turned, self._afresh(witness)):
                store.is_shown_clean()
                return
        raise store.left_behind(
            f"the application still answers {turned.as_said!r} to {witness.query.text[:60]!r} after the "
            "added rows were removed; check that the store removes them, and that no cache keeps the answer"
        )

    def _afresh(self, example: Example) -> Prediction:
        return self._predict([replace(example, repeat=time.time_ns())])[0]

    def _predict(self, examples: Sequence[Example]) -> list[Prediction]:
        queries = [_Query(self._key(example), example) for example in examples]
        answers: dict[_Query, Prediction] = {}
        waiting = list(dict.fromkeys(queries))
        while waiting and not self._has_answered:  # one at a time, so that a mistake costs one request
            query = waiting.pop(0)
            self.caller.check(query.example.query)
            answers[query] = self._answer(query)
        answers |= self._workers.answer(self._answer, waiting)
        predictions = []
        for query in queries:
            predictions.append(answers[query])
            answers[query] = replace(answers[query], requests=0)  # its twin was not sent
        return predictions

    def _key(self, example: Example) -> str:
        asked = self.caller.name, self.caller.revision, example.query.fields, example.repeat
        return digest(*asked, *filter(None, [_state(example), example.query.turns]))

    def _answer(self, query: _Query) -> Prediction:
        call = _Call(query.example)
        try:
            prediction = self._read(self._kept_or_new(query.key, call), query.example)
        except RejectedError as error:
            self._note_failure(error)
            prediction = Prediction(None, unreadable=Unreadable(error.text[:LONGEST_KEPT], str(error)))
        else:
            self._check_reply_path(prediction)
        return replace(
            without_secrets(prediction, query.example, self.caller.secrets), requests=call.requests
        )

    def _note_failure(self, error: RejectedError) -> None:
        if not self._retrier.has_worked:
            self._early_failures += 1
            if self._early_failures >= FAILURES_AT_THE_START:
                raise UserError(f"the application fails on its first inputs: {error}; {self.caller.advice}")

    def _check_reply_path(self, prediction: Prediction) -> None:
        unreadable = prediction.unreadable
        if not self._has_answered and unreadable and unreadable.cause == nothing_at(self._reply_path):
            cause = (
                f"--reply {self._reply_path} matches nothing in the first reply; give the answer's path in"
            )
            raise UserError(self._retrier.described(cause, unreadable.text))
        self._has_answered = True

    def _kept_or_new(self, key: str, call: _Call) -> Any:
        """The application's reply in JSON's types. It is kept in a list, since it may be None itself."""
        example = call.example

        def ask() -> list[Any]:
            try:
                return [self._retrier.answer(partial(self._send, call))]
            except RefusedError:
                return [None]

        def alike(one: list[Any], other: list[Any]) -> bool:
            return self._read(one[0], example).label == self._read(other[0], example).label

        if not (kept_replies := self._kept):
            return ask()[0]
        kept, is_unbilled = kept_replies.recall(key, ask, alike)
        if is_unbilled:
            call.requests += 1
        if kept:
            return kept[0]
        fresh = ask()
        storable = self.caller.secrets.hide_in(fresh, public=self._labels(example))
        if storable == fresh or alike(storable, fresh):
            kept_replies.put(key, storable)
        return fresh[0]

    def _read(self, reply: Any, example: Example) -> Prediction:
        return prediction_for(reply, example, self._reply_path, self._refusals)

    def _labels(self, example: Example) -> list[str]:
        return [*(example.candidates or example.task.kind.class_names), *self._refusals]

    def _send(self, call: _Call) -> Any:
        self._pace.wait()
        call.requests += 1
        return self.caller(call.example.query, self._labels(call.example))


def _state(example: Example) -> str:
    rows = example.added_rows
    return digest([(row.fields, row.label) for row in rows]) if rows else ""


class _Pace:
    """Keeps the requests of all threads under a rate."""

    def __init__(self, most_a_second: float | None, meter: Meter) -> None:
        self._gap, self._meter = 1 / most_a_second if most_a_second else 0.0, meter
        self._next, self._lock = 0.0, threading.Lock()

    def wait(self) -> None:
        if self._gap:
            with self._lock:
                seconds = max(self._next - time.monotonic(), 0)
                self._meter.check_time(seconds)
                time.sleep(seconds)
                self._next = time.monotonic() + self._gap
