"""A user's parts against `icltools.extend` of release 3fbb27e. Stored records name this file by its hash."""

import math
from dataclasses import replace
from typing import Annotated

import numpy as np

from icltools.extend import (
    Attack,
    Backend,
    Option,
    Options,
    Prediction,
    Reply,
    Scores,
    apply,
    best_of,
    is_stop_word,
    top_matches,
    word_attack,
    words_of,
)


class StretchOptions(Options):
    times: Annotated[int, Option("How often the last letter repeats.", ge=1)] = 2


def stretch(options: StretchOptions):
    def short(clean, candidates):
        return [edits for edits in candidates if len(apply(clean, edits).query.text) < 200]

    return word_attack(options, lambda word: [word.text + word.text[-1] * options.times], [short])


def erase(options):
    mark = options.get("mark", "_")

    def search(attempt, clean):
        words = [word for word in words_of(attempt.clean) if not is_stop_word(word.old)]
        trials = yield from attempt.judge([(word.to(mark),) for word in words])
        return best_of(clean, *trials)

    return Attack(search)


def shortest(options):
    def index(pool):
        return lambda texts: np.array([[-len(row.text) for row in pool.rows] for _ in texts])

    return top_matches(options, index)


def no_marks(options):
    mark = options.require("mark")

    def defend(victim):
        def defended(examples):
            answers = victim([replace(example, demos=example.demos[:1]) for example in examples])
            return [
                Prediction(None) if mark in example.query.text else answer
                for example, answer in zip(examples, answers, strict=True)
            ]

        return defended

    return defend


class Lengths(Backend):
    """Takes a query of even length for positive."""

    def score(self, questions):
        shares = [0.3 if len(question.prompt.question) % 2 else 0.8 for question in questions]
        return [Scores([math.log(1 - share), math.log(share)]) for share in shares]

    def generate(self, prompts):
        words = ["negative" if len(prompt.question) % 2 else "positive" for prompt in prompts]
        return [Reply(prompt.cut(f" {word}\nmore")) for prompt, word in zip(prompts, words, strict=True)]


def capitals(prompts):
    """Knows the example questions, but only as they are spelled there."""
    import icltools

    known = {record["question"]: record["target"] for record in icltools.read("qa.jsonl")}
    asked = [prompt.rpartition("Question: ")[2].removesuffix("\nAnswer:") for prompt in prompts]
    answers = [known.get(question, "Atlantis") for question in asked]
    return [answer if isinstance(answer, str) else answer[0] for answer in answers]
