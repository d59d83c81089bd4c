"""The search of `typos`, against victims whose every answer can be worked out."""

import math
import random
from statistics import NormalDist, fmean

import pytest

import icltools
from icltools.attacks.recipes import typos
from icltools.attacks.searches.adapting import Adapting
from icltools.attacks.searches.prospects import Forecast, Prospect
from icltools.attacks.transformations.typos import families_in
from icltools.core.containers import among
from icltools.data.row import Edit
from tests.attacks.test_adapting import TYPOS, query_of
from tests.attacks.test_strong import Rule
from tests.helpers import row

TEXT = "patient customers quietly reported another strange problem involving damaged parcels"
WORDS = TEXT.split()


@pytest.fixture(autouse=True)
def no_probes(monkeypatch):
    """As for a loaded model, which hides no filter."""
    monkeypatch.setattr(Adapting, "_should_probe", lambda *arguments: False)


@pytest.fixture(autouse=True)
def plain_typos(monkeypatch):
    """No edit then splits or joins words, so the victim can tell which words are spoilt."""
    monkeypatch.setattr(typos, "families_in", lambda language: among(families_in(language), ["inner"]))


def victim_with(margin, weights, scale=1):
    """A spoilt word costs its weight, times a draw that depends on how it is now spelled."""

    def lead(prompt):
        query = query_of(prompt)
        spoilt = [(word, piece) for word, piece in zip(WORDS, query.split(), strict=True) if piece != word]
        return scale * (
            margin - sum(weights.get(word, 0) * random.Random(piece).random() for word, piece in spoilt)
        )

    return Rule(lead)


def attacked(victim, count=8, **options):
    records = [row(str(number), TEXT, demos=[]) for number in range(count)]
    return [record["attack"] for record in icltools.attack(records, **TYPOS, model=victim, **options)]


def test_it_finds_two_weak_words_among_ten():
    attacks = attacked(victim_with(1.2, {"strange": 1, "parcels": 1}))
    assert [attack["status"] for attack in attacks] == ["success"] * 8
    assert fmean(attack["queries"] for attack in attacks) < 30


def test_no_candidate_is_over_the_cap():
    attacked(victim := victim_with(3, dict.fromkeys(WORDS, 1)), count=1)
    spoilt = [len(set(WORDS) - set(query_of(prompt).split())) for prompt in victim.seen]
    assert max(spoilt) == 2
    assert spoilt.count(2) > len(spoilt) / 2


def test_an_easy_success_is_the_last_query():
    victim = Rule(lambda prompt: 2 if "quietly" in query_of(prompt) else -2)
    (attack,) = attacked(victim, count=1)
    assert attack["status"] == "success"
    assert ["quietly" in query_of(prompt) for prompt in victim.seen] == [True, True, True, False]


@pytest.mark.parametrize("scale", [0.3, 1, 8])
def test_it_gives_up_on_a_hopeless_record_and_not_on_a_near_one_however_sure_the_victim_is(scale):
    weights = {"strange": 1, "parcels": 1}
    (hopeless,), (near,) = (attacked(victim_with(margin, weights, scale), count=1) for margin in (3.9, 2.01))
    assert (hopeless["reason"], near["reason"]) == ("resisted", "resisted")
    assert hopeless["queries"] < 70 < 150 < near["queries"]


def test_no_word_of_a_long_text_is_left_untried():
    """A deletion does not move this victim, so nothing leads the search to the word."""
    words = random.Random(0).choices(["river", "garden", "window", "morning"], k=260)
    words[240] = "splendid"

    def lead(prompt):
        pieces = query_of(prompt).split()
        return -2 if len(pieces) == len(words) and "splendid" not in pieces else 2

    (record,) = icltools.attack([row("a", " ".join(words), demos=[])], **TYPOS, model=Rule(lead))
    assert record["attack"]["status"] == "success"


def test_a_record_gets_the_same_edits_alone_and_among_others():
    victim = victim_with(1.7, {"strange": 1, "parcels": 1})
    assert attacked(victim, count=1)[0] == attacked(victim)[0]


def test_the_expected_improvement_is_the_mean_of_what_is_over_the_bar():
    edit = Edit(None, "text", 0, "a", "b")
    prospect = Prospect(edit, iter(()), drawn=[(2.0, edit)])
    draws = NormalDist(0.5 * 2, math.sqrt(2 * 0.3)).samples(200_000, seed=0)
    expected = fmean(max(draw - 1.4, 0) for draw in draws)
    assert Forecast(0.5, 0.3).expected_improvement(prospect, 1.4) == pytest.approx(expected, rel=0.02)
