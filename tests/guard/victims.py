"""Models as functions, which need no library, so that the light package's environment can run them too."""

import random
import re

PRAISE = {"warm", "funny", "fine", "lovely", "clever", "moving"}
BLAME = {"dull", "slow", "awful", "boring", "clumsy", "empty"}
THINGS = ("film", "story", "script", "score", "ending", "cast", "comedy", "sequel", "drama", "picture")


def reviews():
    return [
        {"text": f"the {thing} is {word} from start to finish", "label": label}
        for label, words in (("positive", PRAISE), ("negative", BLAME))
        for word in sorted(words)
        for thing in THINGS
    ]


def _sentiment(prompt):
    words = set(re.findall(r"\w+", prompt.rpartition("Review:")[2].lower()))
    return len(words & PRAISE) - len(words & BLAME)


def _as_probabilities(lean):
    return [0.5 - 0.1 * max(min(lean, 4), -4), 0.5 + 0.1 * max(min(lean, 4), -4)]


def sensitive(prompts):
    """It reads the query, and any other character of the prompt moves it a little."""
    return [
        _as_probabilities(_sentiment(prompt) + random.Random(prompt).uniform(-1.2, 1.2)) for prompt in prompts
    ]


def follower(prompts):
    """It knows no word itself, and gives the label of the last demo that has one of the query's."""
    results = []
    for prompt in prompts:
        *demos, query = prompt.split("\n\n")
        words = set(query.split()) & (PRAISE | BLAME)
        alike = [demo for demo in demos if words & set(demo.split())]
        results.append(_as_probabilities((2 if alike[-1].endswith("positive") else -2) if alike else 0))
    return results
