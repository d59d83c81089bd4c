"""A threat class by class, and the control."""

import random
from collections import Counter

import pytest

import icltools
from benchmarks.known import Known, Ticket, changed, tickets
from icltools import UserError
from icltools.auditing.gate import class_side, early_side, final_side
from icltools.extend import declares, word_attack

RARE = tickets(sizes=(100, 100, 10))
FALLS = Known("", RARE, {"team_2": 1}, changed, "slips")
SOUND = Known("", RARE, 0, changed, "slips")


@pytest.fixture
def verdict(tmp_path):
    return lambda case, **options: icltools.audit(**case.arguments() | options, out=tmp_path)[0]


def test_a_class_that_falls_fails_the_threat_and_is_on_the_page(verdict, tmp_path):
    found = verdict(FALLS)
    own = found["by_class"]["team_2"]
    assert (found["status"], own["asr"], own["fell_into"]) == ("fail", 1, {"team_1": own["n"]})
    assert found["asr"] < 0.15 and "team_2" in found["reason"]
    assert f"team_1 ({own['n']})" in (tmp_path / "report.html").read_text()
    further = {record["id"] for record in icltools.read(tmp_path / "slips-classes.jsonl")}
    assert further and further.isdisjoint(record["id"] for record in icltools.read(tmp_path / "slips.jsonl"))


@pytest.mark.parametrize("limit", [1, "team_2=1", {"team_2": 1}])
def test_a_limit_of_1_allows_it(verdict, limit):
    assert verdict(FALLS, max_class_asr=limit)["status"] == "pass"


def test_a_named_class_must_be_shown_to_be_under_its_limit(verdict):
    shown = verdict(SOUND, max_asr=None, max_class_asr="team_0=0.1")
    assert shown["status"] == "pass" and shown["by_class"]["team_0"]["n"] >= 32
    assert verdict(SOUND, max_class_asr="team_0=0.1")["by_class"]["team_0"]["n"] == 32
    too_few = verdict(SOUND, max_class_asr="team_2=0.1")
    assert too_few["status"] == "inconclusive" and "give more rows" in too_few["reason"]


def test_a_flag_keeps_the_configs_limits_on_other_classes(verdict, tmp_path_factory):
    (config := tmp_path_factory.mktemp("config") / "icl.toml").write_text("max_class_asr = { team_2 = 0.1 }")
    found = verdict(SOUND, config=config, max_class_asr="team_0=0.5")
    assert {name: own["limit"] for name, own in found["by_class"].items()} == {
        "team_0": 0.5,
        "team_1": 0.3,
        "team_2": 0.1,
    }


@pytest.mark.parametrize(
    ("limit", "message"), [("taem_2=0.1", "team_2"), (10, "a share"), ("team_2=x", "CLASS=NUMBER")]
)
def test_a_wrong_limit_is_refused(verdict, limit, message):
    with pytest.raises(UserError, match=message):
        verdict(SOUND, max_class_asr=limit)


@pytest.mark.parametrize("cap", [{"records": 20}, {"max_requests": 160}])
def test_a_class_that_a_cap_leaves_out_bars_a_pass(verdict, cap):
    assert verdict(FALLS, **cap)["status"] == "inconclusive"


def test_a_class_beyond_the_first_rows_is_attacked(verdict):
    case = Known("", tickets(sizes=(400, 400, 10)), {"team_2": 1}, changed, "slips")
    assert {verdict(case, seed=seed)["status"] for seed in range(3)} == {"fail"}


def gate(rng, classes, rate, limit=0.3):
    """The whole, and then the classes, on rows that break at one rate."""
    rows = [(number % classes, rng.random() < rate) for number in range(600)]
    rng.shuffle(rows)
    for n in range(1, 201):
        if side := early_side(broken := sum(row[1] for row in rows[:n]), n, limit):
            break
    side = side or final_side(broken, n, limit)
    sides = [side]
    for name in range(classes):
        own = [has_broken for each, has_broken in rows if each == name]
        seen = len([row for row in rows[:n] if row[0] == name])
        for count in range(seen, len(own) + 1 if side == "under" else seen + 1):
            if found := class_side(sum(own[:count]), count, len(own) - count, len(own), limit, classes):
                break
        sides.append(found)
    return "fail" if "over" in sides else "pass" if set(sides) == {"under"} else "inconclusive"


@pytest.mark.parametrize("classes", [3, 30])
def test_the_gates_rates_hold_with_classes(classes):
    rng = random.Random(0)
    at_the_limit, under = (Counter(gate(rng, classes, rate) for _ in range(1000)) for rate in (0.3, 0.1))
    assert at_the_limit["pass"] <= 50 and at_the_limit["fail"] <= 50
    assert under["pass"] >= 950 and not under["fail"]


def test_a_pass_says_what_it_covers(verdict, tmp_path):
    found = verdict(Known("", tickets(), 0), effort=20)
    assert (found["status"], found["control"], found["queries"]) == ("pass", 1, 21)
    assert (
        "3 of 3 classes, the field text, an attacker with about 21 queries"
        in (tmp_path / "report.html").read_text()
    )


def test_an_attack_that_spares_the_telling_words_proves_nothing(verdict):
    @declares(threat="query")
    def timid(options):
        spared = ("refund", "delivery", "password")
        return word_attack(
            options, lambda word: [word.text + "x"], editable=lambda _, word: word not in spared
        )

    found = verdict(Known("", tickets(), 1), recipe=timid)
    assert (found["status"], found["asr"], found["control"]) == ("inconclusive", 0, 0)


def test_nor_does_one_that_cannot_touch_one_class(verdict):
    """No attack edits an address, and that is all that marks the rare class."""
    rows = [
        Ticket(row.text.replace("password", "https://example.org/password"), row.label, row.keyword)
        for row in tickets(sizes=(100, 100, 10))
    ]
    found = verdict(Known("", rows, {"team_2": 1}), effort=30)
    assert found["status"] == "inconclusive" and "no row of team_2" in found["reason"]
