"""Rules: the parts of a method that have been corrected since the first release.

A stage that depends on one names its version in `setup`, as in `"words_rule": 2`. A stage without that key
followed version 1. So results from before and after a correction are never averaged or resumed together.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rule:
    version: int
    follows: tuple[str, ...]
    """The settings that decide whether it applies."""


RULES = {
    "chat_rule": Rule(2, ("chat",)),
    "labels_rule": Rule(2, ("task", "template")),
    "stop_rule": Rule(2, ("task",)),
    "logits_rule": Rule(2, ("model", "dtype")),
    "match_rule": Rule(2, ("task", "pool", "variants")),
    "idf_rule": Rule(2, ("task", "pool", "variants", "method")),
    "words_rule": Rule(2, ("recipe",)),
    "synonyms_rule": Rule(2, ("recipe", "narrow")),
    "similarity_rule": Rule(2, ("recipe", "narrow")),
    "bridge_rule": Rule(2, ("recipe",)),
    "reply_rule": Rule(2, ("task", "answers")),
    "thought_rule": Rule(2, ("model", "chat")),
    "mending_rule": Rule(2, ("defense",)),
    "choices_rule": Rule(2, ("recipe",)),
    "forgery_rule": Rule(2, ("recipe", "task", "template")),
    "classes_rule": Rule(2, ("task",)),
}
SCORING_RULES = (
    "chat_rule",
    "labels_rule",
    "stop_rule",
    "logits_rule",
    "reply_rule",
    "thought_rule",
    "mending_rule",
)
NAMED_SINCE = (
    "embedder_revision",
    "similarity_model",
    "masked_model",
    "base_model",
    "default_prompt",
    "code",
)
"""Settings that the first release did not always record."""


def rules(**applies: object) -> dict[str, int]:
    """The settings for those of the named rules that apply."""
    return {name: RULES[name].version for name, holds in applies.items() if holds}
