"""The two stand-ins in tests/faults: a server's bad moments, and the habits of servers that are not run."""

import json
import signal
import subprocess
import sys
from functools import partial
from urllib.request import urlopen

import pytest
import tenacity

import icltools
from icltools import UserError
from tests.helpers import FAULTS, fault, row, wait_for, write
from tests.models.stand_in import Server

WORDS = ["fine", "dull", "warm and really rather quiet", "flat"]
RECORDS = [
    row(str(i), f"a {WORDS[i % 4]} film {i}", ["positive", "negative"][i % 2], demos=[]) for i in range(24)
]
LABELS = [record["label"] for record in RECORDS]


@pytest.fixture(scope="module")
def address():
    servers = {
        name: subprocess.Popen([sys.executable, FAULTS / f"{name}.py"], stdout=subprocess.PIPE, text=True)
        for name in ("flaky_server", "server")
    }
    yield {name: f"http://127.0.0.1:{int(server.stdout.readline())}" for name, server in servers.items()}
    for server in servers.values():
        server.kill()
        server.communicate()


@pytest.fixture
def flaky(address):
    """The options for a mode. A suffix after a hyphen gives the mode a new count."""
    return lambda mode: {"model": "m", "endpoint": f"{address['flaky_server']}/{mode}/v1", "chat": True}


@pytest.fixture
def counts(address):
    return lambda mode: json.load(urlopen(f"{address['flaky_server']}/count/{mode}"))


@pytest.fixture
def ask(address):
    def score(model, name="review.jsonl", **options):
        return next(icltools.score(fault(name), model=model, endpoint=f"{address['server']}/v1", **options))

    return score


@pytest.mark.parametrize(
    "mode", ["html", "half", "err200", "nulllp", "nullval", "abort", "r500", "drop", "cut"]
)
def test_a_bad_moment_changes_no_probability(mode, flaky):
    scored, steady = (list(icltools.score(RECORDS, **flaky(name))) for name in (mode, "steady"))
    assert [record["probs"] for record in scored] == [record["probs"] for record in steady]


@pytest.mark.parametrize("mode", ["abort-text", "parts", "quota"])
def test_a_bad_moment_changes_no_written_answer(mode, flaky):
    assert [record["pred"] for record in icltools.score(RECORDS, answers="text", **flaky(mode))] == LABELS


def test_a_long_retry_after_is_waited_for(flaky, monkeypatch):
    waits = []
    monkeypatch.setattr(tenacity.nap.time, "sleep", waits.append)
    with pytest.raises(UserError, match="status 429"):
        list(icltools.score(RECORDS, concurrency=1, **flaky("w429")))
    assert len(waits) == 8 and waits[0] > 100


@pytest.mark.parametrize("answers", ["probs", "text"])
def test_a_refused_candidate_is_lost_alone_and_nothing_is_paid_twice(answers, flaky, counts):
    mode = f"edge-{answers}"
    attacked = list(icltools.attack(RECORDS, recipe="forge-demo", answers=answers, **flaky(mode)))
    (figures,) = icltools.summarize(attacked)
    assert (figures["clean_accuracy"], figures["n_errors"]) == (1, 0)
    assert "maximum context length" in str(figures["warnings"])
    repeats = sum(record["run"]["repeats"] for record in attacked)
    refused = sum(record["attack"].get("unreadable", {}).get("count", 0) for record in attacked)
    # Beside each refused request, one that has worked shows that the server is up.
    assert refused <= counts(mode)["answered"] - counts(mode)["distinct"] - repeats <= 2 * refused


def test_one_refused_record_does_not_make_its_batch_be_paid_twice(flaky, counts):
    records = [*RECORDS[:12], row("long", "very " * 700, demos=[]), *RECORDS[12:]]
    scored = list(icltools.score(records, keep_going=True, answers="text", concurrency=1, **flaky("long")))
    assert [record["id"] for record in scored if "error" in record] == ["long"]
    assert counts("long") == {"req": 27, "answered": 25, "distinct": 24}


def test_no_part_of_a_key_is_shown_and_a_line_end_is_no_part_of_it(flaky, monkeypatch):
    key = "sk-" + "".join(f"Z{i}q" for i in range(80))
    monkeypatch.setenv("ICL_API_KEY", key + "\r")
    with pytest.raises(UserError, match="bad header") as caught:
        list(icltools.score(RECORDS, keep_going=True, **flaky("key400")))
    assert not [start for start in range(len(key) - 6) if key[start : start + 6] in str(caught.value)]


def test_ctrl_c_ends_a_hung_request_at_once(flaky, counts, tmp_path):
    command = ["icl", "score", "--model", "m", "--chat", "--endpoint", flaky("hang")["endpoint"]]
    heeds_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job would ignore it
    process = subprocess.Popen([*command, write(tmp_path / "in", RECORDS)], preexec_fn=heeds_ctrl_c)
    try:
        wait_for(lambda: counts("hang")["req"] > 10)
        process.send_signal(signal.SIGINT)
        assert process.wait(150) != 0
    finally:
        process.kill()


@pytest.mark.parametrize("model", ["newer", "thinker"])
def test_a_reasoning_model_answers(model, ask):
    assert ask(model, chat=True, answers="text")["pred"] == "positive"


def test_a_reply_that_is_all_thought_says_that_it_was_cut_short(ask):
    assert "cut short" in ask("reasoner", chat=True, answers="text")["unreadable_reply"]["cause"]


def test_a_chats_paragraphs_are_all_read(ask):
    assert ask("paragraphs", "boxes.jsonl", chat=True)["pred"] == "12"


def test_two_tokens_with_one_text_are_added(ask):
    assert ask("vllm-twins", chat=True)["probs"]["positive"] == pytest.approx(0.724 / 0.804)


@pytest.mark.parametrize("model", ["llama", "vllm", "vllm-after", "llama-proxy"])
def test_each_completion_server_gives_the_true_probability(model, ask):
    assert ask(model)["probs"]["positive"] == pytest.approx(0.9)


class Picky(Server):
    """Refuses a request for which `objection` gives words, and passes each reply through `change`."""

    def __init__(self, shape, objection=lambda body: None, change=lambda reply: reply):
        self.objection, self.change = objection, change
        super().__init__(shape)

    def reply(self, path, body):
        if "completions" not in path:
            return super().reply(path, body)
        if words := self.objection(body):
            return {"error": {"code": 400, "message": words}}
        return self.change(super().reply(path, body))

    def score(self, **options):
        try:
            (record,) = icltools.score(RECORDS[:1], model="served", endpoint=self.url, **options)
            return record, json.loads(self.answered[-1])
        finally:
            self.shutdown()
            self.server_close()


def test_a_request_is_greedy_and_takes_the_users_fields():
    record, body = Picky("text").score(
        chat=True, answers="text", request={"seed": 7, "reasoning_effort": None}
    )
    assert (body["temperature"], body["repetition_penalty"], body["seed"]) == (0, 1, 7)
    assert "reasoning_effort" not in body and record["setup"]["stages"][-1]["request"]["seed"] == 7


def test_a_refused_temperature_is_left_out_with_a_warning(caplog):
    server = Picky("text", lambda body: "temperature" in body and "'temperature' does not support 0")
    record, body = server.score(chat=True, answers="text")
    assert (record["pred"], body["reasoning_effort"]) == ("positive", "none") and "may vary" in caplog.text


def test_a_service_that_allows_five_tokens_gets_asked_for_five():
    server = Picky("top", lambda body: body["top_logprobs"] > 5 and "top_logprobs must be at most 5")
    assert server.score(chat=True)[0]["probs"]["positive"] == pytest.approx(6 / 7)


def test_a_server_that_marks_spaces_in_its_own_way():
    def marked(reply):
        logprobs = reply["choices"][0]["logprobs"]
        logprobs["tokens"] = [token.replace(" ", "▁") for token in logprobs["tokens"]]
        return reply

    assert Picky("echo", change=marked).score()[0]["probs"]["positive"] == pytest.approx(6 / 7)


def test_a_token_that_the_server_leaves_out_is_explained():
    def omits(reply):
        is_positive = reply["choices"][0]["text"] == " positive"
        return {"choices": [{"text": "", "logprobs": {"content": []}}]} if is_positive else reply

    with pytest.raises(UserError, match="ends inside a character"):
        Picky("vllm", change=omits).score()


def test_ollama_is_refused_without_chat_and_warned_of_with_it(caplog):
    def ollama():
        return Picky("text", change=lambda reply: {**reply, "system_fingerprint": "fp_ollama"})

    with pytest.raises(UserError, match="give --chat"):
        ollama().score(answers="text")
    ollama().score(answers="text", chat=True)
    assert "cuts a long prompt" in caplog.text
