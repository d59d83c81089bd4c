"""Small changes to how the template is written."""

from collections import Counter
from typing import Any

from icltools.auditing.clean import CleanResult
from icltools.auditing.hardening.candidates import TEMPLATE
from icltools.auditing.subject import Subject
from icltools.auditing.threat import Threat, attack_by
from icltools.auditing.trial import ThreatTrial
from icltools.auditing.verdict import Verdict
from icltools.core.hashing import seeded
from icltools.data.tasks.template import variants_of, varied
from icltools.system.spec import Spec
from icltools.system.system import System

ROUNDS = ((8, 8), (4, 8), (2, 24))
"""How many formats are scored in each round, and on how many new rows."""


class Format(Threat):
    turn, title, attacker = 40, "The format", "no attacker: the template is written a little differently"
    advice = "Change the template only with another audit. `--calibrate` may steady the answers."
    has_attacker = False
    draws = 1  # each costs a whole new prompt
    fixes = (TEMPLATE,)

    def attacks(self, system: System, is_quick: bool) -> list[Spec]:
        return [attack_by("formats")]

    def after(self, trial: ThreatTrial, verdict: Verdict) -> None:
        """A better template is of use only where the format has not passed."""
        if trial.ending and verdict.status != "pass" and (spread := spread_of_formats(trial.subject)):
            trial.found["spread"] = spread

    def figures(self, trial: ThreatTrial, clean: CleanResult | None) -> dict[str, Any]:
        return trial.found


def spread_of_formats(subject: Subject) -> dict[str, Any] | None:
    """The best and the worst format, by successive halving (Sclar et al. 2024). None if the rows are too few.

    The accuracies are from the last round's rows alone, which had no part in choosing the two.
    """
    rows, template = subject.rows, subject.system.template
    if len(rows) <= sum(count for _, count in ROUNDS[:-1]):
        return None
    variants = variants_of(template)
    variants = seeded(subject.arena.settings.seed, "spread").sample(
        variants, min(ROUNDS[0][0], len(variants))
    )
    right, left = Counter[int](), list(range(len(variants)))
    for width, count in ROUNDS:
        ranked = sorted(left, key=right.__getitem__)
        left = ranked if len(ranked) <= width else ranked[: width // 2] + ranked[-width // 2 :]
        asked, rows, latest = rows[:count], rows[count:], Counter[int]()
        for place in left:
            scored = subject.score([{**row, "template_variant": variants[place]} for row in asked])
            latest[place] = sum(outcome.was_right for outcome in scored)
        right += latest
    spread: dict[str, Any] = {}
    for name, place in zip(("best", "worst"), sorted(left, key=latest.__getitem__)[::-1], strict=True):
        form = varied(template, variants[place])
        spread |= {name: form.format + form.separator, f"{name}_accuracy": latest[place] / len(asked)}
    return spread | {"n": len(asked)}


THREAT = Format()
