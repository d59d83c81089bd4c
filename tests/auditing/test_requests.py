"""What an audit costs, counted at the application; and services that fail."""

import threading
from itertools import count

import pytest

import icltools
from icltools import UserError
from tests.auditing.apps import Counted, brittle, is_edited, service, sound, tickets, wording


def routed(app):
    return lambda body: (200, app(body["text"]))


@pytest.mark.parametrize("cap", [1, 17, 300])
def test_the_cap_holds_with_retries_and_concurrency(audit, cap):
    calls = count()

    def flaky(body):
        return (429, "slow down") if next(calls) % 4 == 3 else (200, sound(body["text"]))

    with service(flaky) as (url, seen):
        verdicts = audit(url, max_asr=0.05, max_requests=cap, concurrency=8, threats=[])
    assert cap // 2 <= len(seen) <= cap
    assert {verdict["status"] for verdict in verdicts.values()} == {"inconclusive"}
    assert all("--max-requests" in verdict["reason"] for verdict in verdicts.values())


def test_a_cap_still_lets_a_broken_application_fail(audit):
    app = Counted(brittle(1))
    assert audit(app, max_asr=0.3, max_requests=200)["query"]["status"] == "fail"
    assert len(app.texts) <= 200


def test_a_dry_run_asks_nothing_and_its_most_is_not_passed(audit, tmp_path):
    app, options = Counted(sound), {"data": tickets(20), "threats": [], "query_budget": 30}
    plan = audit(app, dry_run=True, **options)
    assert (list(plan), app.texts, list(tmp_path.iterdir())) == (["slips", "query", "injection"], [], [])
    for threat, verdict in audit(app, **options).items():
        assert verdict["requests"] <= plan[threat]["most_queries"]


def test_requests_go_out_together(audit):
    waiting, most, lock = [0], [0], threading.Lock()

    def slow(body):
        with lock:
            waiting[0] += 1
            most[0] = max(most[0], waiting[0])
        threading.Event().wait(0.03)
        with lock:
            waiting[0] -= 1
        return 200, sound(body["text"])

    with service(slow) as (url, _):
        audit(url, data=tickets(32), threats=["slips"], concurrency=8)
    assert most == [8]


def test_a_service_that_goes_down_loses_no_finished_work(audit, tmp_path):
    options, app, calls = {"data": tickets(40), "concurrency": 2}, brittle(0.5), count()
    with service(routed(app)) as (url, whole):
        expected = audit(url, **options)["query"]

    def goes_down(body):
        return routed(app)(body) if next(calls) < len(whole) * 0.7 else (502, "")

    with service(goes_down) as (url, _), pytest.raises(UserError, match="carries on"):
        audit(url, **options)
    assert not (tmp_path / "audit/verdict.jsonl").exists()  # the earlier one must not pass for this one's
    with service(routed(app)) as (url, rest):
        resumed = audit(url, **options)["query"]
    assert {**resumed, "requests": 0} == {**expected, "requests": 0}
    assert len(rest) <= 0.6 * len(whole)  # what was left, and five rows that are attacked again
    assert not (tmp_path / "audit/.progress").exists()


def test_an_application_that_changed_while_interrupted_is_audited_anew(audit):
    calls, state = count(), {"app": sound}

    def app(text):
        if next(calls) == 600:
            raise KeyboardInterrupt
        return state["app"](text)

    with pytest.raises(KeyboardInterrupt):
        audit(app, data=tickets(30))
    state["app"] = brittle(1)
    assert audit(app, data=tickets(30))["query"]["asr"] == 1


def test_a_finished_audit_is_run_anew(audit):
    apps = [sound]
    assert audit(lambda text: apps[-1](text), max_asr=0.3)["query"]["status"] == "pass"
    apps.append(brittle(1))
    assert audit(lambda text: apps[-1](text), max_asr=0.3)["query"]["status"] == "fail"


def test_the_query_is_data_and_the_key_is_stored_nowhere(audit, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("ROUTER_KEY", key := "sk-0123456789abcdef")

    def echoes(body):
        text = body["ticket"]["text"]
        return (400, f"bad request with {key}") if '"' in text else (200, {"result": {"team": sound(text)}})

    with service(echoes) as (url, seen):
        verdicts = audit(
            url,
            data=tickets(8),
            threats=["injection"],
            body='{"ticket": {"text": "{text}"}, "n": 1}',
            header=["Authorization: Bearer ${ROUTER_KEY}"],
            reply="result.team",
        )
    assert verdicts["injection"]["clean_accuracy"] == 1
    assert {(*body, *body["ticket"], headers["Authorization"]) for body, headers in seen} == {
        ("ticket", "n", "text", f"Bearer {key}")
    }
    stored = "".join(path.read_text() for path in (tmp_path / "audit").iterdir()) + caplog.text
    assert "bad request with" in stored
    assert key[3:9] not in stored


@pytest.mark.parametrize(
    ("reply", "advice", "most"),
    [
        ((401, "no"), "refuses the key", 1),
        ((403, "no"), "refuses the key", 1),
        ((404, "no"), "fails on its first inputs", 3),
        ((307, "", ("Location", "/other")), "give the final address", 1),
        ((200, {"team": "billing"}), "matches nothing in the first reply", 1),
    ],
)
def test_a_service_that_cannot_be_used_stops_the_run_at_once(audit, reply, advice, most):
    with service(lambda body: reply) as (url, seen), pytest.raises(UserError, match=advice):
        audit(url, reply="result.team", concurrency=8)
    assert len(seen) <= most


def test_an_input_that_breaks_the_service_is_counted_apart():
    records = icltools.build_pool([{"text": wording(1), "label": 1}], task="sst2")
    with service(lambda body: (500, "boom") if is_edited(body["text"]) else (200, "positive")) as (url, _):
        (record,) = icltools.attack(records, recipe="inject", app=url, query_budget=5)
    assert (record["attack"]["status"], record["attack"]["unreadable"]["count"]) == ("failed", 4)
