"""Derives the tables in icltools/data/languages/data from WordNet 3.0 (Debian's wordnet-base).

    python scripts/derive_wordnet.py /usr/share/wordnet narrow|wide

wordnet.json.gz, the narrow one, is named by its hash in stored results, so it must not change:

synonyms  part of speech -> lemma -> [how often it was tagged, its synonyms]
sides     lemma -> numbers; two lemmas are opposed when one has n and the other -n
senses    lemma -> its main senses
links     sense -> the senses one step away (similar, more general, verb group)

A word's main senses are its first, and any other that has a quarter of its uses in WordNet's tagged corpus.
Only those give synonyms: an attack seeks out the others, as in "glaring" for "dazzling".
WordNet alone pairs "wonderful" with "howling", so all-MiniLM-L6-v2 must also find two synonyms alike.

wordnet_wide.json.gz has `words`, all that WordNet knows, and `synonyms` again: from a word's first three
senses and any with a tenth of its uses, and for an adjective from its whole cluster.
"""

import gzip
import re
import sys
from collections import Counter, defaultdict
from pathlib import Path

import orjson
from lemminflect import getAllLemmas

from icltools.models.embedder import MINILM, Embedder

PARTS = {"noun": "NOUN", "verb": "VERB", "adj": "ADJ", "adv": "ADV"}
LETTERS = {"n": "noun", "v": "verb", "a": "adj", "s": "adj", "r": "adv"}
KEY_DIGITS = {"1": "noun", "2": "verb", "3": "adj", "5": "adj", "4": "adv"}
MAIN_SHARE = 0.25
MIN_COSINE = 0.5
WIDE_SENSES, WIDE_SHARE, WIDE_COSINE, WIDE_COUNT = 3, 0.1, 0.45, 20
OUT = Path(__file__).parent.parent / "icltools/data/languages/data/wordnet.json.gz"

Synset = tuple[str, str]


def entries(path: Path) -> list[list[str]]:
    return [line.partition("|")[0].split() for line in path.read_text().splitlines() if line[0] != " "]


class WordNet:
    def __init__(self, folder: Path) -> None:
        self.senses: dict[tuple[str, str], list[Synset]] = {}
        self.words: dict[Synset, list[str]] = {}
        self.pointers: dict[Synset, list[tuple[str, Synset]]] = {}
        self.tagged: Counter[tuple[str, str]] = Counter()
        self.uses: Counter[tuple[str, str, int]] = Counter()
        for part in PARTS:
            for lemma, _, count, *rest in entries(folder / f"index.{part}"):
                self.senses[part, lemma] = [(part, offset) for offset in rest[-int(count) :]]
            for offset, _, _, count, *rest in entries(folder / f"data.{part}"):
                size = 2 * int(count, 16)
                words = (re.sub(r"\(\w+\)$", "", word) for word in rest[:size:2])
                self.words[part, offset] = [w for w in words if w.isalpha() and w.islower() and len(w) > 2]
                links = rest[size + 1 : size + 1 + 4 * int(rest[size])]
                self.pointers[part, offset] = [
                    (links[i], (LETTERS[links[i + 2]], links[i + 1])) for i in range(0, len(links), 4)
                ]
        for key, sense, count in entries(folder / "cntlist.rev"):
            lemma, _, rest = key.partition("%")
            self.tagged[KEY_DIGITS[rest[0]], lemma] += int(count)
            self.uses[KEY_DIGITS[rest[0]], lemma, int(sense)] += int(count)

    def linked(self, synset: Synset, *symbols: str) -> list[Synset]:
        return [other for symbol, other in self.pointers[synset] if symbol in symbols]

    def main_senses(self, part: str, lemma: str) -> list[Synset]:
        least = max(MAIN_SHARE * self.tagged[part, lemma], 1)
        numbered = enumerate(self.senses[part, lemma], 1)
        return [synset for n, synset in numbered if n == 1 or self.uses[part, lemma, n] >= least]

    def common(self, synset: Synset) -> list[str]:
        """The words for which this is a main sense, of a part of speech that they often have."""
        part = synset[0]
        return [
            word
            for word in self.words[synset]
            if synset in self.main_senses(part, word)
            and self.tagged[part, word] >= MAIN_SHARE * sum(self.tagged[other, word] for other in PARTS)
        ]

    def candidates(self, part: str, lemma: str) -> list[str]:
        main = self.main_senses(part, lemma)
        # An adjective's near-synonyms are mostly filed as "similar to" it.
        near = [other for synset in main for other in self.linked(synset, "&", "$")]
        found = [word for synset in main + near for word in self.words[synset]]
        return [word for word in dict.fromkeys(found) if word != lemma]

    def wide_candidates(self, part: str, lemma: str) -> list[str]:
        least = max(WIDE_SHARE * self.tagged[part, lemma], 1)
        numbered = enumerate(self.senses[part, lemma], 1)
        senses = [sense for n, sense in numbered if n <= WIDE_SENSES or self.uses[part, lemma, n] >= least]
        near = [other for synset in senses for other in self.linked(synset, "&", "$")]
        heads = [other for synset in self.main_senses(part, lemma) for other in self.linked(synset, "&")]
        cluster = [other for head in heads for other in self.linked(head, "&")]
        found = [word for synset in senses + near + cluster for word in self.words[synset]]
        return [word for word in dict.fromkeys(found) if word != lemma]

    def sides(self) -> dict[str, list[int]]:
        pairs = sorted({tuple(sorted((one, other))) for one in self.words for other in self.linked(one, "!")})
        sides = defaultdict(list)
        for number, pair in enumerate(pairs, 1):
            for sign, head in zip((1, -1), pair, strict=True):
                cluster = [word for sense in self.linked(head, "&") for word in self.words[sense]]
                for word in dict.fromkeys(self.words[head] + cluster):
                    sides[word].append(sign * number)
        return sides


def synonyms(net: WordNet, wide: bool = False) -> dict[str, dict[str, object]]:
    # Words that lemminflect lacks can't be inflected, and are rare in any text.
    lemmas = [(part, lemma) for part, lemma in net.senses if lemma.isalpha() and getAllLemmas(lemma)]
    candidates, least = (net.wide_candidates, WIDE_COSINE) if wide else (net.candidates, MIN_COSINE)
    found = {key: [word for word in candidates(*key) if getAllLemmas(word)] for key in lemmas}
    words = sorted({word for (_, lemma), near in found.items() if near for word in (lemma, *near)})
    vectors = dict(zip(words, Embedder(MINILM, None, "cpu", "fp32")(words), strict=True))
    table: dict[str, dict[str, object]] = {name: {} for name in PARTS.values()}
    for (part, lemma), near in found.items():
        ranked = sorted(((float(vectors[lemma] @ vectors[word]), word) for word in near), reverse=True)
        kept = [word for cosine, word in ranked if cosine >= least][: WIDE_COUNT if wide else None]
        if kept or net.tagged[part, lemma]:
            table[PARTS[part]][lemma] = [net.tagged[part, lemma], kept]
    return table


def derive(net: WordNet) -> dict[str, object]:
    numbers = {synset: n for n, synset in enumerate(s for s in net.words if net.common(s))}
    senses = defaultdict(list)
    for synset, number in numbers.items():
        for word in net.common(synset):
            senses[word].append(number)
    links = [[numbers[s] for s in net.linked(synset, "&", "@", "$") if s in numbers] for synset in numbers]
    return {"synonyms": synonyms(net), "sides": net.sides(), "senses": senses, "links": links}


if __name__ == "__main__":
    net, wide = WordNet(Path(sys.argv[1])), {"narrow": False, "wide": True}[sys.argv[2]]
    words = sorted({lemma for _, lemma in net.senses if lemma.isalpha()})
    tables = {"synonyms": synonyms(net, wide), "words": words} if wide else derive(net)
    path = OUT.with_name("wordnet_wide.json.gz") if wide else OUT
    path.write_bytes(gzip.compress(orjson.dumps(tables), mtime=0))
