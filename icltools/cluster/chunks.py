"""The work folder of `icl map`: the input in fixed chunks, and each chunk's output and log."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

from icltools.core.containers import without
from icltools.core.errors import UserError
from icltools.core.files import atomic
from icltools.core.hashing import digest, digest_file, dumps
from icltools.core.jsonl import Record, parse, until_a_stop
from icltools.core.plugins import code_of
from icltools.core.secrets import spells_out_a_key
from icltools.data.records import METHODS_VERSION, VERSION, is_of_today
from icltools.models.naming import content_name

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


def without_input(work: Path) -> Chunk:
    (chunk := Chunk(work / "once")).input.touch()
    return chunk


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


_WORD = r"""((?:"[^"]*"|'[^']*'|\\.|[^\s"'|;&()<>\\])+)"""
FILE_OPTION = re.compile(rf"--(?:pool|model|embedder|synonyms|corpus|task|for|recipe|method)[ =]+{_WORD}")
SCRIPT = re.compile(r"[\w./~-]+\.(?:sh|py|jq|awk)\b(?!:)")
VARIABLE = re.compile(r"\$\{?[#!]?([A-Za-z_]\w*)")
PER_RUN = re.compile(
    r"SLURM_\w+|CUDA_VISIBLE_DEVICES|OMP_NUM_THREADS|HOSTNAME|TMPDIR|ICL_API_KEY|ICL_ENDPOINT|PATH|_"
)
"""Variables that say where a chunk runs, and may differ from one attempt to the next."""


def named_files(pipeline: str) -> dict[str, str]:
    """The content hashes of the files, models, plug-ins and scripts that it names."""
    words = [os.path.expandvars(shlex.split(word)[0]) for word in FILE_OPTION.findall(pipeline)]
    paths = [re.sub(r"(?<=\.py):\w+$", "", word) for word in words] + SCRIPT.findall(pipeline)
    read = [os.path.expanduser(path) for path in paths]  # noqa: PTH111
    named = {name: digest_file(Path(name)) if Path(name).is_file() else content_name(name) for name in read}
    named |= {f"code of {word}": code for word in words if (code := code_of(word))}
    return {**named, "ICL_MODEL": content_name(os.environ.get("ICL_MODEL") or "unset")}


def named_variables(pipeline: str) -> dict[str, str]:
    """Hashes of the values of the variables that it or its scripts name, since a value may be a secret."""
    scripts = [
        Path(name).read_text(errors="replace") for name in SCRIPT.findall(pipeline) if Path(name).is_file()
    ]
    names = VARIABLE.findall("\n".join([pipeline, *scripts]))
    return {
        name: digest(os.environ[name]) for name in names if name in os.environ and not PER_RUN.fullmatch(name)
    }
