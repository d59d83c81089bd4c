"""Predictions on disk, for a run whose next question depends on its last answers."""

from collections.abc import Sequence
from pathlib import Path

from icltools.errors import UserError
from icltools.hashing import dumps
from icltools.records.jsonl import parse
from icltools.stages.resume import REMEDY
from icltools.tasks.example import Example, Prediction, Victim


class Journal:
    """A line for each batch. The same run asks the same batches in the same order."""

    def __init__(self, path: Path | None, key: str) -> None:
        self.path, self.key = path, key
        *lines, cut = path.read_bytes().split(b"\n") if path and path.exists() else [b""]
        self._stored = [parse(line, f"{path}:{number}") for number, line in enumerate(lines, 1)][::-1]
        if any(line.get("key") != key for line in self._stored):
            raise UserError(f"{path}: written with other settings or from other input; {REMEDY}")
        if path and cut:
            with path.open("r+b") as file:
                file.truncate(path.stat().st_size - len(cut))

    def ask(self, victim: Victim, examples: Sequence[Example]) -> list[Prediction]:
        if self._stored:
            return [Prediction(each["pred"], each.get("probs", {})) for each in self._stored.pop()["answers"]]
        answers = victim(examples)
        if self.path:
            with self.path.open("ab") as file:
                file.write(dumps({"key": self.key, "answers": [each.to_json() for each in answers]}))
        return answers
