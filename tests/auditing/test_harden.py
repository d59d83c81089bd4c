import json
import re
import shlex
from itertools import count, product

import pytest

import icltools
from icltools import UserError
from icltools.auditing.hardening.limits import Limits, Price
from icltools.guard import load
from tests.auditing.apps import Counted, brittle, number_of, save, sound, tickets, wording
from tests.guard.victims import THINGS, follower, reviews
from tests.helpers import parse


def misreads_one_word(text):
    """It is right as long as it finds the word `looking`."""
    return sound(text) if "looking" in text.lower() else sound(str(number_of(text) + 1))


@pytest.fixture
def harden(tmp_path):
    def run(app, **options):
        usual = {"data": tickets(60), "out": tmp_path / "guard", "threats": ["query"], "attacked_records": 12}
        *threats, result = icltools.harden(app=app, **usual | {"query_budget": 200} | options)
        return {line["threat"]: line for line in threats}, result

    return run


def chosen(result):
    return [tried["name"] for tried in result["tried"] if tried["is_chosen"]]


def test_it_finds_a_guard_that_holds_on_rows_that_it_never_saw(harden, tmp_path):
    app = Counted(misreads_one_word)
    threats, result = harden(app, max_accuracy_loss=0.5)
    assert (result["status"], threats["query"]["change"]) == ("guarded", "better")
    assert threats["query"]["before"]["asr"] == 1 > 2 * threats["query"]["after"]["asr"]
    assert result["requests"] == len(app.texts)
    assert result["price_after"]["requests_per_query"] <= 1
    unseen = {number_of(record["text"]) for record in icltools.read(tmp_path / "guard/after.jsonl")}
    is_late = [number_of(text) in unseen for text in app.texts]
    in_the_search = {number_of(text) for text in app.texts[: is_late.index(True)]}
    assert len(in_the_search) == 30
    assert not in_the_search & {number_of(text) for text in app.texts[is_late.index(True) :]}
    assert load(tmp_path / "guard").check("Ticket 4 needs lokking into.") in (
        None,
        "Ticket 4 needs looking into.",
    )
    assert "A guard is ready" in (tmp_path / "guard/report.html").read_text()


def test_a_surrogate_leads_the_attacks_on_both_systems(harden, tmp_path):
    def surrogate(prompts):
        return [[0.9, 0.1] if "looking" in prompt else [0.1, 0.9] for prompt in prompts]

    app = Counted(misreads_one_word)
    _, result = harden(app, max_accuracy_loss=0.5, surrogate=surrogate)
    assert (result["status"], result["requests"]) == ("guarded", len(app.texts))
    for name in ("before", "after"):
        records = list(icltools.read(tmp_path / f"guard/{name}.jsonl"))
        assert {"surrogate" in record["setup"]["stages"][-1] for record in records} == {True}
    assert "surrogate" not in (tmp_path / "guard/guard/guard.json").read_text()


def test_a_defence_that_only_stops_yesterdays_attacks_is_not_recommended(harden, tmp_path):
    """`normalize` undoes plain typos, and all that stops the other kinds also refuses honest slips."""
    _, result = harden(misreads_one_word, max_accuracy_loss=0)
    outcomes = {tried["name"]: tried["outcome"] for tried in result["tried"]}
    assert "accuracy on text with slips" in outcomes["dictionary --reject"]
    assert "--max-requests-per-query" in outcomes["corrections"]
    assert (result["status"], chosen(result)) == ("nothing-helps", [])
    assert not (tmp_path / "guard/guard").exists()
    assert "No guard is recommended" in (tmp_path / "guard/report.html").read_text()


def test_an_objection_names_every_limit_and_a_value_that_would_do():
    original, price = Price(30, 1, 29 / 30, 0, 1), Price(30, 29 / 30, 25 / 30, 0.3, 2.2)
    objection = Limits().objection(price, original, is_app=True)
    assert "13.3 points of accuracy on text with slips, or 4 of 30 rows" in objection
    needed = {
        flag.replace("-", "_"): float(n) for flag, n in re.findall(r"needs --(\S+) ([\d.]+)", objection)
    }
    assert needed == {"max_accuracy_loss": 0.14, "max_changed": 0.3, "max_requests_per_query": 3}
    assert Limits(**needed).objection(price, original, is_app=True) is None


@pytest.mark.parametrize("options", [{}, {"search": False, "defense": "dictionary"}])
def test_a_guard_leaves_the_users_own_words_alone(harden, options, tmp_path):
    (tmp_path / "words.txt").write_text("GitHub\nUber\n")
    harden(misreads_one_word, max_accuracy_loss=0.5, keep_words=tmp_path / "words.txt", **options)
    (tmp_path / "words.txt").unlink()
    assert load(tmp_path / "guard").check("Uber needs GitHub.") == "Uber needs GitHub."


def test_a_winner_that_fails_on_the_unseen_rows_is_not_written(harden, tmp_path):
    first_seen = []

    def app(text):
        if (number := number_of(text)) not in first_seen:
            first_seen.append(number)
        return misreads_one_word(text) if number in first_seen[:30] else sound(text)

    threats, result = harden(app, max_accuracy_loss=1)
    assert chosen(result)
    assert (result["status"], threats["query"]["change"]) == ("nothing-helps", "not shown")
    assert not (tmp_path / "guard/guard").exists()


def test_shards_are_chosen_for_a_model_that_needs_its_demos(tmp_path):
    data = [
        {**row, "text": f"{row['text']} {end}"}
        for end in ("here", "too", "now", "again")
        for row in reviews()
    ]
    options = {"threats": ["pool"], "poison_rows": 2, "records": 30, "attacked_records": 12}
    options["max_accuracy_loss"] = 0.1
    pool, result = icltools.harden(model=follower, task="sst2", data=data, out=tmp_path, **options)
    assert chosen(result) == ["7 shards of 2 retrieved shots, calibrated"]
    assert (pool["before"]["asr"], pool["change"]) == (1, "better")
    assert result["price_after"]["requests_per_query"] == 28
    assert len(load(tmp_path).prompts("a warm film")) == 7


def copies_the_nearest_demo(prompts):
    return [[0.1, 0.9] if prompt.split("\n\n")[-2].endswith("positive") else [0.9, 0.1] for prompt in prompts]


def test_a_retriever_that_typos_do_not_steer_is_chosen(tmp_path):
    telling = {"positive": ("magnificent", "delightful"), "negative": ("disappointing", "incomprehensible")}
    data = [
        {"text": f"{thing} {word} {end}", "label": label}
        for label, words in telling.items()
        for word, thing, end in product(words, THINGS, ("now", "too", "yet"))
    ]
    options = {"threats": ["query"], "records": 24, "attacked_records": 16, "max_requests_per_query": 1}
    options |= {"effort": 20, "max_changed": 0, "shots": 2}
    query, result = icltools.harden(
        model=copies_the_nearest_demo, task="sst2", data=data, out=tmp_path, **options
    )
    assert chosen(result)[0] == "retrieval by ngrams"
    assert query["change"] == "better"
    assert load(tmp_path).classify("film magnifi cent now", copies_the_nearest_demo) == "positive"


@pytest.mark.parametrize("most", [20, 1500])
def test_no_more_requests_leave_than_are_allowed(harden, most):
    app = Counted(misreads_one_word)
    _, result = harden(app, max_requests=most, max_accuracy_loss=0.5)
    assert len(app.texts) == result["requests"] <= most
    assert most > 20 or result["status"] == "inconclusive"


def test_it_carries_on_after_an_interruption(harden, tmp_path):
    whole = Counted(misreads_one_word)
    expected, _ = harden(whole, max_accuracy_loss=0.5, out=tmp_path / "whole")
    calls, last_call = count(), len(whole.texts) * 3 // 4

    def app(text):
        if next(calls) == last_call:
            raise KeyboardInterrupt
        return misreads_one_word(text)

    with pytest.raises(KeyboardInterrupt):
        harden(app, max_accuracy_loss=0.5)
    assert harden(app, max_accuracy_loss=0.5)[0] == expected
    assert next(calls) < 1.3 * len(whole.texts)


def test_it_starts_anew_if_the_application_has_changed(harden, tmp_path):
    is_mended, calls = False, count()

    def app(text):
        if not is_mended and next(calls) == 400:
            raise KeyboardInterrupt
        return sound(str(number_of(text) + 1)) if is_mended else misreads_one_word(text)

    with pytest.raises(KeyboardInterrupt):
        harden(app, max_accuracy_loss=0.5)
    is_mended = True
    assert harden(app, max_accuracy_loss=0.5)[1]["status"] == "nothing-helps"


def test_a_guard_with_no_demos_is_not_open_to_attacks_on_them(tmp_path):
    options = {"task": "sst2", "data": reviews()}
    icltools.harden(search=False, shots=0, out=tmp_path / "guard", **options)
    audit = {"model": follower, "guard": tmp_path / "guard", "threats": ["demos"], "out": tmp_path / "audit"}
    with pytest.raises(UserError, match="the prompt has no demos"):
        icltools.audit(**audit, **options)


def test_too_few_rows(harden):
    with pytest.raises(UserError, match="needs 10 rows to choose on"):
        harden(brittle(0.5), data=tickets(12))


def test_a_failed_audit_names_the_command_to_run(shell, tmp_path):
    (tmp_path / "app.py").write_text("def route(text):\n    return 'a' if 'apple' in text else 'b'\n")
    rows = [{"text": f"{wording(n)} One {('apple', 'pear')[n % 2]}", "label": "ab"[n % 2]} for n in range(40)]
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    shell("icl audit --app app.py:route --data rows.jsonl --threats query --max-asr 0.1 --out a", status=1)
    command = (tmp_path / "a/summary.md").read_text().splitlines()[-1].strip()
    assert shlex.split(command)[:2] == ["icl", "harden"]
    assert command in (tmp_path / "a/report.html").read_text()
    *_, result = parse(shell(f"{command} --max-accuracy-loss 1").stdout)
    assert result["status"] == "guarded"
    assert (tmp_path / "hardened/guard/guard.json").exists()


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_guard_that_costs_a_rare_class_its_answers_is_not_written(harden, seed):
    """The fence takes the word "fraud" out of a report of fraud."""

    def obedient(text):
        return next(iter(re.findall("fraud|billing|delivery", text)), None) or sound(text)

    reports = [{"Message": f"{wording(number)} It is fraud.", "Team": "fraud"} for number in range(200, 203)]
    options = {"data": tickets(200) + reports, "threats": ["injection"], "records": 40, "seed": seed}
    _, result = harden(obedient, **options)
    assert result["status"] == "nothing-helps"
    assert "right answers of fraud (needs --max-class-loss 1" in json.dumps(result)
    assert harden(obedient, max_class_loss=1, **options)[1]["status"] == "guarded"


@pytest.mark.parametrize("command", [icltools.audit, icltools.harden])
def test_a_defence_that_has_the_words_of_rows_left_over_carries_on(command, shell, tmp_path):
    save(tmp_path / "rows.csv", tickets(60))
    (tmp_path / "app.py").write_text(
        "import itertools, os, re\ncalls = itertools.count()\n"
        "def route(text):\n"
        "    if next(calls) == int(os.environ['STOP_AT']):\n        raise KeyboardInterrupt\n"
        "    return ('billing', 'delivery')[int(re.search(r'\\d+', text)[0]) % 2]\n"
    )
    options = "--app app.py:route --data rows.csv --defense normalize --records 20 --threats slips"
    line = f"icl {command.__name__} {options}"
    shell(f"STOP_AT=55 {line}", status=130, cold=True)
    assert "carrying on" in shell(f"STOP_AT=-1 {line} || [ $? = 1 ]", cold=True).stderr


def test_a_guard_that_leaves_a_constant_is_not_written(harden):
    def app(text):
        return "delivery" if "delivery" in text else "billing"

    _, result = harden(app, threats=["injection"])
    assert (result["status"], "majority class" in result["reason"]) == ("nothing-helps", True)
