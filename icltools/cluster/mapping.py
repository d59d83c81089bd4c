"""`map`: a pipeline over fixed chunks of its input, with the results in input order."""

import os
import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from icltools.cluster.chunks import Chunk, cut, open_folder, run_chunks, without_input
from icltools.cluster.executors import Resources, build_executor, has_ended, local_shares
from icltools.core.errors import UserError, first_line
from icltools.core.files import sole_writer
from icltools.core.jsonl import Record

POLL_SECONDS = 0.2
OF_THE_SITE = ("SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT", "SBATCH_")
"""Variables that start so say where Slurm is, or are the user's defaults, such as an account."""

Machines = Callable[[int], list[dict[str, str]]]
"""From a number of workers to each one's environment."""


def map_pipeline(
    records: Iterable[Record] | None,
    pipeline: str,
    work: Path,
    *,
    jobs: int,
    chunk_size: int | None,
    executor: str,
    resources: Resources,
) -> Generator[Path, None, None]:
    """Each chunk's output file in order, as soon as it is there. With no records, it runs once."""
    work = work.resolve()
    submitter = build_executor(executor, work / "submitit", resources)
    work.mkdir(parents=True, exist_ok=True)
    machines: Machines = (
        partial(local_shares, gpus_each=resources.gpus) if executor == "local" else lambda n: [{}] * n
    )
    with sole_writer(work / "map"):
        size, is_older = open_folder(work, pipeline, chunk_size)
        chunks = [without_input(work)] if records is None else cut(records, work, size)
        if is_older and not all(chunk.output.exists() for chunk in chunks):
            raise UserError(
                f"{work} is from a release with other methods; finish it with that, or give another --work"
            )
        yield from _run(submitter, chunks, pipeline, jobs, machines)


def _run(
    submitter: Any, chunks: Sequence[Chunk], pipeline: str, jobs: int, machines: Machines
) -> Iterator[Path]:
    missing = [chunk for chunk in chunks if not chunk.output.exists()]
    shares = [missing[i::jobs] for i in range(min(jobs, len(missing)))]
    workers = _submit(submitter, shares, pipeline, machines(len(shares))) if shares else []
    worker_of = {chunk: worker for share, worker in zip(shares, workers, strict=True) for chunk in share}
    try:
        failed = []
        for chunk in chunks:
            while not chunk.output.exists() and not has_ended(worker_of[chunk]):
                time.sleep(POLL_SECONDS)
            # Listing the folder makes a network file system forget that the file was missing.
            if not chunk.output.exists() and chunk.output not in chunk.stem.parent.iterdir():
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


class Worker:
    """Runs chunks in a job. submitit requeues a job that times out only if it has a `checkpoint`."""

    def __call__(self, *arguments: Any) -> None:
        run_chunks(*arguments)

    def checkpoint(self, *arguments: Any) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, *arguments)


def _submit(
    executor: Any, shares: Sequence[Sequence[Chunk]], pipeline: str, machines: Sequence[dict[str, str]]
) -> list[Any]:
    from submitit.core.utils import FailedJobError
    from submitit.helpers import clean_env

    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}  # finds this very icl
    site = {name: value for name, value in os.environ.items() if name.startswith(OF_THE_SITE)}
    try:
        # Inside a Slurm job, that job's variables would else be taken for the new jobs' own.
        with clean_env(), executor.batch():
            os.environ.update(site)
            return [
                executor.submit(Worker(), share, pipeline, Path.cwd(), path | machine)
                for share, machine in zip(shares, machines, strict=True)
            ]
    except FailedJobError as error:
        raise UserError(f"the jobs were refused: {first_line(error)}") from error
