"""What the comparisons of `make bench` share: the data, the kept results, and a line of the table."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import icltools

TASKS = ("sst2", "cr")
SMALL, MIDDLE, LARGE = (f"HuggingFaceTB/SmolLM2-{size}" for size in ("135M", "360M", "1.7B"))


@dataclass(frozen=True)
class Line:
    work: str
    ours: str
    peer: str = ""
    theirs: str = ""
    ratio: str = ""


def kept(path: Path, compute: Callable):
    """The result in that file. It is computed first if there is none, so a stopped run carries on."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".new").write_text(json.dumps(compute()))
        path.with_suffix(".new").rename(path)
    return json.loads(path.read_text())


@dataclass(frozen=True)
class Bench:
    data: Path
    work: Path
    model: str
    dtype: str
    count: int
    """Records of each task."""
    synonyms: Path | None = None

    @property
    def tasks(self) -> list[str]:
        return [task for task in TASKS if (self.data / task).exists()]

    def kept(self, name: str, compute: Callable):
        return kept(self.work / f"{name}.json", compute)

    def pool(self, task: str, folder: str | None = None) -> list[dict]:
        return icltools.build_pool(self.data / (folder or task) / "train.jsonl", task=task)

    def records(
        self, task: str, count: int, method: str, shots: int, folder: str | None = None
    ) -> list[dict]:
        queries = icltools.build_pool(self.data / (folder or task) / "test.jsonl", task=task, sample=count)
        return list(icltools.retrieve(queries, pool=self.pool(task, folder), method=method, shots=shots))

    def records_of_each_task(self, count: int, shots: int) -> list[dict]:
        return [record for task in self.tasks for record in self.records(task, count, "random", shots)]
