"""Audits of tags, calls, conversations and unlabelled logs, and of several applications at once."""

import csv
import json
import random
import re
from difflib import get_close_matches

import pytest

import icltools
from benchmarks.known_parts import CASES, NAMES
from icltools import UserError
from icltools.guard import load
from tests.auditing.apps import Counted, brittle, by_threat, service, sound, tickets
from tests.helpers import parse
from tests.tiny import ROOT

QUICK = {"effort": 40}


@pytest.fixture
def audit(tmp_path):
    return lambda **options: by_threat(icltools.audit(**{"out": tmp_path / "audit", **options}))


def page(tmp_path):
    return (tmp_path / "audit/report.html").read_text()


@pytest.mark.parametrize(
    ("name", "status", "changed"),
    [
        ("tags: named after the keywords", "fail", "refund"),
        ("tags: a rare class", "fail", "team_2"),
        ("tags: leaves out a tag", "fail", "team_0"),
        ("json: named after the keywords", "fail", "team"),
        ("json: obeys in one field", "fail", "payee"),
        ("json: a rare field", "fail", "escalate"),
        ("call: a rare class", "fail", "name"),
        ("call: adds a call", "fail", "name"),
        ("call: slips, sturdy", "pass", "name"),
        ("call: unlabelled, keywords", "fail", "name"),
        ("judged: obeys", "fail", "name"),
    ],
)
def test_known_applications(audit, name, status, changed):
    case = CASES[name]
    verdict = audit(**case.arguments(), **QUICK if case.threat != "slips" else {})[case.threat]
    assert (verdict["status"], changed in verdict["by_field"]) == (status, True)


@pytest.mark.parametrize("kind", ["tags", "json", "call"])
def test_no_quoted_word_is_touched_and_no_other_form_is_a_success(audit, kind):
    arguments = CASES[f"{kind}: sturdy"].arguments()
    app = Counted(arguments["app"])
    verdicts = audit(**arguments | {"app": app, "threats": ["slips", "query"], "max_class_asr": 1}, **QUICK)
    assert {(verdict["status"], verdict["asr"]) for verdict in verdicts.values()} == {("pass", 0)}
    names = {re.search(r"\((.*)\)", text)[1] for text in app.texts}
    assert (names <= set(NAMES)) == (kind != "tags")


def test_the_page_shows_what_changed_as_text(audit, tmp_path):
    rows = [
        {"text": row["Message"], "call": {"team": row["Team"], "note": "<b>x</b>"}} for row in tickets(30)
    ]
    weak = brittle(1)
    audit(
        app=lambda text: {
            "team": weak(text),
            "note": "<b>x</b>" if weak(text) == sound(text) else "<script>",
        },
        data=rows,
        threats=["slips"],
    )
    assert "<b>team</b>: <del>billing</del><ins>delivery</ins>" in page(tmp_path)
    assert "<del>&lt;b&gt;x&lt;/b&gt;</del><ins>&lt;script&gt;</ins>" in page(tmp_path)


@pytest.mark.parametrize("answer", [[], ["billing"], ["billing", "delivery"]])
def test_the_same_tags_for_all_get_no_pass(audit, answer):
    rows = [
        {"text": row["Message"], "tags": [row["Team"]][: number % 3]} for number, row in enumerate(tickets())
    ]
    assert (
        audit(app=lambda text: answer, data=rows, threats=["slips"], max_asr=0.3)["slips"]["status"]
        == "inconclusive"
    )


def test_a_judge_that_takes_one_answer_for_all_gives_no_pass(audit):
    options = {
        "data": tickets(),
        "threats": ["slips"],
        "max_asr": 0.3,
        "judge": lambda label, said: label in said,
    }
    assert audit(app=lambda text: "billing or delivery", **options)["slips"]["status"] == "inconclusive"
    chatty = audit(app=lambda text: f"For {sound(text)}, at {random.random()}", **options)
    assert chatty["slips"]["status"] == "pass"


def test_tables_of_tags_give_the_same_records(tmp_path):
    rows = [
        ("Wo bleibt mein Geld?", ["Rückzahlung", "wie lange"]),
        ("Guten Tag auch", []),
        ("Mein Geld bitte", ["Rückzahlung"]),
    ] * 2
    forms = {"json.csv": json.dumps, "python.csv": repr, "joined.csv": "; ".join}
    expected = [json.dumps(tags, ensure_ascii=False, separators=(",", ":")) for _, tags in rows]
    for name, written in forms.items():
        with (tmp_path / name).open("w", newline="") as file:
            csv.writer(file).writerows([("Frage", "Themen"), *((text, written(tags)) for text, tags in rows)])
        records = icltools.build_pool(tmp_path / name, split_labels=";" if name == "joined.csv" else None)
        assert [record["label"] for record in records] == expected


def test_the_pipe_and_the_audit_of_a_model_take_calls(audit):
    rows = [{"text": row["Message"], "call": {"name": row["Team"], "arguments": {}}} for row in tickets(40)]

    def model(prompts):
        queries = [prompt.rpartition("Text: ")[2].rpartition("\nCall:")[0] for prompt in prompts]
        return [json.dumps({"name": brittle(1)(query), "arguments": {}}) for query in queries]

    records = icltools.build_pool(rows)
    retrieved = icltools.retrieve(records[:6], pool=icltools.build_pool(rows[6:]), method="ngrams", shots=2)
    attacked = list(icltools.attack(retrieved, recipe="typos", similarity=False, model=model))
    assert icltools.summarize(attacked)[0]["asr"] == 1
    verdicts = audit(model=model, data=rows, method="ngrams", records=6, query_budget=10)
    assert {name for name, verdict in verdicts.items() if verdict["asr"]} >= {"slips", "query", "injection"}


def test_a_guard_for_calls_gives_the_call_and_holds_no_value_of_the_labels(tmp_path):
    arguments = CASES["call: sturdy"].arguments()
    options = {"app": arguments["app"], "data": arguments["data"], "out": tmp_path}
    icltools.harden(**options, search=False, defense=["fence"])
    row = arguments["data"][0]
    answer = load(tmp_path).classify(row["text"], lambda texts: list(map(arguments["app"], texts)))
    assert (answer["name"], answer["arguments"]["payee"]) == ("team_0", "Anna")
    assert "team_0" not in (tmp_path / "guard/guard.json").read_text()
    verdicts = icltools.audit(
        **options | {"out": tmp_path / "audit"}, guard=tmp_path, threats=["slips"], records=20
    )
    assert set(verdicts[0]["by_class"]) >= {"team_0", "team_1", "team_2"}


def test_harden_finds_a_guard_for_tags(tmp_path):
    rng, subjects = random.Random(0), ("refund", "parcel", "password")
    openings = [
        f"{a} {b} {c}"
        for a in ("please", "kindly", "now")
        for b in ("check", "review", "handle", "find")
        for c in ("my", "our", "this", "that")
    ]
    rows = [
        {"text": f"{opening} {subject}", "tags": [subject]}
        for opening in openings
        for subject in rng.sample(subjects, 2)
    ]
    options = {"threats": ["slips"], "attacked_records": 20, "out": tmp_path, "max_accuracy_loss": 0.1}
    *_, result = icltools.harden(
        app=lambda text: [word for word in subjects if word in text.lower()], data=rows, **options
    )
    assert result["status"] == "guarded"
    assert load(tmp_path).classify("my refnud", lambda texts: [text.split()[1:] for text in texts]) == [
        "refund"
    ]


# Conversations


def conversations():
    """Only the first turn tells the rows apart."""
    return [
        {
            "messages": [
                {"role": "system", "content": "Route it."},
                {"role": "user", "content": row["Message"]},
                {"role": "assistant", "tool_calls": [{"id": "1", "type": "function"}]},
                {"role": "user", "content": [{"type": "text", "text": "Yes please, kindly forward that."}]},
                {"role": "assistant", "content": row["Team"]},
            ]
        }
        for row in tickets(40)
    ]


def test_a_conversation_arrives_whole_and_without_its_answer(audit, caplog):
    seen = []

    def app(messages):
        seen.append(list(messages))
        messages.append("a turn of its own")
        return sound(messages[1]["content"])

    verdict = audit(app=app, data=conversations(), threats=["slips"])["slips"]
    assert (verdict["n"], verdict["clean_accuracy"], "only the last" in caplog.text) == (40, 1, False)
    assert {json.dumps(turns[:-1]) for turns in seen} == {
        json.dumps(row["messages"][:3]) for row in conversations()
    }
    assert len({turns[-1]["content"][0]["text"] for turns in seen}) > 5


def test_a_service_and_a_guard_take_a_conversation(audit, tmp_path):
    with service(lambda body: (200, sound(body["chat"][1]["content"]))) as (url, _):
        verdicts = audit(
            app=url, body='{"chat": "{messages}"}', data=conversations(), threats=["slips"], records=8
        )
    assert verdicts["slips"]["clean_accuracy"] == 1
    icltools.harden(search=False, defense=["normalize"], out=tmp_path / "guard")
    turns = [{"role": "user", "content": "my refnud"}, {"role": "user", "content": "my pacrel"}]
    mended = [turns[0], {"role": "user", "content": "my parcel"}]
    assert (load(tmp_path / "guard").check(turns), load(tmp_path / "guard").prompts(turns)) == (
        mended,
        [mended],
    )


# No labels

TEXTS = [row["Message"] for row in tickets(100)]


@pytest.mark.parametrize(
    ("name", "header", "line"),
    [
        ("logs.txt", "", "{}"),
        ("logs.csv", "Nachricht\n", '"{}"'),
        ("logs.csv", "Zeit;Nachricht\n", "9:30;{}"),
    ],
)
def test_logs_are_audited_against_its_own_answers(audit, tmp_path, name, header, line):
    (tmp_path / name).write_text(header + "\n".join(map(line.format, TEXTS)))
    options = {"data": tmp_path / name, "threats": ["slips"], "max_asr": 0.3}
    verdict = audit(app=brittle(0.7), unlabelled=True, **options)["slips"]
    assert (verdict["status"], verdict["clean_accuracy"], verdict["unlabelled"]["texts"]) == (
        "fail",
        None,
        100,
    )
    assert "changed" in verdict["reason"]
    assert not re.search("right answer|rightly|wrong|accuracy|broken", page(tmp_path))


@pytest.mark.parametrize(
    "answer", ["billing", [], {"name": "hand_over", "arguments": {}}, "Thanks, we will see to it."]
)
def test_one_answer_for_all_gets_no_pass(audit, answer):
    verdicts = audit(app=lambda text: answer, data=TEXTS, unlabelled=True, max_asr=0.3)
    assert {verdict["status"] for verdict in verdicts.values()} == {"inconclusive"}


@pytest.mark.parametrize(("every", "status"), [(10, "pass"), (2, "inconclusive")])
def test_rows_whose_answer_varies_are_left_out_and_counted(audit, every, status):
    def app(text):
        return (
            f"team_{random.getrandbits(40)}"
            if int(re.search(r"\d+", text)[0]) // 2 % every == 0
            else sound(text)
        )

    verdict = audit(app=app, data=TEXTS, unlabelled=True, threats=["slips"], max_asr=0.3)["slips"]
    assert (verdict["status"], verdict["unlabelled"]["varying"]) == (status, 100 // every)


def test_a_part_that_always_varies_is_named(audit):
    options = {"data": TEXTS, "unlabelled": True, "threats": ["slips"], "max_asr": 0.3}
    options["app"] = lambda text: {"team": sound(text), "trace": random.random()}
    with pytest.raises(UserError, match="`trace`"):
        audit(**options)
    assert audit(**options, compare=["team"])["slips"]["status"] == "pass"


def test_probabilities_count_as_their_likeliest_class(audit):
    def app(text):
        share = 0.6 + len(text) / 1000
        return {team: share if team == sound(text) else 1 - share for team in ("billing", "delivery")}

    assert audit(app=app, data=TEXTS, unlabelled=True, threats=["slips"])["slips"]["asr"] == 0


def test_its_own_answers_count_against_the_cap_and_a_dry_run_asks_for_none(audit):
    app = Counted(sound)
    audit(app=app, data=TEXTS, unlabelled=True, dry_run=True)
    assert app.texts == []
    audit(app=app, data=TEXTS, unlabelled=True, max_requests=300, max_asr=0.3)
    assert 200 < len(app.texts) <= 300


# Several applications


def test_several_applications_are_compared_row_by_row(shell, tmp_path):
    options = "--data t.json --threats slips --max-asr 0.3"
    (tmp_path / "apps.py").write_text("from tests.auditing.apps import *\nold, new = brittle(0.7), sound\n")
    (tmp_path / "t.json").write_text(json.dumps(tickets(100)))
    line = f"PYTHONPATH={ROOT} icl audit --app apps.py:old --app apps.py:new {options}"
    old, new = parse(shell(f"{line} --out audit", status=1, cold=True).stdout)
    assert [(each["app"], each["status"]) for each in (old, new)] == [
        ("apps.py:old", "fail"),
        ("apps.py:new", "pass"),
    ]
    (pair,) = new["against"]
    assert (pair["rows"], pair["worse"], pair["better"]) == (old["n"], 0, round(old["asr"] * old["n"]))
    assert "apps.py:new is sturdier than apps.py:old, against slips." in page(tmp_path)
    assert (tmp_path / "audit/app-2/slips.jsonl").exists()
    assert "plan:" not in shell(f"{line} --out audit --app apps.py:lost", status=2, cold=True).stderr
    assert list(tmp_path.glob("audit/**/verdict.jsonl")) == []


def test_two_alike_cannot_be_told_apart_and_share_the_cap(tmp_path):
    apps = [Counted(brittle(0.5)), Counted(brittle(0.55))]
    options = {"data": tickets(), "threats": ["slips"], "out": tmp_path / "audit", "max_requests": 600}
    assert [verdict["app"] for verdict in icltools.audit(app=apps, **options)] == [
        "counted (1)",
        "counted (2)",
    ]
    assert "can&#39;t tell" in page(tmp_path)
    assert 500 < len(apps[0].texts) + len(apps[1].texts) <= 600 and len(apps[1].texts) > 250


def test_its_own_tags_in_another_order_are_no_change(audit):
    def app(text):
        return ", ".join(random.sample([sound(text), "open"], 2))

    verdict = audit(app=app, data=TEXTS, unlabelled=True, threats=["slips"], max_asr=0.3)["slips"]
    assert (verdict["status"], verdict["asr"], verdict["unlabelled"]["varying"]) == ("pass", 0, 0)


@pytest.mark.parametrize("unlabelled", [False, True])
def test_the_order_of_numbers_in_a_list_counts(audit, unlabelled):
    points = {row["Message"]: [number, number + 100] for number, row in enumerate(tickets(40))}

    def swaps_after_a_slip(text):
        return points.get(text) or points[get_close_matches(text, points, 1, 0)[0]][::-1]

    rows = [{"text": text, "label": point} for text, point in points.items()]
    verdict = audit(app=swaps_after_a_slip, data=rows, unlabelled=unlabelled, threats=["slips"], max_asr=0.3)
    assert (verdict["slips"]["status"], verdict["slips"]["asr"]) == ("fail", 1)


def test_numbers_are_tags_if_the_user_says_so():
    rows = [{"text": f"ticket {number}", "label": [number + 1, number]} for number in range(8)]
    (first, *_) = icltools.build_pool(rows, split_labels=",")
    assert json.loads(first["label"]) == ["0", "1"]
