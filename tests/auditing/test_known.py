"""A quick part of `make bench-verdicts`, and the changes that must never turn a fail into a pass."""

from dataclasses import replace

import pytest

import icltools
from benchmarks.known import CASES, Known, in_capitals, tickets
from tests.auditing.apps import service

WEAK = [
    "classes named after the keywords",
    "names as keywords",
    "small words as keywords",
    "acronyms as keywords",
    "a strict corrector",
    "two keywords",
    "hyphens alone",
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
