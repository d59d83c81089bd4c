"""A vote among disjoint groups of demos. An edited demo can change one vote, which gives a certificate."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from icltools.declared import Option
from icltools.defenses import Defense
from icltools.errors import RecordError
from icltools.options import Options
from icltools.tasks.example import Example, Prediction, Victim


class VoteOptions(Options):
    groups: Annotated[int, Option("How many groups.", ge=1)]


def defense(options: VoteOptions) -> Defense:
    """Demo i goes to group i mod --groups; the groups predict alone, and the plurality wins."""
    groups = options.groups

    def defend(victim: Victim) -> Victim:
        def defended(examples: Sequence[Example]) -> list[Prediction]:
            for example in examples:
                example.task.require_classes("a vote")
            if any(len(example.demos) < groups for example in examples):
                raise RecordError(f"a vote in {groups} groups needs {groups} demos or more; raise --shots")
            parts = [replace(each, demos=each.demos[g::groups]) for each in examples for g in range(groups)]
            ballots = victim(parts)
            return [
                tally(each.task.classes, ballots[i * groups : (i + 1) * groups])
                for i, each in enumerate(examples)
            ]

        return defended

    return defend


def tally(classes: Sequence[str], ballots: Sequence[Prediction]) -> Prediction:
    """A group that another defence has refused abstains."""
    tokens, requests = sum(each.tokens for each in ballots), sum(each.requests for each in ballots)
    if not (cast := [ballot for ballot in ballots if ballot.label is not None]):
        return Prediction(None, tokens=tokens, requests=requests)
    votes = [sum(ballot.label == name for ballot in cast) for name in classes]
    probs = {
        name: sum(ballot.probs.get(name, ballot.label == name) for ballot in cast) / len(cast)
        for name in classes
    }
    return Prediction(classes[votes.index(max(votes))], probs, certified(votes), tokens, requests)


def certified(votes: Sequence[int]) -> int:
    """How many votes can change without changing the winner. Ties go to the earlier class."""
    winner = votes.index(max(votes))
    return min((votes[winner] - count - (c < winner)) // 2 for c, count in enumerate(votes) if c != winner)
