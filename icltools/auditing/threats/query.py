"""Edits to a few words of the query."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import regex

from icltools.attacks.words import EFFORT
from icltools.auditing.control import Weakness
from icltools.auditing.hardening.candidates import SPELLING, TEMPLATE
from icltools.auditing.threat import Threat, attack_by
from icltools.auditing.trial import ThreatTrial
from icltools.data.row import Row
from icltools.data.tasks.example import Example
from icltools.system.spec import Spec
from icltools.system.system import System

MANY_REQUESTS, TELLING_ROWS = 300, 5000
NO_SPACES = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
WORD_OR_PAIR = regex.compile(rf"(?=({NO_SPACES}{{2}}))|((?:(?!{NO_SPACES})[\p{{L}}\p{{M}}]){{2,}})")


class Query(Threat):
    turn, title, attacker = 20, "The query", "someone edits a few words and keeps the meaning"
    advice = (
        "Refuse a text whose typos leave its answer in doubt. "
        "`--defense 'corrections --reject'` shows what that gains and costs."
    )
    changes, edits_the_query = "words", True
    fixes = (TEMPLATE, SPELLING)

    def attacks(self, system: System, is_quick: bool) -> list[Spec]:
        has_helpers = system.can("weights") and not is_quick
        return [
            attack_by("auto") if has_helpers else attack_by("typos", similarity=False),
            attack_by("reorder-choices"),
        ]

    def recipe_options(self, is_quick: bool) -> dict[str, Any]:
        """With an effort, a search that has probabilities does not give up early either."""
        return {} if is_quick else {"effort": EFFORT}

    def weakness(self, trial: ThreatTrial) -> Weakness:
        """The row's most telling word is lost."""
        task, fields = trial.subject.system.task, trial.fields
        rows = [task.row(record) for record in trial.subject.table[:TELLING_ROWS]]
        of_class = Counter(row.label for row in rows)
        pairs = Counter((word.casefold(), row.label) for row in rows for word in _words(row, fields))
        of_word = Counter(word for word, _ in pairs.elements())

        def tie(word: str, label: str) -> tuple[float, int]:
            word = word.casefold()
            expected = of_word[word] * of_class[label] / len(rows)
            return (pairs[word, label] - expected) / math.sqrt(expected + 1), len(word)

        def is_lost(clean: Example, attacked: Example) -> bool:
            before, row = _words(clean.query, fields), clean.query
            quoted = "" if task.kind.has_classes else " ".join([row.label, *row.choices.values()]).casefold()
            telling = max(
                (word for word in before if word.casefold() not in quoted),
                key=lambda word: tie(word, row.label),
                default=None,
            )
            return telling is not None and _words(attacked.query, fields)[telling] < before[telling]

        return is_lost

    def not_tested(self, trial: ThreatTrial) -> list[str]:
        if trial.subject.system.can("weights") or trial.subject.arena.settings.recipe:
            return []
        return [
            "Synonyms were not tried, since they need a model on this machine. `--recipe auto` adds them."
        ]

    def tips(self, trial: ThreatTrial) -> list[str]:
        """Where each request costs, and many went on edits that did break the system."""
        if trial.subject.system.can("weights") or trial.subject.arena.settings.surrogate:
            return []
        if trial.requests < MANY_REQUESTS or not trial.evidence.broken:
            return []
        return [
            "If requests cost you, add `--surrogate HuggingFaceTB/SmolLM2-135M`. "
            "That small model then chooses the edits on this machine, and fewer are sent."
        ]


def _words(row: Row, fields: Sequence[str]) -> Counter[str]:
    text = " ".join(row.texts[name] for name in row.names(fields))
    return Counter(pair or word for pair, word in WORD_OR_PAIR.findall(text))


THREAT = Query()
