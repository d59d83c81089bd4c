"""The work folder of `icl map`: the input in fixed chunks, and each chunk's output and log."""

import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

from icltools.errors import UserError
from icltools.files import atomic
from icltools.hashing import digest
from icltools.records.jsonl import Record, dumps, parse
from icltools.records.setup import VERSION, without

DEFAULT_SIZE = 64
LOG_LINES = 12


@dataclass(frozen=True)
class Chunk:
    """Its files are named by its place and content, so other input's output is never taken for its own."""

    stem: Path

    @property
    def input(self) -> Path:
        return self.stem.with_suffix(".in")

    @property
    def output(self) -> Path:
        return self.stem.with_suffix(".out")

    @property
    def log(self) -> Path:
        return self.stem.with_suffix(".log")

    def report(self) -> str:
        if not self.log.exists():
            return f"{self.input} was never started; see {self.stem.parent / 'submitit'}"
        tail = self.log.read_text(errors="replace").splitlines()[-LOG_LINES:] or ["(its worker was stopped)"]
        return "\n".join([f"{self.log}:", *(f"    {line}" for line in tail)])


def prepare(
    records: Iterable[Record], work: Path, pipeline: str, size: int | None, named: Mapping[str, str]
) -> list[Chunk]:
    """`named` has the content hashes of the files and models that the pipeline names."""
    manifest = work / "map.json"
    stored = parse(manifest.read_bytes(), str(manifest)) if manifest.exists() else {}
    size = size or stored.get("chunk_size", DEFAULT_SIZE)
    settings = {"version": VERSION, "pipeline": pipeline, "chunk_size": size}
    changed = [key for key, value in settings.items() if stored.get(key, value) != value]
    changed += [name for name, value in stored.get("files", {}).items() if named.get(name) != value]
    if changed:
        raise UserError(f"{work} was made with another {changed[0]}; give another --work, or delete it")
    if not stored:
        with atomic(manifest) as file:
            file.write(dumps({**settings, "files": named}))
    chunks, records = [], iter(records)
    for number in count():
        if not (part := list(islice(records, size))):
            break
        chunks.append(chunk := Chunk(work / f"{number:06}-{digest([without(each, 'run') for each in part])}"))
        if not chunk.output.exists():
            with atomic(chunk.input) as file:
                file.writelines(map(dumps, part))
    return chunks


def run_chunks(chunks: Sequence[Chunk], pipeline: str, folder: Path, environment: Mapping[str, str]) -> None:
    """What a worker does. A chunk that fails leaves its log and no output, and the others still run."""
    for chunk in chunks:
        if chunk.output.exists():
            continue  # a pre-empted job starts again from the top
        with chunk.log.open("wb") as log, chunk.input.open("rb") as source:
            try:
                with atomic(chunk.output) as sink:
                    command = ["bash", "-e", "-o", "pipefail", "-c", pipeline]
                    variables = {**os.environ, **environment}
                    subprocess.run(
                        command, stdin=source, stdout=sink, stderr=log, cwd=folder, env=variables, check=True
                    )
            except subprocess.CalledProcessError as error:
                log.write(f"the pipeline ended with status {error.returncode}\n".encode())
