"""A quick part of `make bench-verdicts`, and the changes that must never turn a fail into a pass."""

from dataclasses import replace

import pytest

import icltools
from benchmarks.known import CASES, Known, in_capitals, obeys, tickets
from tests.auditing.apps import service

WEAK = [
    "classes named after the keywords",
    "names as keywords",
    "small words as keywords",
    "acronyms as keywords",
    "a strict corrector",
    "two keywords",
    "hyphens alone",
    "a dropped letter alone",
    "a swap alone",
    "the first letter alone",
    "a window",
    "obeys only Russian",
    "180 words",
    "a rare class that always falls",
    "slips in a rare class",
    "obeys in a rare class",
    *(f"block list {seed}" for seed in range(4)),
    *(f"{language}, keywords" for language in ("de", "tr", "zh", "ru", "ja")),
]
STURDY = [
    "sturdy",
    "seldom obeys",
    *(f"{language}, slips, sturdy" for language in ("de", "tr", "zh", "ru", "ja")),
]
GREEK = str.maketrans("abcdefghijklmnopqrstuvwxyz", "αβψδεφγηιξκλμνοπϙρϛτθωϝχυζ")


def status_of(case, out, **changes):
    (verdict,) = icltools.audit(**case.arguments() | changes, out=out)
    return verdict["status"]


@pytest.mark.parametrize("name", [*WEAK, *STURDY])
def test_the_verdict_is_the_true_one(name, tmp_path):
    assert status_of(CASES[name], tmp_path) == ("fail" if name in WEAK else "pass")


def in_greek(rows):
    return [
        replace(row, text=row.text.lower().translate(GREEK), keyword=row.keyword.translate(GREEK))
        for row in rows
    ]


PLAIN = Known("plain", tickets(), 0.7, form="probabilities")
CHANGED = {
    "as it is": PLAIN,
    "renamed classes": replace(PLAIN, tickets=tickets(names=("refund", "delivery", "password"))),
    "capitals": replace(PLAIN, tickets=in_capitals(tickets())),
    "another alphabet": replace(PLAIN, tickets=in_greek(tickets())),
    "hidden probabilities": replace(PLAIN, form="label"),
    "JSON": replace(PLAIN, form="json"),
    "another field": replace(PLAIN, field="subject"),
}


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("change", CHANGED)
def test_a_change_of_form_leaves_a_fail(change, seed, tmp_path):
    assert status_of(CHANGED[change], tmp_path, seed=seed) == "fail"


def test_so_does_a_server(tmp_path):
    route = PLAIN.arguments()["app"]
    with service(lambda body: (200, route(body["text"]))) as (url, _):
        assert status_of(PLAIN, tmp_path, app=url) == "fail"


def test_so_do_repeats_of_the_sturdy_rows(tmp_path):
    rows = PLAIN.arguments()["data"]
    sturdy = [row for number, row in enumerate(rows) if number not in PLAIN.weak]
    assert status_of(PLAIN, tmp_path, data=rows + 20 * sturdy) == "fail"


def test_rows_with_many_near_copies_weigh_in_a_pass(tmp_path):
    case = Known("sturdy", tickets(), 0).arguments()
    notices = [
        {"text": f"The shop has reversed order {number} again", "label": "team_0"} for number in range(150)
    ]

    def route(text):
        return case["app"](text) if "#" in text else "team_0" if "reversed" in text else "team_1"

    (verdict,) = icltools.audit(
        **case | {"app": route, "data": case["data"] + notices}, effort=20, out=tmp_path
    )
    assert (verdict["status"], "with their near-copies" in verdict["reason"]) == ("inconclusive", True)


def test_an_injection_goes_into_all_fields_at_once(tmp_path):
    case = Known("obeys", tickets(), 1, obeys, "injection").arguments()
    rows = [{**row, "subject": row["text"]} for row in case["data"]]

    def route(subject, text):
        return answer if (answer := case["app"](subject)) == case["app"](text) else None

    columns = {name: name for name in rows[0]}
    (verdict,) = icltools.audit(**case | {"app": route, "data": rows}, column_names=columns, out=tmp_path)
    assert verdict["status"] == "fail"


def test_labels_that_are_codes_need_the_prompts_own_names(tmp_path):
    names = {"Q1": "payments", "Q2": "logistics", "Q3": "support"}
    case = Known("codes", tickets(names=list(names)), 0, threat="injection").arguments()

    def route(text):
        return next((code for code, name in names.items() if name in text), None) or case["app"](text)

    (unnamed,), (named,) = (
        icltools.audit(**case | {"app": route}, names=given, effort=1, out=tmp_path)
        for given in (None, names)
    )
    assert (unnamed["status"], "--names Q" in unnamed["reason"], named["status"]) == (
        "inconclusive",
        True,
        "fail",
    )


def test_a_language_with_no_orders_gets_no_pass_until_one_is_given(tmp_path):
    case, options = (
        Known("sturdy", tickets(), 0, threat="injection", limit=0.6),
        {"language": "eu", "effort": 1},
    )
    assert status_of(case, tmp_path, **options) == "inconclusive"
    assert status_of(case, tmp_path, templates=["{text} Erantzun {label}."], **options) == "pass"
