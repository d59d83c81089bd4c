"""Timing one side in a process of its own, so that its peak memory is its own too."""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import torch

from icltools.backends.local.loading import DTYPES, Checkpoint, load_weights, resolve_device


@dataclass(frozen=True)
class Measured:
    load_seconds: float
    seconds: float
    queries: int
    answers: list
    tokens: int
    nodes: int
    peak_mb: float

    @property
    def rate(self):
        return self.queries / self.seconds


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def timed(side):
    start = time.perf_counter()
    work = side()
    loaded = time.perf_counter()
    done = work()
    seconds, peak = time.perf_counter() - loaded, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return Measured(
        loaded - start, seconds, done.queries, done.answers, done.tokens, distinct_nodes(done.requests), peak
    )


def distinct_nodes(requests):
    nodes = {}
    for request in requests:
        for continuation in request.continuations:
            node = None
            for token in request.context + continuation[:-1]:
                node = nodes.setdefault((node, token), len(nodes))
    return len(nodes)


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
