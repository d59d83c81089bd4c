"""A vote among disjoint groups of demos. An edited demo can change one vote, which gives a certificate."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from statistics import fmean
from typing import Annotated

from icltools.core.containers import grouped
from icltools.core.declared import Option
from icltools.core.errors import RecordError, log
from icltools.core.options import Options
from icltools.core.traits import declares
from icltools.data.row import SHARD
from icltools.data.tasks.example import Example, Prediction, Victim
from icltools.system.defenses import Defense


class VoteOptions(Options):
    groups: Annotated[int, Option("How many groups.", ge=1)]


@declares(threat=["demos", "pool"], needs=["prompt", "right answers"], acts_on="vote")
def defense(options: VoteOptions) -> Defense:
    """Demo i goes to group i mod --groups; the groups predict alone, and the plurality wins."""
    groups = options.groups
    warn = cache(lambda: log.warning("free text gets no certificate: that needs a fixed list of answers"))

    def parts(example: Example) -> list[Example]:
        if len(example.demos) < groups:
            raise RecordError(f"a vote in {groups} groups needs {groups} demos or more; raise --shots")
        if not example.candidates and example.task.kind.metric == "accuracy":
            warn()
        return [replace(example, demos=example.demos[g::groups]) for g in range(groups)]

    return polled(parts, tally)


def among_shards(victim: Victim) -> Victim:
    """The demos of each part of the pool predict alone, and the plurality wins."""

    def parts(example: Example) -> list[Example]:
        by_shard = grouped(example.demos, lambda demo: demo.extra.get(SHARD))
        if None in by_shard or not by_shard:
            raise RecordError(f"each demo needs its `{SHARD}`; run `icl retrieve --shards` again")
        return [replace(example, demos=tuple(demos)) for demos in by_shard.values()]

    return polled(parts, tally)(victim)


def polled(
    voters: Callable[[Example], list[Example]], decide: Callable[[Example, Sequence[Prediction]], Prediction]
) -> Defense:
    def defend(victim: Victim) -> Victim:
        def defended(examples: Sequence[Example]) -> list[Prediction]:
            asked = list(map(voters, examples))
            ballots = iter(victim([voter for group in asked for voter in group]) if any(asked) else ())
            return [
                decide(example, [next(ballots) for _ in own])
                for example, own in zip(examples, asked, strict=True)
            ]

        return defended

    return defend


def tally(example: Example, ballots: Sequence[Prediction]) -> Prediction:
    """A voter that another defence has refused abstains."""
    spent = Prediction(
        None,
        tokens=sum(ballot.tokens for ballot in ballots),
        requests=sum(ballot.requests for ballot in ballots),
        mended=ballots[0].mended,
    )
    if not (cast := [ballot for ballot in ballots if ballot.label is not None]):
        return replace(
            spent, unreadable=next((ballot.unreadable for ballot in ballots if ballot.unreadable), None)
        )
    answers = list(example.candidates) or [ballot.label or "" for ballot in cast]
    unlisted = sorted({ballot.label or "" for ballot in cast if ballot.is_unlisted})
    answers += unlisted
    votes = [votes_for(name, example, cast) for name in answers]
    winner = answers[votes.index(max(votes))]
    if not example.candidates:
        watched = [ballot.watched for ballot in cast if ballot.watched is not None]
        return replace(spent, label=winner, watched=fmean(watched) if watched else None)
    probs = {
        name: sum(ballot.probs.get(name, 1 if ballot.label == name else 0) for ballot in cast) / len(cast)
        for name in answers
    }
    return replace(
        spent, label=winner, probs=probs, certified=certified(votes), is_unlisted=winner in unlisted
    )


def votes_for(answer: str, example: Example, ballots: Sequence[Prediction]) -> int:
    return len([ballot for ballot in ballots if example.task.kind.equal(ballot.label, answer)])


def certified(votes: Sequence[int]) -> int:
    """How many votes can change without changing the winner. Ties go to the earlier class."""
    winner = votes.index(max(votes))
    over_earlier = [votes[winner] - count - 1 for count in votes[:winner]]
    over_later = [votes[winner] - count for count in votes[winner + 1 :]]
    return min(over_earlier + over_later) // 2
