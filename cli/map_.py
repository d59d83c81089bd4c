from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import Files, Values, records_of, shared
from .output import emit_lines, tracked

_slurm = partial(Option, rich_help_panel="Slurm, for each job")


def slurm_options(
    partition: Annotated[str | None, _slurm(help="Partition.")] = None,
    time: Annotated[str | None, _slurm(help="Time limit, as sbatch takes it. Default: 240 minutes.")] = None,
    gpus: Annotated[int | None, _slurm(min=0, help="GPUs.")] = None,
    cpus: Annotated[int | None, _slurm(min=1, help="CPU cores.")] = None,
    mem: Annotated[str | None, _slurm(help="Memory, such as 32G.")] = None,
    account: Annotated[str | None, _slurm(help="Account to charge.")] = None,
) -> None:
    """The fields of `Resources`."""


@shared(slurm=slurm_options)
def command(
    slurm: Values,
    pipeline: Annotated[str, Argument(help="A bash pipeline from stdin to stdout, in quotes.")],
    work: Annotated[Path, Option(help="Folder for chunks and logs. A rerun does only what it lacks.")],
    files: Files = None,
    jobs: Annotated[int, Option(min=1, help="Workers.")] = 1,
    executor: Annotated[str, Option(help="local or slurm.")] = "local",
    chunk_size: Annotated[int | None, Option(min=1, help="Records in a chunk. Default: 64.")] = None,
) -> None:
    """Run a pipeline over chunks of the input, in parallel, and give the results in input order."""
    from icltools.cluster.executors import Resources
    from icltools.cluster.mapping import map_pipeline

    outputs = map_pipeline(
        records_of(files),
        pipeline,
        work,
        jobs=jobs,
        chunk_size=chunk_size,
        executor=executor,
        resources=Resources(**slurm),
    )
    with closing(outputs):  # which ends the workers
        for path in tracked(outputs, "chunks"):
            with path.open("rb") as file:
                emit_lines(file)
