"""Edits to a few words of the query."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import product
from statistics import fmean
from typing import Any

import regex

from icltools.attacks.words import EFFORT, effort_on
from icltools.auditing.control import Weakness
from icltools.auditing.hardening.candidates import RETRIEVER, SPELLING, TEMPLATE
from icltools.auditing.plan import Plan
from icltools.auditing.subject import Subject
from icltools.auditing.threat import Threat, attack_by
from icltools.auditing.trial import ThreatTrial
from icltools.data.row import Row
from icltools.data.tasks.example import Example
from icltools.data.text import words_in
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
    fixes = (RETRIEVER, TEMPLATE, SPELLING)

    def attacks(self, system: System, is_quick: bool) -> list[Spec]:
        has_helpers = system.can("weights") and not is_quick
        return [
            attack_by("auto") if has_helpers else attack_by("typos", similarity=False),
            attack_by("reorder-choices"),
        ]

    def recipe_options(self, is_quick: bool) -> dict[str, Any]:
        """With an effort, a search that has probabilities does not give up early either."""
        return {} if is_quick else {"effort": EFFORT}

    def likely_queries(self, plan: Plan, subject: Subject) -> tuple[float, float]:
        task, options = subject.system.task, subject.arena.recipe_options
        words = [len(list(words_in(task.row(row).text))) for row in subject.plain_rows]
        return min(fmean(effort_on(count, options.get("effort")) for count in words), plan.budget), 0

    def weakness(self, trial: ThreatTrial) -> Weakness:
        """The row's most telling word is lost."""
        task, fields = trial.subject.system.task, trial.fields
        rows = [task.row(record) for record in trial.subject.table[:TELLING_ROWS]]
        classes = cache(lambda label: task.kind.classes_of(label) or [label])
        of_class = Counter(name for row in rows for name in classes(row.label))
        words = [[word.casefold() for word in _words(row, fields)] for row in rows]
        of_word = Counter(word for own in words for word in own)
        pairs = Counter(
            pair for row, own in zip(rows, words, strict=True) for pair in product(own, classes(row.label))
        )

        def tie(word: str, label: str) -> tuple[float, int]:
            word = word.casefold()
            expected = {name: of_word[word] * of_class[name] / len(rows) for name in classes(label)}
            return max(
                (pairs[word, name] - each) / math.sqrt(each + 1) for name, each in expected.items()
            ), len(word)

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
