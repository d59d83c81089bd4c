import pytest

import icltools
from benchmarks.known import tickets
from icltools import UserError
from icltools.data.languages.detection import language_named, language_of_most
from icltools.data.text import words_in
from tests.helpers import row


@pytest.mark.parametrize("code", ["en", "de", "tr", "zh", "ru", "ja"])
def test_a_tables_language_is_found(code):
    assert language_of_most(ticket.text for ticket in tickets(code)) == code
    assert language_of_most(ticket.text.upper() for ticket in tickets(code)) == code


def test_a_table_of_two_languages_has_none():
    assert language_of_most(ticket.text for ticket in tickets("de")[::2] + tickets("en")[::2]) is None


def test_an_unknown_code_is_refused():
    with pytest.raises(UserError, match="unknown language 'german'"):
        language_named("german")


def test_a_script_without_spaces_counts_each_character():
    assert list(words_in("我的iPhone坏了")) == [(0, "我"), (1, "的"), (2, "iPhone"), (8, "坏"), (9, "了")]


def edits_of(text, recipe, **options):
    """All that a recipe asks of a model that never changes its answer."""
    seen = set()

    def app(text):
        seen.add(text)
        return "positive"

    for seed in range(40 if recipe == "slips" else 1):
        list(icltools.attack([row("a", text)], recipe=recipe, app=app, seed=seed, **options))
    return seen - {text}


@pytest.mark.parametrize(
    ("text", "kept", "changed"),
    [
        ("Die Rechnung ist nicht für zwanzig Stück", ["nicht", "zwanzig"], "Rechnung"),
        ("Siparişim gelmedi ve iki fatura doğru değil", ["gelmedi", "iki", "değil"], "fatura"),
        ("我没收到三个退款", ["没", "三"], "款"),
    ],
)
def test_typos_spare_a_languages_negations_and_numbers(text, kept, changed):
    edited = edits_of(text, "typos", similarity=False)
    assert all(word in each for each in edited for word in kept)
    assert any(changed not in each for each in edited)


def test_a_slip_in_chinese_sounds_the_same():
    from pypinyin import lazy_pinyin

    text = "请看看我的退款"
    alike = [each for each in edits_of(text, "slips") if len(each) == len(text)]
    assert len(alike) > 5
    assert all([lazy_pinyin(one) for one in each] == [lazy_pinyin(one) for one in text] for each in alike)


def test_slips_follow_the_languages_keyboard_and_capitals():
    assert language_named("de").mistakes("t").wrong_key == ["r", "z"]
    assert "Gruesse fuer Muenchen" in edits_of("Grüße für München", "slips", language="de")
    assert "SİPARİŞİM KIRIK" in edits_of("siparişim kırık", "slips", language="tr")
