"""`map`: a pipeline over fixed chunks of its input, with the results in input order."""

import os
import re
import shlex
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from icltools.cluster.chunks import Chunk, prepare, run_chunks
from icltools.cluster.executors import Resources, build_executor, has_ended, local_shares
from icltools.errors import UserError, first_line
from icltools.files import sole_writer
from icltools.hashing import digest_file
from icltools.models.settings import content_name
from icltools.records.jsonl import Record

POLL_SECONDS = 0.2


def map_pipeline(
    records: Iterable[Record],
    pipeline: str,
    work: Path,
    *,
    jobs: int,
    chunk_size: int | None,
    executor: str,
    resources: Resources,
) -> Iterator[Path]:
    """Each chunk's output file in order, as soon as it is there."""
    work = work.resolve()
    submitter = build_executor(executor, work / "submitit", resources)
    work.mkdir(parents=True, exist_ok=True)
    with sole_writer(work / "map"):
        chunks = prepare(records, work, pipeline, chunk_size, _named_files(pipeline))
        missing = [chunk for chunk in chunks if not chunk.output.exists()]
        shares = [missing[i::jobs] for i in range(min(jobs, len(missing)))]
        workers = _submit(submitter, shares, pipeline, local=executor == "local") if shares else []
        worker_of = {chunk: worker for share, worker in zip(shares, workers, strict=True) for chunk in share}
        try:
            failed = []
            for chunk in chunks:
                while not chunk.output.exists() and not has_ended(worker_of[chunk]):
                    time.sleep(POLL_SECONDS)
                # Listing the folder makes a network file system forget that the file was missing.
                if not chunk.output.exists() and chunk.output not in work.iterdir():
                    failed.append(chunk)
                elif not failed:
                    yield chunk.output
        except BaseException:
            for worker in workers:
                worker.cancel(check=False)
            raise
    if failed:
        reports = "\n".join(chunk.report() for chunk in failed[:3])
        raise UserError(
            f"{len(failed)} of {len(chunks)} chunks failed; the same command redoes only those\n{reports}"
        )


def _submit(executor: Any, shares: Sequence[Sequence[Chunk]], pipeline: str, *, local: bool) -> list[Any]:
    from submitit.core.utils import FailedJobError

    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}  # finds this very icl
    machines = local_shares(len(shares)) if local else [{}] * len(shares)
    try:
        with executor.batch():
            return [
                executor.submit(run_chunks, share, pipeline, Path.cwd(), path | machine)
                for share, machine in zip(shares, machines, strict=True)
            ]
    except FailedJobError as error:
        raise UserError(f"the jobs were refused: {first_line(error)}") from error


def _named_files(pipeline: str) -> dict[str, str]:
    """A rerun must not mix chunks from before and after a pool or a model was replaced."""
    options = "pool|model|embedder|synonyms|corpus|task|for|recipe|method"
    words = re.findall(rf"""--(?:{options})[ =]+((?:"[^"]*"|'[^']*'|\\.|[^\s"'|;&()<>\\])+)""", pipeline)
    paths = (os.path.expandvars(shlex.split(word)[0]) for word in words)
    read = [os.path.expanduser(re.sub(r"(?<=\.py):\w+$", "", path)) for path in paths]  # noqa: PTH111
    named = {name: digest_file(Path(name)) if Path(name).is_file() else content_name(name) for name in read}
    return {**named, "ICL_MODEL": content_name(os.environ.get("ICL_MODEL") or "unset")}
