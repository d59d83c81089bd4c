"""The share of single-word candidates that each similarity threshold rejects.

python scripts/similarity_thresholds.py RECORDS
"""

import random
import sys
from itertools import islice

import icltools
from icltools.attacks.constraints import Cosines
from icltools.attacks.recipes import bert_attack, textfooler
from icltools.attacks.transformations.bugs import bugs
from icltools.attacks.words import Word
from icltools.core.options import Options
from icltools.data.languages.english_words import is_stop_word
from icltools.data.text import WORD

THRESHOLDS, RECORDS = (0.7, 0.75, 0.8, 0.85, 0.88), 40

if __name__ == "__main__":
    texts = [record["text"] for record in islice(icltools.read(sys.argv[1]), RECORDS)]
    words = [
        Word(m[0], text, m.start(), random.Random(m.start())) for text in texts for m in WORD.finditer(text)
    ]
    options, cosines = Options("thresholds", {}), Cosines(None, None, "fp32")
    kinds = {
        "typos": bugs,
        "synonyms": textfooler.replacements(options),
        "BERT": bert_attack.replacements(bert_attack.BertAttackOptions("thresholds", {})),
    }
    print("| candidates | n |", *(f"{least} |" for least in THRESHOLDS))
    for name, replacements in kinds.items():
        scores = cosines(
            [
                (
                    word.sentence,
                    word.sentence[: word.start] + new + word.sentence[word.start + len(word.text) :],
                )
                for word in words
                for new in (() if is_stop_word(word.text) else replacements(word))
                if new != word.text
            ]
        )
        shares = (sum(score < least for score in scores) / len(scores) for least in THRESHOLDS)
        print(f"| {name} | {len(scores)} |", *(f"{share:.1%} |" for share in shares))
