"""The work folder of `icl map`: the input in fixed chunks, and each chunk's output and log."""

import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

from icltools.basics.errors import UserError
from icltools.basics.files import atomic
from icltools.basics.hashing import digest, dumps
from icltools.basics.secrets import spells_out_a_key
from icltools.records.jsonl import Record, parse
from icltools.records.setup import METHODS_VERSION, VERSION, is_of_today, without
from icltools.records.stop import until_a_stop
from icltools.running.cluster.inputs import named_files, named_variables

DEFAULT_SIZE = 64
LOG_LINES = 12
TIED = '{ read -r _ <&"$1"; kill -TERM 0; } >/dev/null 2>&1 & exec bash -e -o pipefail -c "$2"'
"""Runs a pipeline, and ends all of its processes when a pipe from the worker closes, however that dies."""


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


def open_folder(work: Path, pipeline: str, size: int | None) -> tuple[int, bool]:
    """The chunks' size, and whether a release with other methods began the work."""
    if spells_out_a_key(pipeline):
        raise UserError(
            f"the pipeline holds a key, and would be stored in {work}; write it as '${{VARIABLE}}'"
        )
    manifest = work / "map.json"
    stored = parse(manifest.read_bytes(), str(manifest)) if manifest.exists() else {}
    size = size or stored.get("chunk_size", DEFAULT_SIZE)
    settings = {"version": VERSION, "pipeline": pipeline, "chunk_size": size}
    files, variables = named_files(pipeline), named_variables(pipeline)
    if not stored:
        with atomic(manifest) as file:
            file.write(dumps({**settings, "files": files, "variables": variables, **METHODS_VERSION}))
        return size, False
    then = stored.get("variables", {})
    changed = [key for key, value in settings.items() if stored.get(key) != value]
    changed += [name for name, value in stored.get("files", {}).items() if files.get(name) != value]
    changed += [f"value of ${name}" for name in then | variables if then.get(name) != variables.get(name)]
    if changed:
        raise UserError(f"{work} was made with another {changed[0]}; give another --work, or delete it")
    return size, not is_of_today(stored)


def cut(records: Iterable[Record], work: Path, size: int) -> list[Chunk]:
    chunks, records = [], until_a_stop(records)
    for number in count():
        if not (part := list(islice(records, size))):
            break
        chunks.append(
            chunk := Chunk(work / f"{number:06}-{digest([without(record, 'run') for record in part])}")
        )
        if not chunk.output.exists():
            with atomic(chunk.input) as file:
                file.writelines(map(dumps, part))
    return chunks


def run_chunks(chunks: Sequence[Chunk], pipeline: str, folder: Path, environment: Mapping[str, str]) -> None:
    """What a worker does. A chunk that fails leaves its log and no output, and the others still run."""
    for chunk in chunks:
        if chunk.output.exists():
            continue  # a pre-empted job starts again from the top
        watched, held = os.pipe()
        with chunk.log.open("wb") as log, chunk.input.open("rb") as source:
            try:
                with atomic(chunk.output) as sink:
                    subprocess.run(
                        ["bash", "-c", TIED, "bash", str(watched), pipeline],
                        stdin=source,
                        stdout=sink,
                        stderr=log,
                        cwd=folder,
                        env={**os.environ, **environment},
                        pass_fds=[watched],
                        start_new_session=True,
                        check=True,
                    )
            except subprocess.CalledProcessError as error:
                log.write(f"the pipeline ended with status {error.returncode}\n".encode())
            finally:
                os.close(watched)
                os.close(held)
