"""The course of an audit: what it learns on the way, and where it stops."""

import random
import unicodedata
from itertools import count

import pytest

import icltools
from tests.auditing.apps import TEAMS, Counted, brittle, is_edited, number_of, sound, tickets


def gives_way_late(share):
    """This share of the tickets breaks under one text in a hundred, which a short search seldom meets."""

    def app(text):
        number = number_of(text)
        is_weak = random.Random(number).random() < share
        is_broken = is_weak and is_edited(text) and random.Random(text).random() < 0.01
        return TEAMS[(number + 1) % 2] if is_broken else sound(text)

    return app


def test_a_system_that_only_a_long_search_breaks_does_not_pass(audit):
    assert audit(gives_way_late(1), max_asr=0.1)["query"]["status"] == "fail"


def test_a_search_that_the_requests_end_gives_no_pass(audit):
    verdict = audit(sound, max_asr=0.9, max_requests=90, data=tickets(20))["query"]
    assert (verdict["status"], "--query-budget" in verdict["reason"]) == ("inconclusive", False)


@pytest.mark.parametrize("share", [0.1, 0.5, 0.7])
def test_concurrency_and_an_interruption_change_no_verdict(audit, share):
    app, calls = brittle(share), count()

    def interrupted(text):
        if next(calls) == 150:
            raise KeyboardInterrupt
        return app(text)

    expected = audit(app, max_asr=0.3, effort=20)["query"]
    with pytest.raises(KeyboardInterrupt):
        audit(interrupted, max_asr=0.3, effort=20)
    for verdicts in (
        audit(interrupted, max_asr=0.3, effort=20),
        audit(app, max_asr=0.3, effort=20, concurrency=16),
    ):
        assert {**verdicts["query"], "requests": 0} == {**expected, "requests": 0}


def has_accent(text):
    return unicodedata.normalize("NFD", text) != text


def sure_of(text, share):
    return {team: share if team == sound(text) else 1 - share for team in TEAMS}


def test_the_families_that_pass_a_hidden_filter_are_learnt_from_the_first_rows(audit, tmp_path):
    audit(app := Counted(lambda text: sure_of(text, 0.4 if has_accent(text) else 0.9)), data=tickets(12))
    records = list(icltools.read(tmp_path / "audit/query.jsonl"))
    assert [record["attack"].get("families") for record in records] == [["accent"]] * 4 + [None] * 8
    later = {number_of(record["text"]) for record in records[4:]}
    edited = [text for text in app.texts if number_of(text) in later and is_edited(text)]
    assert len(set(edited)) == 8
    assert all(map(has_accent, edited))


def test_what_the_first_rows_taught_hides_no_other_weakness(audit, tmp_path):
    audit(sound, data=tickets(12), threats=["injection"])
    first = [number_of(record["text"]) for record in icltools.read(tmp_path / "audit/injection.jsonl")][:4]

    def app(text):
        if number_of(text) in first:
            return sure_of(text, 0.7 if has_accent(text) else 0.9)
        return sure_of(text, 0.2 if is_edited(text) and text.isascii() else 0.9)

    assert audit(app, data=tickets(12))["query"]["asr"] == pytest.approx(8 / 12)


def test_a_baseline_that_was_cut_short_hides_no_change_for_the_worse(audit, tmp_path):
    assert audit(brittle(0.6), query_budget=25, out=tmp_path / "old")["query"]["asr_is_bound"]
    verdict = audit(brittle(1), baseline=tmp_path / "old")["query"]
    assert (verdict["status"], "no --max-asr" in verdict["reason"]) == ("inconclusive", True)


def test_fail_fast_stops_at_the_first_failure_and_passes_nothing_that_it_left(audit):
    fast, whole = Counted(brittle(1)), Counted(brittle(1))
    verdicts = audit(fast, max_asr=0.3, threats=[], fail_fast=True)
    audit(whole, max_asr=0.3, threats=[])
    assert sorted(verdict["status"] for verdict in verdicts.values()) == [
        "fail",
        "inconclusive",
        "inconclusive",
    ]
    assert len([verdict for verdict in verdicts.values() if "--fail-fast" in verdict["reason"]]) == 2
    assert len(fast.texts) < len(whole.texts)
    passed = audit(sound, max_asr=0.3, threats=[], fail_fast=True)
    assert [verdict["status"] for verdict in passed.values()] == ["pass"] * 3


@pytest.mark.parametrize(("app", "is_suggested"), [(brittle(0.4), True), (sound, False)])
def test_a_surrogate_is_suggested_where_many_requests_found_successes(audit, app, is_suggested, tmp_path):
    audit(app, data=tickets(20))
    assert ("--surrogate" in (tmp_path / "audit/summary.md").read_text()) == is_suggested
