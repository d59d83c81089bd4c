from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from icltools.cluster.executors import Resources
from icltools.cluster.mapping import map_pipeline
from icltools.core.declared import declared
from icltools.core.errors import UserError

from .flags import Files, flags_of
from .output import emit_lines, records_of
from .progress import tracked

SLURM = {
    name: replace(declaration, panel="Slurm, for each job")
    for name, declaration in declared(Resources).items()
}


@flags_of(SLURM)
def command(
    pipeline: Annotated[str, Argument(help="A bash pipeline from stdin to stdout, in quotes.")],
    work: Annotated[Path, Option(help="Folder for chunks and logs. A rerun does only what it lacks.")],
    files: Files = None,
    jobs: Annotated[int, Option(min=1, help="Workers.")] = 1,
    executor: Annotated[str, Option(help="local or slurm.")] = "local",
    chunk_size: Annotated[int | None, Option(min=1, help="Records in a chunk. Default: 64.")] = None,
    once: Annotated[
        bool, Option("--once", help="Read no input, and run it as one job, as for a training.")
    ] = False,
    **slurm: Any,
) -> None:
    if once and files:
        raise UserError("--once reads no input; name the files inside the pipeline")
    resources = Resources(**{name: SLURM[name].check(value) for name, value in slurm.items()})
    outputs = map_pipeline(
        None if once else records_of(files),
        pipeline,
        work,
        jobs=jobs,
        chunk_size=chunk_size,
        executor=executor,
        resources=resources,
    )
    with closing(outputs):  # which ends the workers
        for path in tracked(outputs, "chunks"):
            with path.open("rb") as file:
                emit_lines(file)
