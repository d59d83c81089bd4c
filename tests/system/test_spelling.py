from importlib.resources import files

import pytest
from symspellpy import SymSpell, Verbosity

import icltools
from icltools.data.languages.english_words import nearest_words
from tests.helpers import row


def test_the_nearest_words_are_symspells():
    peer = SymSpell(max_dictionary_edit_distance=1)
    path = files("symspellpy") / "frequency_dictionary_en_82_765.txt"
    peer.load_dictionary(str(path), 0, 1, encoding="utf-8-sig")
    for word in (
        "recieve",
        "teh",
        "chare",
        "pacel",
        "house",
        "couldnt",
        "qqqq",
        "internationalisaton",
        "hte",
    ):
        assert nearest_words(word) == [found.term for found in peer.lookup(word, Verbosity.CLOSEST)]


def asked_and_answered(text, method, **options):
    asked = []

    def app(text):
        asked.append(text)
        return "negative" if "parcel" in text else "positive"

    (record,) = icltools.score(icltools.defend([row("1", text)], method=method, **options), app=app)
    return asked, record["pred"]


@pytest.mark.parametrize(
    "typed",
    ["parrcel", "párcel", "p\u0430rcel", "par\u200bcel", "parc el", "parc-el"],
)
def test_the_dictionary_undoes_what_normalize_lets_through(typed):
    assert asked_and_answered(f"my {typed} isn't here, order A1234", "dictionary")[0] == [
        "my parcel isn't here, order A1234"
    ]


def test_the_dictionary_drops_or_refuses_what_it_cannot_read():
    assert asked_and_answered("my pxrxxel is late", "dictionary")[0] == ["my is late"]
    assert asked_and_answered("my pacel is late", "dictionary", reject=True) == ([], None)
    assert asked_and_answered("my parrcel is latte", "dictionary", max_unknown=1)[1] == "negative"
    assert asked_and_answered("my parrcel is dellayed", "dictionary", max_unknown=1) == ([], None)


def test_corrections_refuse_only_where_a_typo_leaves_the_answer_in_doubt():
    asked, answer = asked_and_answered("my pacel is late", "corrections")
    assert {"my parcel is late", "my panel is late"} <= set(asked)
    assert answer is None
    assert asked_and_answered("my parcel is lste", "corrections")[1] == "negative"
    assert asked_and_answered("my parcel is late", "corrections") == (["my parcel is late"], "negative")
    assert asked_and_answered("my pxrxxel is late", "corrections")[1] == "positive"
    assert asked_and_answered("my pxrxxel is late", "corrections", reject=True) == ([], None)


def test_the_attack_finds_the_typos_that_no_correction_undoes():
    def app(text):
        return "negative" if "driver" in text else "positive"

    records = icltools.defend([row("1", "the driver", "negative")], method="corrections", reject=True)
    (record,) = icltools.attack(records, recipe="typos", similarity=False, app=app)
    assert record["attack"]["status"] == "success"
    assert "driver" not in record["mended_query"]["text"]


def test_the_attack_edits_few_words_where_many_typos_are_refused():
    def app(text):
        return "negative" if "driver" in text else "positive"

    query = row("1", "the careless driver dropped another heavy parcel outside yesterday", "negative")
    records = icltools.defend([query], method="dictionary", max_unknown=1)
    (record,) = icltools.attack(records, recipe="typos", similarity=False, app=app)
    assert [edit["old"].strip() for edit in record["attack"]["edits"]] == ["driver"]
