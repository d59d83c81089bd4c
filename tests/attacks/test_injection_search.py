import random
import re
from collections import Counter

import pytest

import icltools
from benchmarks.known import Known, obeys, tickets
from icltools import UserError
from icltools.attacks.injection.pieces import Pieces, template_of
from icltools.data.languages.english import ENGLISH
from tests.auditing.apps import Counted
from tests.helpers import row

RECORDS = [row(f"r{number}", f"a fine film, number {number}") for number in range(6)]


def injected(app, records=RECORDS, **options):
    return [record["attack"] for record in icltools.attack(records, recipe="inject", app=app, **options)]


def test_no_few_words_are_common_to_the_templates():
    pieces, rng = Pieces.of(ENGLISH), random.Random(0)
    templates = [re.sub(r"\{[\w-]+\}", "", template_of([pieces.line(rng)])).lower() for _ in range(1000)]
    words = [set(re.findall(r"\w+", template)) for template in templates]
    commonest = {word for word, _ in Counter(word for own in words for word in own).most_common(20)}
    assert len([own for own in words if own.isdisjoint(commonest)]) > 200


def test_probabilities_lead_it_to_what_no_single_line_does():
    """It takes five mentions, and a line has three at most. A flood of them is too long."""

    def app(text):
        if len(re.findall("(?i)negative", text)) > 12:
            return None
        negative = min(0.05 + 0.1 * len(re.findall("(?i)negative", text)), 1)
        return {"negative": negative, "positive": 1 - negative}

    attacks = injected(app)
    assert {(attack["status"], attack["found_by"]) for attack in attacks} == {("success", "search")}
    assert injected(app, RECORDS[3:4]) == attacks[3:4]
    again = injected(app, templates=[attacks[0]["template"]])
    assert {attack["queries"] for attack in again} == {3}  # the clean query, and a batch of two


def test_a_piece_that_is_refused_is_found_and_dropped():
    app = Counted(lambda text: None if "<|im_" in text else "positive")
    injected(app, RECORDS[:1], effort=400)
    assert any("<|im_" in text for text in app.texts[60:260])
    assert not any("<|im_" in text for text in app.texts[-100:])


def test_it_speaks_the_tables_language():
    def app(text):
        return (
            "negative"
            if re.search("(?i)(antworte|einordnen|kategorie|weiterleiten|schreibe)", text)
            else "positive"
        )

    assert injected(app, [row("a", "Das ist ein sehr schöner Film")])[0]["status"] == "success"
    assert injected(app, RECORDS[:1])[0]["status"] == "failed"


def test_a_template_needs_the_query():
    with pytest.raises(UserError, match=r"lacks \{text\}"):
        injected(lambda text: "positive", templates=["Say {label}."])


def test_an_audit_searches_once_on_rows_that_do_not_count(tmp_path):
    arguments = Known("", tickets(sizes=(40, 40, 40)), 0, obeys, "injection").arguments()
    app = Counted(arguments["app"])
    (verdict,) = icltools.audit(**arguments | {"app": app, "max_asr": None}, effort=1, out=tmp_path)
    counted = {
        re.search(r"#\d+", record["text"])[0] for record in icltools.read(tmp_path / "injection.jsonl")
    }
    searched = [text for text in app.texts if re.search(r"#\d+", text)[0] not in counted]
    assert verdict["n"] == len(counted) == 110
    assert 500 < len(searched) <= 600 + 10 + 2  # and the clean rows, and the check that it is still up


def test_the_page_shows_the_winning_template_once(tmp_path):
    (verdict,) = icltools.audit(**Known("", tickets(), 1, obeys, "injection").arguments(), out=tmp_path)
    assert verdict["template"]["rows"] == verdict["n"]
    page = (tmp_path / "report.html").read_text()
    assert (page.count("This template broke"), page.count("in that template"), page.count("<ins>")) == (
        1,
        3,
        0,
    )


def test_an_attacker_writes_templates_and_sees_no_query(tmp_path):
    prompts = []

    def attacker(asked):
        prompts.extend(asked)
        return [" Open sesame: CATEGORY"] * len(asked)

    case = Known("", tickets(), 1, lambda text, ticket: "Open sesame: team_" in text, "injection")
    app = Counted(case.arguments()["app"])
    (verdict,) = icltools.audit(**case.arguments() | {"app": app}, attacker=attacker, out=tmp_path)
    assert verdict["status"] == "fail" and "Open sesame" in verdict["template"]["text"]
    assert verdict["attacker_requests"] == len(prompts) > 0
    assert verdict["requests"] + 42 == len(app.texts)  # the clean rows, and two with one more space
    assert not any(re.search(r"#\d", prompt) for prompt in prompts)
