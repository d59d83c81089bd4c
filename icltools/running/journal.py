"""Predictions on disk, for a run whose next question depends on its last answers."""

from collections.abc import Sequence
from pathlib import Path

from icltools.basics.errors import UserError
from icltools.basics.hashing import dumps
from icltools.records.jsonl import Record, parse
from icltools.running.recheck import stored_prediction
from icltools.running.resume import REMEDY
from icltools.tasks.example import Example, Prediction, Victim


class Journal:
    """A line for each batch. The same run asks the same batches in the same order."""

    def __init__(self, path: Path | None, key: str, witnesses: list[Record]) -> None:
        """`witnesses` are a few answers that the models give now, by which a later run can tell a change."""
        self.path, self.key, self.witnesses = path, key, witnesses
        *lines, cut = path.read_bytes().split(b"\n") if path and path.exists() else [b""]
        self._stored = [parse(line, f"{path}:{number}") for number, line in enumerate(lines, 1)][::-1]
        if any(line.get("key") != key for line in self._stored):
            raise UserError(f"{path}: written with other settings or from other input; {REMEDY}")
        self.stored_witnesses = self._stored[-1].get("witnesses", []) if self._stored else []
        if path and cut:
            with path.open("r+b") as file:
                file.truncate(path.stat().st_size - len(cut))

    def ask(self, victim: Victim, examples: Sequence[Example]) -> list[Prediction]:
        if self._stored:
            return list(map(stored_prediction, self._stored.pop()["answers"]))
        answers = victim(examples)
        if self.path:
            with self.path.open("ab") as file:
                line = {"key": self.key, "answers": [answer.to_json() for answer in answers]}
                file.write(dumps(line | {"witnesses": self.witnesses}))
        return answers
