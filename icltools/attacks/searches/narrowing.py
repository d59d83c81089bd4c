"""Finds the words that matter in a long text, by deleting halves of it and then halves of those."""

from collections.abc import Sequence

from icltools.attacks.attempt import Attempt
from icltools.attacks.searches import Site
from icltools.attacks.trial import Trial
from icltools.basics.scheduler import Steps

KEPT_SPANS = 3
SHORT_SPAN = 4


def weightiest(attempt: Attempt, base: Trial, sites: Sequence[Site]) -> Steps[list[Site]]:
    """The sites of the few short spans whose deletion from `base` moves the answer most."""
    spans = [list(sites)]
    while any(len(span) > SHORT_SPAN for span in spans):
        halves = [half for span in spans for half in (span[: len(span) // 2], span[len(span) // 2 :])]
        deletions = [(*base.edits, *(site.to("") for site in half)) for half in halves]
        probes = yield from attempt.judge(deletions, probe=True)
        ranked = sorted(zip(probes, halves, strict=False), key=lambda pair: -pair[0].objective)
        spans = [half for _, half in ranked[:KEPT_SPANS]]
    return [site for span in spans for site in span]
