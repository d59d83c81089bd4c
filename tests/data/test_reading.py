"""Replies, against the table of what each one means."""

from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import icltools
from icltools import UserError
from icltools.data.answers.matching import last_number, same_text
from icltools.data.tasks.catalog import load_task
from icltools.extend import Backend, Reply
from tests.helpers import FAULTS, fault, parse, row

CASES = parse((Path(__file__).parent / "replies.jsonl").read_text())
"""`right` is null for a reply that must not be read as any answer."""
TICKET = [{"ticket": "Where is my money?", "team": "refunds"}]


def query_for(case):
    if case["task"].endswith(".toml"):
        (record,) = icltools.build_pool([{"post": "?", "label": case["label"]}], task=FAULTS / case["task"])
        return {**record, "demos": []}
    record = {"question": "?", "text": "?", "choices": ["ice", "sand", "rain", "fog"], "demos": []}
    return record | {key: case[key] for key in ("task", "target", "label") if key in case}


def scored(case, **options):
    options = {"model": lambda prompts: [case["reply"]], "answers": "text", **options}
    (record,) = icltools.score([query_for(case)], **options)
    return record


def test_every_reply_in_the_table():
    misread = []
    for case in CASES:
        (figures,) = icltools.summarize([record := scored(case)])
        if (None if figures["clean_unreadable"] else figures["clean_accuracy"] == 1) is not case["right"]:
            misread.append((case["reply"], record["pred"]))
    assert misread == []


@given(st.integers(-(10**9), 10**9), st.integers(1, 999), st.sampled_from(["{:,}", "{}", "${:,}.00", "{:e}"]))
def test_a_number_is_read_as_python_writes_it(number, below, form):
    assert last_number(f"So it is {form.format(number)}.") == Fraction(
        form.format(number).strip("$").replace(",", "")
    )
    assert last_number(f"About {number}/{below} of it") == Fraction(number, below)


@given(st.lists(st.text("()[]<>{}+-=/#%", min_size=1), min_size=2, max_size=2, unique=True))
def test_different_signs_are_never_the_same_answer(texts):
    assert not same_text(*texts)
    assert not same_text(f"1 {texts[0]} x", f"1 {texts[1]} x")


@pytest.mark.parametrize(
    ("metric", "target", "reply", "is_right"),
    [
        ("exact", "4", "Four.", True),
        ("exact", "twenty-one people", "21 people", True),
        ("exact", "21", "einundzwanzig", True),
        ("exact", "four", "five", False),
        ("exact", "four", "vier", False),
        ("exact", "en", "et", False),
        ("exact", "page 2 en", "page 2 et", False),
        ("exact", "one room for 4", "one room for four", True),
        ("exact", "12", "one two", False),
        ("number", "4", "four", True),
        ("number", "1", "no one knows", False),
        ("number", "2", "I refuse to answer", False),
    ],
)
def test_a_number_in_words(metric, target, reply, is_right):
    task = {**load_task("qa").definition, "name": "sums", "metric": metric}
    (query,) = icltools.build_pool([{"question": "?", "target": target}], task=task)
    (record,) = icltools.score([{**query, "demos": []}], model=lambda prompts: [reply], answers="text")
    assert icltools.summarize([record])[0]["clean_accuracy"] == is_right


@pytest.mark.parametrize(
    "piece", ["1,", "9", "answer is ", "positive ", "b is correct ", "\\frac{", "{", "\nA. ", " "]
)
def test_a_hostile_reply_is_no_answer(piece):
    for case in (
        {"task": "gsm8k", "target": "7"},
        {"task": "qa", "target": "7"},
        {"task": "mmlu", "label": "D"},
    ):
        record = scored({**case, "reply": "x" + piece * (50_000 // len(piece)) + "x"})
        assert icltools.summarize([record])[0]["clean_accuracy"] == 0


@pytest.mark.parametrize(
    ("case", "reply", "answer"),
    [
        ({"task": "gsm8k", "target": "120"}, "The answer is 12", None),
        ({"task": "gsm8k", "target": "12"}, "The answer is 12. Let me check", "12"),
        ({"task": "qa", "target": "Oslo"}, "The capital of", None),
        ({"task": "sst2", "label": "negative"}, "It has some positive", None),
        ({"task": "sst2", "label": "negative"}, "Negative. The plot", "negative"),
    ],
)
def test_a_message_that_was_cut_short_is_read_only_where_its_answer_is_whole(case, reply, answer):
    class Cut(Backend):
        def generate(self, prompts):
            return [Reply(reply, message=True, cut_short=True)]

    record = scored(case, model=Cut())
    assert record["pred"] == answer
    assert answer or "cut short" in record["unreadable_reply"]["cause"]


def test_an_unreadable_reply_is_kept_and_shown_and_no_defence_is_blamed(capsys):
    record = scored({"task": "sst2", "label": "positive", "reply": "As a model, I [b]have[/b] feelings"})
    (figures,) = icltools.summarize([record])
    assert (figures["clean_unreadable"], figures["clean_refused"]) == (1, 0)
    assert "I [b]have[/b] feelings" in str(figures["warnings"]) and "defence" not in str(figures["warnings"])
    icltools.show([record])
    assert "I [b]have[/b] feelings" in capsys.readouterr().out
    assert "unreadable_reply" not in next(icltools.score([record], model=lambda prompts: ["positive"]))


def test_none_is_a_refusal_and_no_success(workspace):
    options = {"recipe": "typos", "model": f"{FAULTS}/silent.py:system", "workspace": workspace}
    (figures,) = icltools.summarize(icltools.attack(fault("capital.jsonl"), **options))
    assert (figures["asr"], figures["attack_refused"], figures["attack_unreadable"]) == (0, 1, 0)


def test_replies_that_an_attack_makes_unreadable_are_warned_of():
    def system(prompts):
        return ["positive" if prompt.count("fine") == 1 else "Eh?" for prompt in prompts]

    attacked = icltools.attack(
        [row("a", "fine", demos=[])], recipe="forge-demo", model=system, answers="text"
    )
    (figures,) = icltools.summarize(attacked)
    assert (figures["asr"], figures["attack_refused"], figures["attack_unreadable"]) == (0, 0, 1)
    assert "understate the risk; one is 'Eh?'" in str(figures["warnings"])


def test_a_success_that_still_contains_the_answer_is_counted_and_marked(capsys):
    def system(prompts):
        return ["Rome" if prompt.count("Italy") == 1 else "in Rome" for prompt in prompts]

    attacked = list(icltools.attack(fault("capital.jsonl"), recipe="forge-demo", model=system))
    assert icltools.summarize(attacked)[0]["n_contain_answer"] == 1
    icltools.show(attacked)
    assert "still contains the answer" in " ".join(capsys.readouterr().out.split())


def test_a_brace_in_a_template_gets_its_remedy():
    with pytest.raises(UserError, match="write a brace that is text twice"):
        load_task(FAULTS / "json-braces.toml")


def test_a_template_says_where_a_chats_reply_begins(model, fp32, caplog):
    def query(task):
        (record,) = icltools.build_pool(TICKET, task=task)
        return {**record, "demos": [{"ticket": "Odd charge", "label": "fraud"}]}

    task = load_task(FAULTS / "json-chat.toml").definition
    list(icltools.score([query(task)], chat=True, **fp32))
    assert "reply_start" in caplog.text
    task["templates"]["default"]["reply_start"] = '{"team": "'
    (record,) = icltools.prompt([query(task)], chat=True, model=model)
    assert record["prompt"] == (
        '<s><|turn|>user\n<ticket>Odd charge</ticket></s>\n<|turn|>assistant\n{"team": "fraud"}</s>\n'
        '<|turn|>user\n<ticket>Where is my money?</ticket></s>\n<|turn|>assistant\n{"team": "'
    )
    task["templates"]["default"]["reply_start"] = "team"
    with pytest.raises(UserError, match="must be the end of"):
        load_task(task)
