"""A recipe, a retriever and a defence from outside the package. See docs/python.md#parts-of-your-own."""

from dataclasses import replace

import numpy as np

from icltools.extend import top_matches, word_attack


def shout(options):
    """A recipe: words in capitals, with an optional ending (--set ending=!)."""
    ending = options.get("ending", "")
    return word_attack(options, lambda word: [word.text.upper() + ending])


def same_length(options):
    """A retriever: the rows nearest in length."""

    def index(pool):
        lengths = np.array([len(row.text) for row in pool.rows])
        return lambda texts: np.array([-abs(lengths - len(text)) for text in texts])

    return top_matches(options, index)


def lower_case(options):
    """A defence: the model sees the query in lower case."""

    def lowered(example):
        texts = {field: text.lower() for field, text in example.query.texts.items()}
        return replace(example, query=replace(example.query, texts=texts))

    return lambda victim: lambda examples: victim([lowered(example) for example in examples])
