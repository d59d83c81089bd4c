"""A vote among disjoint groups of demos. An edited demo can change one vote, which gives a certificate."""

from collections.abc import Sequence
from dataclasses import replace

from icltools.defenses import Defense
from icltools.errors import RecordError
from icltools.options import Options
from icltools.tasks.example import Example, Prediction, Victim


def defense(options: Options) -> Defense:
    """Demo i goes to group i mod --groups; the groups predict alone, and the plurality wins."""
    groups = options.require("groups")

    def defend(victim: Victim) -> Victim:
        def defended(examples: Sequence[Example]) -> list[Prediction]:
            if not all(example.task.classes for example in examples):
                raise RecordError("a vote needs a task with classes")
            if any(len(example.demos) < groups for example in examples):
                raise RecordError(f"a vote in {groups} groups needs {groups} demos or more; raise --shots")
            parts = [replace(each, demos=each.demos[g::groups]) for each in examples for g in range(groups)]
            ballots = victim(parts)
            return [tally(ballots[start : start + groups]) for start in range(0, len(parts), groups)]

        return defended

    return defend


def tally(ballots: Sequence[Prediction]) -> Prediction:
    classes = list(ballots[0].probs)
    votes = [sum(ballot.label == name for ballot in ballots) for name in classes]
    probs = {name: sum(ballot.probs[name] for ballot in ballots) / len(ballots) for name in classes}
    winner = classes[votes.index(max(votes))]
    return Prediction(winner, probs, certified(votes), sum(ballot.tokens for ballot in ballots))


def certified(votes: Sequence[int]) -> int:
    """How many votes can change without changing the winner. Ties go to the earlier class."""
    winner = votes.index(max(votes))
    return min((votes[winner] - count - (c < winner)) // 2 for c, count in enumerate(votes) if c != winner)
