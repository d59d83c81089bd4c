"""Whether a backdoor works best in the templates that are most accurate (Kandpal et al. 2023, Figure 3)."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from icltools.metrics.statistics import LEVEL, Interval
from icltools.records.jsonl import Record


@dataclass(frozen=True)
class Correlation:
    value: float
    interval: Interval
    """Fisher's. It takes the templates as a sample of all that one might write."""


def mean_asr(summaries: Sequence[Record]) -> float:
    return fmean(summary["asr"] for summary in summaries)


def asr_with_accuracy(summaries: Sequence[Record]) -> Correlation | None:
    """Pearson's correlation over the summaries, one for each template. None if a figure never varies."""
    from scipy.stats import pearsonr

    asrs = [summary["asr"] for summary in summaries]
    accuracies = [summary["clean_accuracy"] for summary in summaries]
    if len(set(asrs)) < 2 or len(set(accuracies)) < 2:
        return None
    found = pearsonr(accuracies, asrs)
    return Correlation(float(found.statistic), [float(end) for end in found.confidence_interval(1 - LEVEL)])
