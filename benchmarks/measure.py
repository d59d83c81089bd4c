"""Timing one side in a process of its own, so that it shares no loaded model or cache with another."""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import torch

from icltools.models.local.loading import DTYPES, Checkpoint, load_weights, resolve_device


@dataclass(frozen=True)
class Measured:
    seconds: float
    queries: int
    answers: list
    tokens: int

    @property
    def rate(self):
        return self.queries / self.seconds


def apart(function, *arguments, **options):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments, **options).result()


def timed(side):
    work = side()
    start = time.perf_counter()
    done = work()
    seconds = time.perf_counter() - start
    return Measured(seconds, done.queries - done.forbidden(), done.answers, done.tokens)


def peak_mb():
    processes = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    return max(resource.getrusage(who).ru_maxrss for who in processes) / 1024


def peak_tokens_per_second(model, dtype):
    """The rate if the model's own weight matrices were all the work, at 1,024 rows."""
    loaded = load_weights(Checkpoint(model, dtype=dtype, device=resolve_device(None)))
    weights = [w for name, w in loaded.base_model.named_parameters() if w.ndim == 2 and "embed" not in name]
    rows = {w.shape[1]: torch.randn(1024, w.shape[1], dtype=DTYPES[dtype], device=w.device) for w in weights}
    best = float("inf")
    with torch.inference_mode():
        for _ in range(3):
            start = time.perf_counter()
            for weight in weights:
                last = torch.nn.functional.linear(rows[weight.shape[1]], weight)
            last.sum().item()  # waits for a GPU
            best = min(best, time.perf_counter() - start)
    return 1024 / best, 2 * sum(w.numel() for w in weights) * 1024 / best / 1e9
