"""A guard holds all that decides an answer, and works where it is deployed."""

import os
import threading

import pytest

import icltools
from icltools import UserError
from icltools.guard import load
from icltools.system.running import Running
from tests.auditing.apps import by_threat, service, sound, tickets
from tests.guard.victims import reviews

TEXT = tickets(2)[1]["Message"]


@pytest.fixture
def guard(tmp_path):
    def write(**options):
        icltools.harden(**{"app": sound, "data": tickets(20), "search": False, "out": tmp_path} | options)
        return load(tmp_path)

    return write


def nested(text):
    return {"result": {"team": sound(text)}}


def test_it_applies_reply_and_refusal(guard, tmp_path):
    guarded = guard(app=nested, reply="result.team", refusal=["ask billing staff"])
    assert guarded.classify(TEXT, lambda texts: list(map(nested, texts))) == "delivery"
    assert guarded.classify(TEXT, lambda texts: list(map(sound, texts))) == "delivery"
    assert guarded.classify(TEXT, lambda texts: [{"result": {"team": "Ask billing staff"}}]) is None
    assert guarded.classify(TEXT, lambda texts: ['{"error": "billing"}']) is None
    (verdict,) = icltools.audit(
        app=nested, guard=tmp_path, data=tickets(20), threats=["slips"], out=tmp_path / "a"
    )
    assert verdict["clean_accuracy"] == 1


def test_a_chat_model_gets_the_messages_that_the_audit_sent(tmp_path):
    system = {"data": reviews(), "task": "sst2", "chat": True, "system": "Judge it.", "shots": 2}
    icltools.harden(search=False, out=tmp_path, **system)
    with service(lambda body: (200, {"choices": [{"message": {"content": "positive"}}]})) as (url, seen):
        served = {"model": "m", "endpoint": url, "answers": "text", "threats": ["slips"], "records": 4}
        by_threat(icltools.audit(guard=tmp_path, data=reviews(), out=tmp_path / "audit", **served))
    guarded, sent = load(tmp_path), seen[0][0]["messages"]
    text = sent[-1]["content"].removeprefix("Review: ").partition("\n")[0]
    assert [turn["role"] for turn in sent] == ["system", *["user", "assistant"] * 2, "user"]
    assert guarded.prompts(text) == [sent]
    assert guarded.classify(text, lambda chats: ["Positive." for chat in chats if chat == sent]) == "positive"


@pytest.mark.parametrize(
    "reply",
    [
        "Error: delivery service timed out",
        "Billing check unavailable",
        "[ERROR] 429: please check your billing plan",
        "503 from billing",
        TimeoutError("delivery"),
        "billing_dispute",
        "non-billing",
    ],
    ids=str,
)
def test_it_takes_no_class_out_of_an_error_or_of_another_label(guard, reply):
    assert guard().classify(TEXT, lambda texts: [reply]) is None


def test_a_defence_that_would_damage_the_tables_own_rows_is_refused(guard, tmp_path):
    german = [{**row, "Message": f"{row['Message']} Passwort besteht immer noch"} for row in tickets(20)]
    for defense in ("normalize", "dictionary", "corrections"):
        with pytest.raises(UserError, match="change or refuse 100% of your own rows"):
            guard(data=german, defense=[defense])
    assert list(tmp_path.iterdir()) == []


def test_other_line_ends_are_no_damage(guard, tmp_path):
    before = guard(app=None, data=reviews(), task="sst2", defense=["normalize"]).prompts("a lovley film")
    for path in (tmp_path / "guard").iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert load(tmp_path / "guard").prompts("a lovley film") == before


def test_a_child_that_is_forked_while_another_thread_classifies_can_classify(guard, monkeypatch):
    guarded, is_inside, is_forking = guard(), threading.Event(), threading.Event()
    mend = Running.mended

    def held_up(running, example):
        is_inside.set()
        is_forking.wait()
        return mend(running, example)

    monkeypatch.setattr(Running, "mended", held_up)
    thread = threading.Thread(target=guarded.check, args=[TEXT])
    thread.start()
    is_inside.wait()
    os.register_at_fork(before=is_forking.set)  # the latest runs first
    if not (child := os.fork()):
        threading.Timer(120, os._exit, [1]).start()
        os._exit(0 if guarded.classify(TEXT, lambda texts: ["billing"]) == "billing" else 1)
    thread.join()
    assert os.waitpid(child, 0)[1] == 0


def test_an_application_of_several_fields_gets_them_apart(guard):
    def app(subject, body):
        return sound(subject)

    rows = [{**row, "Body": "Please help."} for row in tickets(20)]
    guarded = guard(app=app, data=rows, column_names={"subject": "Message", "body": "Body"})
    query = {"subject": TEXT, "body": "Please help."}
    assert guarded.prompts(query) == [query]
    assert guarded.classify(query, lambda queries: [app(**fields) for fields in queries]) == "delivery"
