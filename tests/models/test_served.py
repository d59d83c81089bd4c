"""The served back end against a stand-in: faults, and the shapes of servers that are not run here."""

import json

import pytest

import icltools
from icltools import UserError
from tests.helpers import row
from tests.models import stand_in
from tests.models.stand_in import Server

RECORDS = [row(str(i), f"a {word} film {i}", demos=[]) for i, word in enumerate(["fine", "dull"] * 4)]


@pytest.fixture
def serve():
    servers = []

    def start(shape):
        servers.append(server := Server(shape))
        return server, {"model": "served", "endpoint": server.url}

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.mark.parametrize(
    ("shape", "chat", "way"), [("vllm", False, "forced"), ("echo", False, "echo"), ("top", True, "top")]
)
def test_each_documented_shape_gives_the_models_probabilities(shape, chat, way, serve):
    server, options = serve(shape)
    scored = list(icltools.score(RECORDS, chat=chat, **options))
    assert [each["probs"]["positive"] for each in scored] == pytest.approx([6 / 7, 1 / 7] * 4)
    assert {(r["run"]["engine"], r["run"]["tokens"] / r["run"]["requests"]) for r in scored} == {(way, 7)}
    assert 1 < server.most_active <= 4


def test_a_label_outside_the_top_list_gets_no_made_up_probability(serve):
    with pytest.raises(UserError, match=r"only its 20 likeliest tokens.*--answers text"):
        list(icltools.score([{**RECORDS[0], "task": "trec", "label": "human"}], chat=True, **serve("top")[1]))


def test_a_server_without_probabilities_says_so_before_any_work_and_its_text_is_read(serve):
    server, options = serve("text")
    with pytest.raises(UserError, match=r"no way to give the labels' probabilities.*--answers text"):
        list(icltools.score(RECORDS, **options))
    assert not [body for body in server.answered if "Review" in body]
    scored = icltools.score(RECORDS, answers="text", chat=True, **options)
    assert [(each["pred"], "probs" in each) for each in scored] == [
        ("positive", False),
        ("negative", False),
    ] * 4


def test_the_name_is_checked_and_neither_address_nor_key_is_stored_or_taken_from_a_record(serve, monkeypatch):
    server, options = serve("echo")
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-this-server")
    with pytest.raises(UserError, match="serves served, and not other"):
        list(icltools.score(RECORDS, model="other", endpoint=server.url))
    monkeypatch.setenv("ICL_API_KEY", "secret")
    (record,) = icltools.score(RECORDS[:1], **options)
    assert server.keys == {None, "Bearer secret"}
    assert "secret" not in json.dumps(record) and "127.0.0.1" not in json.dumps(record)
    with pytest.raises(UserError, match="was served; give --endpoint"):
        list(icltools.score([record]))
    monkeypatch.setenv("ICL_ENDPOINT", server.url)
    assert next(icltools.score([record]))["probs"] == record["probs"]


@pytest.mark.parametrize("fault", [429, 503, "drop", "cut", "slow"])
def test_a_passing_fault_is_retried(fault, serve):
    server, options = serve("echo")
    server.faults += [None, fault]
    assert [each["pred"] for each in icltools.score(RECORDS[:2], request_timeout=1, **options)] == [
        "positive",
        "negative",
    ]
    assert not server.faults


def test_a_dead_server_loses_nothing_and_nothing_is_paid_twice(serve, tmp_path):
    server, options = serve("echo")
    options |= {"recipe": "textbugger", "min_similarity": 0, "target": "negative"}
    whole, cost = list(icltools.attack(RECORDS, out=tmp_path / "whole", **options)), len(server.answered)
    server.answered.clear()
    server.faults += [None] * (cost // 2) + [503] * 100
    with pytest.raises(UserError, match="the same command with --out carries on"):
        icltools.attack(RECORDS, out=tmp_path / "out", **options)
    server.faults.clear()
    resumed = list(icltools.attack(RECORDS, out=tmp_path / "out", **options))
    assert [each["attack"] for each in resumed] == [each["attack"] for each in whole]
    assert cost < len(server.answered) <= cost + 4 + 12  # kept replies and stored records are checked
    assert len(server.answered) - sum(record["run"]["requests"] for record in resumed) in range(3)
    assert not list(tmp_path.glob("*replies"))


@pytest.mark.parametrize("refuses", [False, True])
def test_a_chat_has_thinking_off_where_the_server_takes_that(refuses, serve):
    server, options = serve("text")
    server.faults += [400] * refuses
    list(icltools.score(RECORDS, chat=True, answers="text", concurrency=1, **options))
    assert ['"enable_thinking": false' in body for body in server.answered] == [not refuses] * 8


def test_a_request_that_is_refused_is_one_records_error(serve):
    server, options = serve("echo")
    server.faults += [None, 400, None, 400]
    (record,) = icltools.score(RECORDS[:1], keep_going=True, **options)
    assert "status 400" in record["error"]["message"]


def test_kept_replies_of_a_server_that_has_changed_are_not_used(serve, tmp_path, monkeypatch):
    server, options = serve("echo")
    server.faults += [None] * 9 + [503] * 100
    with pytest.raises(UserError):
        icltools.score(RECORDS, out=tmp_path / "out", **options)
    server.faults.clear()
    usual = stand_in.logprobs
    monkeypatch.setattr(stand_in, "logprobs", lambda prompt: usual("dull" if "fine" in prompt else "fine"))
    scored = icltools.score(RECORDS, out=tmp_path / "out", **options)
    assert [record["probs"]["positive"] for record in scored] == pytest.approx([1 / 7, 6 / 7] * 4)
