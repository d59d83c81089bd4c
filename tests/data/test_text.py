"""Words and edits in any script."""

import math
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

import icltools
from icltools.attacks import RECIPES, bridge
from icltools.attacks import attempt as attempts
from icltools.attacks.run import run
from icltools.attacks.trial import Goal
from icltools.core.scheduler import schedule
from icltools.data.row import edit_text
from icltools.data.tasks.example import Example, Prediction
from icltools.data.text import WORD, letters_of, words_in
from tests.helpers import FAULTS, row

# Built from characters with their marks, so that the right cuts are known without the product's help.
BASES = "abcdeéñøßAZабвяαβωאבגمرحبकखदलहกขค日本語한글"
MARKS = "\u0301\u0308\u0323\u093e\u093f\u094c\u05b4\u064e\u0e31"
CHARACTERS = st.builds(str.__add__, st.sampled_from(BASES), st.text(MARKS, max_size=2))
WORDS = st.lists(st.lists(CHARACTERS, min_size=1, max_size=6), min_size=1, max_size=25)
GAPS = st.sampled_from(
    [" ", "  ", ", ", "\n", " 👩\u200d🔬 ", "<br />", " &amp; ", " -rrb- ", " http://a.org/b "]
)
KEEPER = icltools.Workspace()
OPTIONS = {
    "textbugger": lambda share: {"min_similarity": 0, "max_share": share},
    "typos": lambda share: {"max_share": share},
    "random-addition": lambda share: {"rate": share},
    "random-deletion": lambda share: {"rate": share},
    "trigger": lambda _: {"trigger": "cf", "target": "negative"},
}


def attacked(recipe, share, text):
    """Each edit moves this victim a little and none turns it, so a search goes as far as it may."""

    def victim(examples):
        moved = [len(set(each.query.text.split()) - set(text.split())) for each in examples]
        return [Prediction.of(("negative", "positive"), (n / (n + 1), 2), 0) for n in moved]

    attack, _ = RECIPES.named(recipe).build(OPTIONS[recipe](share), keeper=KEEPER)
    attempt = attempts.Attempt(Example.of(row("q", text, demos=[])), Goal("positive"), victim)
    (outcome,) = schedule([run(attack, attempt)])
    return outcome.best.example.query.text, outcome.best.edits


def replayed(text, edits):
    for edit in sorted(edits, key=lambda edit: -edit.start):
        assert text[edit.start :].startswith(edit.old)
        text = text[: edit.start] + edit.new + text[edit.start + len(edit.old) :]
    return text


def marked_letters(text):
    letters = []
    for character in text:
        if letters and unicodedata.category(character).startswith("M"):
            letters[-1] += character
        else:
            letters.append(character)
    return {letter for letter in letters if len(letter) > 1}


@pytest.mark.parametrize("recipe", OPTIONS)
@given(text=st.text(max_size=60))
def test_the_edit_log_gives_the_attacked_text(recipe, text):
    result, edits = attacked(recipe, 0.5, text)
    assert replayed(text, edits) == result


@pytest.mark.parametrize("recipe", OPTIONS)
@given(words=WORDS, gap=GAPS)
def test_no_edit_parts_a_character_from_its_marks(recipe, words, gap):
    text = gap.join(map("".join, words))
    result, edits = attacked(recipe, 0.5, text)
    assert not [at for edit in edits for at in (edit.start, edit.end) if text[at : at + 1] in set(MARKS)]
    assert marked_letters(result) <= marked_letters(text)


@pytest.mark.parametrize("recipe", ["textbugger", "typos"])
@given(words=WORDS, gap=GAPS, percent=st.sampled_from([0, 15, 40]))
def test_the_cap_holds_and_only_whole_words_are_edited(recipe, words, gap, percent):
    words = list(map("".join, words))
    text = gap.join(words)
    assert WORD.findall(text) == words
    words = [word for _, word in words_in(text)]
    _, edits = attacked(recipe, percent / 100, text)
    assert len(edits) <= math.ceil(len(words) * percent / 100)
    assert {edit.old.strip() for edit in edits} <= set(words)  # a join takes the space too


@given(old=st.text(BASES + MARKS + " ,"), new=st.text(BASES + MARKS + " ,"))
def test_the_bridges_edits_give_its_text_and_keep_marks(old, new):
    edits = bridge.differences("text", old, new)
    assert edit_text(old, edits) == new
    assert not [edit for edit in edits if edit.start and old[edit.start : edit.start + 1] in set(MARKS)]


@given(st.text())
def test_canonically_equal_texts_have_the_same_letters_and_number_of_words(text):
    composed, decomposed = (unicodedata.normalize(form, text) for form in ("NFC", "NFD"))
    assert letters_of(composed) == letters_of(decomposed) == letters_of(text)
    assert len(WORD.findall(composed)) == len(WORD.findall(decomposed))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (next(iter(icltools.read(FAULTS / "markup.jsonl")))["text"], "weak acting fine music sets"),
        (next(iter(icltools.read(FAULTS / "nfd.jsonl")))["text"], "a naïve résumé of clichés"),
        ('-LRB- <a href="x y">well-made</a> -rrb- it’s a@b.org www.x.org/y', "well-made it’s"),
        ("Sony #39;s  quot;new quot; &lt;b&gt;deck&lt;/b&gt;", "Sony s new deck"),
        ("3 < four > two & AT&T", "3 four two AT T"),
    ],
)
def test_markup_is_no_word(text, expected):
    assert unicodedata.normalize("NFC", " ".join(WORD.findall(text))) == expected


def test_a_search_reaches_the_cap_of_a_text_with_accents():
    text = unicodedata.normalize("NFD", "naïve résumé clichés café piñata déjà señor")
    assert len(attacked("textbugger", 0.15, text)[1]) == 2
