"""Takes back the edits that a success does not need, as in delta debugging (Zeller and Hildebrandt 2002)."""

import math
from collections.abc import Sequence

from icltools.attacks.attempt import Attempt
from icltools.attacks.searches import Constraint, allowed
from icltools.attacks.trial import Trial
from icltools.basics.scheduler import Steps

MOST_QUERIES = 200


def pruned(attempt: Attempt, success: Trial, constraints: Sequence[Constraint] = ()) -> Steps[Trial]:
    """Try the success without each half of its edits, then without each quarter, down to single ones."""
    size, last_query = len(success.edits), attempt.queries + MOST_QUERIES
    while size > 1 and len(success.edits) > 1:
        edits = success.edits
        size = math.ceil(min(size, len(edits)) / 2)
        for start in range(0, len(edits), size):
            if not attempt.queries_left or attempt.queries >= last_query:
                return success
            dropped = set(edits[start : start + size])
            fewer = tuple(edit for edit in success.edits if edit not in dropped)
            candidates = yield from allowed(constraints, attempt.clean, [fewer] if fewer else [])
            trials = yield from attempt.judge(candidates, probe=True, in_a_round=False)
            success = next((trial for trial in trials if trial.met), success)
    return success
