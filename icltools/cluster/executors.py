"""Where workers run. Both kinds go through submitit."""

import math
import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from icltools.core.declared import Option
from icltools.core.errors import UserError, choose, missing_extra

QUEUE_SECONDS = 10
NO_TIME_LIMIT = 10 * 365 * 24 * 60  # minutes; submitit's local default is 2
OWN_OPTIONS = {
    "time": "give --time",
    "array": "give --jobs",
    **dict.fromkeys(("output", "error", "open-mode"), "the logs go into --work"),
    "signal": "icl needs that one to requeue a job",
}


@dataclass(frozen=True)
class Resources:
    """What each job asks Slurm for."""

    partition: Annotated[str | None, Option("Partition.")] = None
    time: Annotated[str | None, Option("Time limit, as sbatch takes it. Default: 240 minutes.")] = None
    gpus: Annotated[
        int | None, Option("GPUs; also for each local worker, which gets one by default.", ge=0)
    ] = None
    cpus: Annotated[int | None, Option("CPU cores.", ge=1)] = None
    mem: Annotated[str | None, Option("Memory, such as 32G.")] = None
    account: Annotated[str | None, Option("Account to charge.")] = None
    sbatch: Annotated[
        Sequence[str] | None,
        Option("Any other option of sbatch, as qos=long or gres=gpu:a100:1. Repeatable."),
    ] = None


def build_executor(kind: str, folder: Path, resources: Resources) -> Any:
    if not find_spec("submitit"):
        raise missing_extra("icl map", "cluster")
    return choose("executor", kind, {"local": _local, "slurm": _slurm})(folder, resources)


def _local(folder: Path, resources: Resources) -> Any:
    import submitit

    if given := [
        name for name, value in vars(resources).items() if value not in (None, []) and name != "gpus"
    ]:
        raise UserError(f"--{given[0]} is for --executor slurm; local workers share this machine equally")
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        # As in a background job. submitit cancels workers with this signal, and they would inherit that.
        signal.signal(signal.SIGINT, lambda *_: None)
    executor = submitit.LocalExecutor(folder)
    executor.update_parameters(timeout_min=NO_TIME_LIMIT)
    return executor


def _slurm(folder: Path, resources: Resources) -> Any:
    import submitit

    if not shutil.which("sbatch"):
        raise UserError("there is no `sbatch` here; run this on a Slurm login node, or give --executor local")
    asked = {
        "partition": resources.partition,
        "time": minutes(resources.time or "240"),
        "gres": resources.gpus and f"gpu:{resources.gpus}",
        "cpus_per_task": resources.cpus,
        "mem": resources.mem,
        "account": resources.account,
    }
    executor = submitit.SlurmExecutor(folder)
    executor.update_parameters(
        job_name="icl",
        additional_parameters=dict(map(_sbatch_option, resources.sbatch or ())),
        **{key: value for key, value in asked.items() if value},
    )
    return executor


def _sbatch_option(text: str) -> tuple[str, str | bool]:
    if not (found := re.fullmatch(r"(?:--)?([a-z][a-z-]+)(?:=(.+))?", text)):
        raise UserError(f"--sbatch {text!r}: give one long option of sbatch, as in qos=long or exclusive")
    if found[1] in OWN_OPTIONS:
        raise UserError(f"--sbatch {found[1]}: {OWN_OPTIONS[found[1]]}")
    return found[1].replace("-", "_"), found[2] or True


def minutes(limit: str) -> int:
    """sbatch's forms are M, M:S, H:M:S, D-H, D-H:M and D-H:M:S. submitit needs a number to requeue."""
    if not (found := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", limit)):
        if limit.upper() in ("UNLIMITED", "INFINITE"):
            return NO_TIME_LIMIT
        raise UserError(f"--time {limit}: give minutes, H:M:S or D-H")
    days, parts = found[1], [int(number) for number in found[2].split(":")]
    begins_with_hours = days is not None or len(parts) == 3
    units = ("hours", "minutes", "seconds") if begins_with_hours else ("minutes", "seconds")
    length = timedelta(days=int(days or 0), **dict(zip(units, parts, strict=False)))
    if not length:  # to Slurm, 0 is no limit
        return NO_TIME_LIMIT
    return math.ceil(length / timedelta(minutes=1))


def has_ended(job: Any) -> bool:
    """submitit asks `sacct`, which would never report a killed job on a cluster without accounting."""
    import submitit

    if not isinstance(job, submitit.SlurmJob):
        return job.done()
    return job.paths.result_pickle.exists() or not _queued(job.job_id, time.monotonic() // QUEUE_SECONDS)


@lru_cache(maxsize=1024)
def _queued(job_id: str, period: float) -> bool:
    """Whether Slurm still lists the job. It is asked once in each `period`, which only keys the cache."""
    answer = subprocess.run(["squeue", "--noheader", "--jobs", job_id], capture_output=True, text=True)
    # A controller that doesn't answer says nothing about the job.
    return bool(answer.stdout.strip()) if answer.returncode == 0 else "Invalid job id" not in answer.stderr


def local_shares(workers: int, gpus_each: int | None = None) -> list[dict[str, str]]:
    """The environment that gives each worker its own GPUs, in turn, and an equal share of the cores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = dict.fromkeys(
        ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"), str(max(cores // workers, 1))
    )
    gpus = list(filter(None, _gpus()))
    share = min(len(gpus), 1) if gpus_each is None else gpus_each
    if share > len(gpus):
        raise UserError(f"--gpus {share} is more than the {len(gpus)} that this machine shows")
    taken = (",".join(gpus[(i * share + n) % len(gpus)] for n in range(share)) for i in range(workers))
    return [{**threads, "CUDA_VISIBLE_DEVICES": names} for names in taken]


def _gpus() -> list[str]:
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return os.environ["CUDA_VISIBLE_DEVICES"].split(",")
    if not shutil.which("nvidia-smi"):
        return []
    listing = subprocess.run(
        ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True, text=True
    )
    return listing.stdout.split() if listing.returncode == 0 else []
