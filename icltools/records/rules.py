"""Rules: the parts of a method that have been corrected since the first release.

A stage that depends on one names its version in `setup`, as in `"words_rule": 2`. A stage without that key
followed version 1. So results from before and after a correction are never averaged or resumed together.
"""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Rule:
    version: int
    follows: tuple[str, ...]
    """The settings that decide whether it applies."""
    owner: Literal["model", "system", "part"] = "part"
    """What it corrects: how a model is asked, how a system is put together, or one part."""


RULES = {
    "chat_rule": Rule(2, ("chat",), "model"),
    "logits_rule": Rule(2, ("model", "dtype"), "model"),
    "thought_rule": Rule(2, ("model", "chat"), "model"),
    "labels_rule": Rule(2, ("task", "template"), "system"),
    "stop_rule": Rule(2, ("task",), "system"),
    "reply_rule": Rule(2, ("task", "answers"), "system"),
    "mending_rule": Rule(2, ("defense",), "system"),
    "order_rule": Rule(2, ("defense", "retrieval"), "system"),
    "match_rule": Rule(2, ("task", "pool", "variants")),
    "idf_rule": Rule(2, ("task", "pool", "variants", "method")),
    "draw_rule": Rule(2, ("method", "per_query")),
    "words_rule": Rule(2, ("recipe",)),
    "synonyms_rule": Rule(2, ("recipe", "narrow")),
    "similarity_rule": Rule(2, ("recipe", "narrow")),
    "bridge_rule": Rule(2, ("recipe",)),
    "choices_rule": Rule(2, ("recipe",)),
    "forgery_rule": Rule(2, ("recipe", "task", "template")),
    "scan_rule": Rule(2, ()),
    "classes_rule": Rule(2, ("task",)),
}
MODEL_RULES = tuple(name for name, rule in RULES.items() if rule.owner == "model")
SCORING_RULES = tuple(name for name, rule in RULES.items() if rule.owner != "part")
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
