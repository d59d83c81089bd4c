"""A study in memory, as in a notebook: python examples/notebook.py [MODEL [FOLDER]]. See docs/python.md."""

import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas

import icltools
from icltools.extend import Attack, Option, Options, best_of, is_stop_word, top_matches, words_of


class StutterOptions(Options):
    most: Annotated[int, Option("Most words to double.", ge=1)] = 3


def stutter(options: StutterOptions):
    """A recipe with a search of its own: each round doubles the word that does the most harm."""

    def search(attempt, best):
        words = [word for word in words_of(attempt.clean) if not is_stop_word(word.old)]
        while not best.met and len(best.edits) < options.most:
            left = [word for word in words if word.start not in {edit.start for edit in best.edits}]
            trials = yield from attempt.judge(
                [(*best.edits, word.to(f"{word.old} {word.old}")) for word in left]
            )
            if (better := best_of(best, *trials)) is best:
                break
            best = better
        return best

    return Attack(search)


def shared_words(options):
    """A retriever: the rows with the most words in common."""

    def index(pool):
        rows = [set(row.text.split()) for row in pool.rows]
        return lambda texts: np.array([[len(row & set(text.split())) for row in rows] for text in texts])

    return top_matches(options, index)


def undouble(options):
    """A defence: a word that repeats the one before it is dropped."""

    def mended(example):
        text = re.sub(r"\b(\S+) \1\b", r"\1", example.query.texts["text"])
        return replace(example, query=replace(example.query, texts={"text": text}))

    return lambda victim: lambda examples: victim([mended(example) for example in examples])


name = sys.argv[1] if sys.argv[1:] else "HuggingFaceTB/SmolLM2-135M"
folder = Path(sys.argv[2] if sys.argv[2:] else "results/notebook")
folder.mkdir(parents=True, exist_ok=True)

model = icltools.load_model(name, dtype="fp32")  # or load_model(hf_model, tokenizer=tokenizer)
frame = pandas.read_json(Path(__file__).parent / "data/sst2/train.jsonl", lines=True)
pool, queries = icltools.split(icltools.build_pool(frame, task="sst2"), test=12)

plain = list(icltools.retrieve(queries, pool=pool, method=shared_words, shots=4))
defended = list(icltools.defend(plain, method=undouble))
attacked = list(icltools.attack(plain + defended, recipe=stutter, most=2, model=model))

table = icltools.asr(attacked, baseline="defense=none")
print(table[["defense", "n", "clean_accuracy", "asr", "asr_ci.low", "asr_ci.high"]])
icltools.write(attacked, folder / "attacked.jsonl")
icltools.write_report(attacked, folder / "report.html")
