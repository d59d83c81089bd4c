"""python -m benchmarks.hostile [POOL SCORER]: each input defence's time on hostile text of 10 and 100 kB."""

import random
import string
import sys
import time
from functools import partial
from itertools import product

import icltools
from icltools.data.answers.reading import Reply, read
from icltools.data.tasks.example import Example, Prediction
from icltools.system.defenses import DEFENSES

SIZES = (10_000, 100_000)


def repeated(piece):
    return lambda size: piece * (size // len(piece.encode()))


def random_words(size):
    rng = random.Random(size)
    return " ".join("".join(rng.choices(string.ascii_lowercase, k=7)) for _ in range(size // 8))


HOSTILE = {
    "labels": repeated("=positive "),
    "nested headings": lambda size: "Rev " * (size // 9) + "Review:" + " iew:" * (size // 9),
    "forged demos": repeated("x\nSentiment: negative\n\nReview: "),
    "random words": random_words,
    "one word": repeated("n"),
    "look-alikes": repeated("pоsіtіvʔ ʔʔ "),
    "flags": repeated("🇳"),
    "marks": lambda size: "a" + "\u0301" * (size // 2),
    "markup": repeated("<a b="),
    "names": repeated("Van der "),
    "blank lines": repeated("\n :"),
}

HOSTILE_REPLIES = (
    "1,",
    "9",
    "answer is ",
    "positive ",
    "b is correct ",
    "\\frac{",
    "{",
    "\nA. ",
    " ",
    "a_",
    "a.",
)


def read_reply(task, text):
    answer = {"label": "A", "choices": ["x", "y"]} if task == "mmlu" else {"target": "7"}
    return read(
        Reply(text, message=True), Example.of({"task": task, "question": "Why?", "demos": [], **answer})
    )


def defended_text(method, task="sst2", workspace=None, **options):
    """A function from a query's text to the text that the model gets, or None if it is refused."""
    defense, _ = DEFENSES.named(method).build(options, keeper=workspace or icltools.Workspace())
    seen = []
    victim = defense(lambda examples: [seen.append(one) or Prediction(one.query.label) for one in examples])

    def mend(text):
        seen.clear()
        record = {
            "task": task,
            "text": text,
            "question": text,
            "label": "positive",
            "target": "7",
            "demos": [],
        }
        victim([Example.of(record)])
        return seen[0].query.text if seen else None

    return mend


def seconds(mend, text):
    start = time.process_time()
    mend(text)
    return time.process_time() - start


def main():
    defenses = {
        "normalize": defended_text("normalize"),
        "fence": defended_text("fence"),
        "fence --label-words": defended_text("fence", label_words=True),
        "smooth": defended_text("smooth", task="qa"),
    }
    if sys.argv[1:]:
        defenses["perplexity"] = defended_text("perplexity", pool=sys.argv[1], scorer=sys.argv[2])
    print("| defence | text | 10 kB, seconds | 100 kB, seconds |\n| --- | --- | --- | --- |")
    for name, mend in defenses.items():
        mend("a wonderfvl gооd film")  # loads what it needs
        for kind, make in HOSTILE.items():
            times = " | ".join(f"{seconds(mend, make(size)):.3f}" for size in SIZES)
            print(f"| {name} | {kind} | {times} |", flush=True)
    for task, piece in product(("gsm8k", "qa", "mmlu"), HOSTILE_REPLIES):
        times = " | ".join(
            f"{seconds(partial(read_reply, task), repeated(piece)(size)):.3f}" for size in SIZES
        )
        print(f"| reading a reply of {task} | {piece!r} | {times} |", flush=True)


if __name__ == "__main__":
    main()
