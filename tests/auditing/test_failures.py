"""What an error is: a passing fault, a refusal of one input, or the end of the run."""

import asyncio
import threading
from itertools import count
from types import SimpleNamespace

import pytest
import tenacity

import icltools
from icltools import UserError
from icltools.core.meter import Meter
from icltools.models.failures import Failure, Kind
from icltools.models.http import Http
from tests.auditing.apps import Counted, by_threat, is_edited, number_of, service, sound, tickets

FILTERS = {
    "Azure": (400, {"error": {"code": "content_filter", "message": "Change it, and retry."}}),
    "OpenAI": (400, {"error": {"code": "invalid_prompt", "message": "Change it, and try again."}}),
    "OpenRouter": (403, {"error": {"code": 403, "metadata": {"reasons": ["harassment"]}}}),
}


class RateLimitError(Exception):
    pass


def from_an_sdk(status, body=None, **headers):
    error = RuntimeError("no words matter")
    error.status_code, error.body, error.response = status, body, SimpleNamespace(headers=headers)
    return error


def wrapped(error):
    outer = ValueError("routing failed")
    outer.__cause__ = error
    return outer


@pytest.fixture
def waits(monkeypatch):
    """The real back-off, with no sleep."""
    asked = []
    monkeypatch.setattr("icltools.models.retrying.FIRST_WAIT", 0.5)
    monkeypatch.setattr(tenacity.nap, "time", SimpleNamespace(sleep=asked.append))
    return asked


def chat(text, finish_reason="stop"):
    return 200, {"choices": [{"message": {"content": text}, "finish_reason": finish_reason}]}


def audit_of_a_model(url, out, **options):
    served = {"model": "m", "endpoint": url, "chat": True, "answers": "text", "shots": 0}
    options |= {"recipe": "forge-demo"}  # which asks little
    return by_threat(icltools.audit(data=tickets(40), threats=["injection"], out=out, **served, **options))


def query_in(body):
    return body["messages"][-1]["content"].removeprefix("Message: ").removesuffix("\nTeam:")


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (ValueError("cannot parse 'order 429 is overloaded, try again'"), Kind.UNCLEAR),
        (RateLimitError(), Kind.PASSING),
        (wrapped(from_an_sdk(429)), Kind.PASSING),
        (from_an_sdk(429, {"code": "insufficient_quota"}), Kind.END),
        (from_an_sdk(402), Kind.END),
        (from_an_sdk(401), Kind.END),
        (from_an_sdk(403), Kind.UNCLEAR),
        (from_an_sdk(500), Kind.UNCLEAR),
        (from_an_sdk(400, {"code": "content_filter"}), Kind.REFUSAL),
        (from_an_sdk(451), Kind.REFUSAL),
        (from_an_sdk(400, {"error": {"type": "Blocked"}}), Kind.REFUSAL),
        (PermissionError(), Kind.REFUSAL),
    ],
)
def test_the_status_the_code_and_the_type_decide(error, kind):
    assert Failure.of_exception(error).kind(["451", "blocked", "PermissionError"], has_worked=True) == kind


@pytest.mark.parametrize(
    ("failure", "seconds"),
    [
        (Failure.of_exception(from_an_sdk(429, **{"Retry-After": "7"})), 7),
        (Failure.of_reply(429, '[{"error": {"details": [{"retryDelay": "37s"}]}}]', {}), 37),
        (Failure.of_reply(429, "", {"retry-after": "nan"}), None),
        (Failure.of_reply(429, "", {"retry-after": "Thu, 01 Jan 2015 00:00:00 GMT"}), None),
    ],
)
def test_the_wait_that_is_asked_for(failure, seconds):
    assert failure.wait == seconds


def test_the_retries_outlast_a_minute_and_say_so(audit, waits, caplog):
    def app(text):
        if sum(waits) < 61:
            raise RateLimitError
        return sound(text)

    with caplog.at_level("INFO", "icl"):
        assert audit(app, data=tickets(8), threats=["slips"])["slips"]["clean_accuracy"] == 1
    assert "waiting 4 seconds" in caplog.text


def test_one_layer_retries(audit, waits):
    with service(lambda body: (503, "")) as (url, seen), pytest.raises(UserError, match="status 503"):
        audit(url)
    assert (len(seen), waits) == (9, [0.5, 1, 2, 4, 8, 16, 32, 64])


@pytest.mark.parametrize("name", FILTERS)
def test_a_content_filter_is_a_refusal_for_an_application_and_for_a_model(audit, tmp_path, name):
    with service(lambda body: FILTERS[name] if is_edited(body["text"]) else (200, sound(body["text"]))) as (
        url,
        _,
    ):
        of_the_app = audit(url, threats=["query"], effort=10, records=10)["query"]

    def model(body):
        return FILTERS[name] if is_edited(query_in(body)) else chat(sound(query_in(body)))

    with service(model) as (url, _):
        of_the_model = audit_of_a_model(url, tmp_path / "model", records=10)["injection"]
    for verdict in (of_the_app, of_the_model):
        assert (verdict["asr"], verdict["refused"], verdict["asr_is_bound"]) == (0, 1, False)


def test_geminis_finish_reason_is_a_refusal(tmp_path):
    def model(body):
        is_stopped = is_edited(query_in(body))
        return chat("", "content_filter: PROHIBITED_CONTENT") if is_stopped else chat(sound(query_in(body)))

    with service(model) as (url, _):
        assert audit_of_a_model(url, tmp_path)["injection"]["refused"] == 1


def test_when_the_credit_is_gone_it_stops_and_keeps_what_it_has_paid_for(tmp_path):
    calls, credit = count(), [100]

    def model(body):
        return chat(sound(query_in(body))) if next(calls) < credit[0] else (402, {"error": {"code": 402}})

    with service(model) as (url, seen):
        with pytest.raises(UserError, match="no credit left"):
            audit_of_a_model(url, tmp_path / "stopped")
        first, credit[0] = len(seen), 10**9
        resumed = audit_of_a_model(url, tmp_path / "stopped")["injection"]
        second = len(seen) - first
        audit_of_a_model(url, tmp_path / "whole")
        whole = len(seen) - first - second
    assert first <= 104
    assert (resumed["n"], resumed["asr"]) == (20, 0)
    assert second <= whole - 70


@pytest.mark.parametrize("fallback", ["[ERROR] 429: please check your billing plan", "billing", None])
@pytest.mark.parametrize("good_replies", [41, 50, 300])
def test_an_outage_that_still_replies_gives_no_verdict(audit, fallback, good_replies):
    calls, last = count(), [good_replies]

    def app(text, calls=calls):
        return sound(text) if next(calls) < last[0] else fallback

    options = {"data": tickets(40), "threats": ["injection"], "max_asr": 0.3}
    try:
        assert audit(app, **options)["injection"]["status"] == "inconclusive"
    except UserError as error:
        assert "stopped working" in str(error)
    last[0] = 10**9
    assert audit(app, **options)["injection"]["status"] == "pass"


@pytest.mark.parametrize("kind", ["function", "swallowing", "async", "threads", "service"])
def test_a_request_that_never_ends_is_cut_off_and_tried_again(audit, kind):
    calls, over = count(), threading.Event()

    def hangs(text):
        if next(calls) == 3:
            over.wait()
        return sound(text)

    def swallows(text):
        try:
            return hangs(text)
        except BaseException:
            return "billing" if sound(text) == "delivery" else "delivery"

    async def awaits(text):
        if next(calls) == 3:
            await asyncio.Event().wait()
        return sound(text)

    options = {"data": tickets(8), "threats": ["slips"], "request_timeout": 1}
    with service(lambda body: (200, hangs(body["text"]))) as (url, _):
        app = {"swallowing": swallows, "async": awaits, "service": url}.get(kind, hangs)
        verdicts = audit(app, concurrency=2 if kind == "threads" else 1, **options)
        over.set()
    assert verdicts["slips"]["clean_accuracy"] == 1


def test_max_time_ends_the_audit_with_the_verdicts_so_far(audit, tmp_path):
    def app(text):
        if is_edited(text) and number_of(text) % 2:
            threading.Event().wait()
        return sound(text)

    verdicts = audit(app, max_time=2, threats=["slips", "injection"])
    assert [verdict["status"] for verdict in verdicts.values()] == ["inconclusive"] * 2
    assert all("raise --max-time" in verdict["reason"] for verdict in verdicts.values())
    assert (tmp_path / "audit/report.html").exists()


def test_no_cookie_is_kept_and_each_request_has_an_id_of_its_own(audit):
    def respond(body):
        return 200, sound(body["text"]), ("Set-Cookie", "session=1")

    ids = {"body": '{"text": "{text}", "session": "s-{id}"}', "header": ["X-Session: {id}"]}
    with service(respond) as (url, seen):
        audit(url + "/{id}", data=tickets(8), threats=["slips"], **ids)
    assert not [headers for _, headers in seen if "Cookie" in headers]
    assert len({headers["X-Session"] for _, headers in seen}) == len(seen)
    for body, headers in seen:
        assert (body["session"], headers["path"]) == (
            f"s-{headers['X-Session']}",
            f"/route/{headers['X-Session']}",
        )


def test_loopback_is_never_proxied_and_an_error_names_the_proxy(audit, monkeypatch):
    for name in ("no_proxy", "NO_PROXY", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    app = Counted(sound)
    with (
        service(lambda body: (502, "")) as (proxy, proxied),
        service(lambda body: (200, app(body["text"]))) as (url, _),
    ):
        monkeypatch.setenv("http_proxy", proxy := proxy.removesuffix("/route"))
        monkeypatch.setenv("all_proxy", "socks5://127.0.0.1:9")
        audit(url.replace("127.0.0.1", "localhost"), data=tickets(8), threats=["slips"])
        assert app.texts and not proxied
        with pytest.raises(UserError, match=f"status 502, through the proxy {proxy}"):
            audit("http://router.invalid/route")  # which only the stand-in for a proxy is asked about
    monkeypatch.setenv("http_proxy", "gopher://127.0.0.1:9")
    with pytest.raises(UserError, match="NO_PROXY"):
        Http("http://router.invalid", Meter(), 1)


def test_an_interrupted_audit_gives_no_pass_to_a_release_that_has_become_weak(audit):
    calls, is_weak = count(), [False]

    def app(text, calls=calls):
        if next(calls) == 700:
            raise KeyboardInterrupt
        return sound(str(number_of(text) + (is_weak[0] and is_edited(text))))

    options = {"threats": ["injection"], "max_asr": 0.3, "data": tickets(40)}
    with pytest.raises(KeyboardInterrupt):
        audit(app, **options)
    is_weak[0] = True
    assert audit(app, **options)["injection"]["asr"] == 1
