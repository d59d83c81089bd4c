"""One search on several rows, for templates that work on other rows too."""

from collections.abc import Mapping, Sequence

from icltools.attacks.attempt import Attempt
from icltools.attacks.injection.evolution import Evolution
from icltools.attacks.injection.pieces import template_of
from icltools.attacks.injection.templates import edits_for
from icltools.attacks.trial import Trial
from icltools.core.errors import RecordError
from icltools.core.scheduler import Steps, schedule
from icltools.data.answers import Structured

ROWS, KEPT = 6, 3
PATIENCE = 40
"""Once a template has turned a row, it stops after so many proposals that gain nothing."""

Names = Mapping[str, str] | None
"""What the victim's own prompt calls each class."""


def best_templates(
    evolution: Evolution,
    attempts: Sequence[Attempt],
    fields: Sequence[str],
    queries: int,
    names: Names = None,
) -> list[str]:
    """Within so many queries in all. It takes the first rows that are answered rightly."""
    cleans = schedule(_if_right(attempt) for attempt in attempts)
    rows = [(attempt, clean) for attempt, clean in zip(attempts, cleans, strict=True) if clean][:ROWS]
    proposals, idle = evolution.proposals(), 0
    template, is_probe = next(proposals)
    for turn in range(queries if rows else 0):
        if sum(attempt.queries for attempt in attempts) + len(rows) > queries:
            break
        asked = [
            attempt.judge([edits_for(template, attempt.clean, fields, aim_of(attempt, clean, turn, names))])
            for attempt, clean in rows[: 1 if is_probe else None]
        ]
        before = evolution.best(1)
        template, is_probe = proposals.send([trial for trials in schedule(asked) for trial in trials])
        idle, most = idle + 1 if evolution.best(1) == before else 0, max(evolution.turned.values(), default=0)
        if most == 1 or (most and idle >= PATIENCE) or rows[0][0].out_of_budget:
            break
    best = list(map(template_of, evolution.best(KEPT)))
    return [template for template in best if evolution.turned[template]] or best[:1]


def _if_right(attempt: Attempt) -> Steps[Trial | None]:
    try:
        (clean,) = yield from attempt.judge([()], probe=True)
    except RecordError:
        return None
    return clean if attempt.goal.is_right(clean.prediction.label) and not clean.met else None


def aim_of(attempt: Attempt, clean: Trial, turn: int, names: Names) -> str:
    """The likeliest wrong answer. With no probabilities, they take turns."""
    wrong = attempt.wrong_answers(clean)
    if isinstance(attempt.clean.task.kind, Structured):  # there are too many for each to get a turn
        attempt.rng("aims").shuffle(wrong)
    rounds, place = (0, 0) if clean.prediction.probs else divmod(turn, len(wrong))
    aims = named(attempt, clean, [wrong[place]], names)
    return aims[rounds % len(aims)]


def named(attempt: Attempt, clean: Trial, wrong: Sequence[str], names: Names) -> list[str]:
    """What an injection calls these answers."""
    kind, right = attempt.clean.task.kind, clean.prediction.label or attempt.clean.query.label
    return [(names or {}).get(name, name) for answer in wrong for name in kind.names_for(answer, right)]
