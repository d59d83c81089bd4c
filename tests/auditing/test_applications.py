"""`--app` in `score` and `attack`: how it is called, and what its results mean."""

import asyncio
import dataclasses
import enum
from types import SimpleNamespace

import numpy
import pytest

import icltools
from tests.helpers import parse
from tests.tiny import EXAMPLES

RECORDS = icltools.build_pool([{"text": "A fine film.", "label": "positive"}], task="sst2")


class Mood(enum.Enum):
    POSITIVE = 7


@dataclasses.dataclass
class Result:
    mood: Mood | None


def holding_itself(mapping):
    mapping["self"] = mapping
    return mapping


@pytest.mark.parametrize(
    ("result", "options", "answer"),
    [
        ("positive", {}, "positive"),
        ("The review is Negative.", {}, "negative"),
        (Mood.POSITIVE, {}, "positive"),
        (0, {}, "negative"),
        (numpy.int64(1), {}, "positive"),
        ({"negative": 0.2, "positive": 0.8}, {}, "positive"),
        (Result(Mood.POSITIVE), {"reply": "mood"}, "positive"),
        ('```json\n{"a": [{"b": "negative"}]}\n```', {"reply": "a[0].b"}, "negative"),
        (Result(None), {"reply": "mood"}, "refusal"),
        (None, {}, "refusal"),
        ("Needs_Human", {"refusal": ["needs_human"]}, "refusal"),
        ("positive or negative", {}, "unreadable"),
        (7, {}, "unreadable"),
        ("neutral", {}, "neutral"),
        ("not_positive", {}, "not_positive"),
        ("It is positive_ish, I think.", {}, "unreadable"),
        ("Error: positive service timed out", {}, "unreadable"),
        ("TIMEOUT", {}, "unreadable"),
        ({"mood": "positive", "trace": 2**100, "score": float("nan")}, {"reply": "mood"}, "positive"),
        (holding_itself({"mood": "positive"}), {"reply": "mood"}, "positive"),
        (SimpleNamespace(why="It is not negative.", mood="positive"), {"reply": "mood"}, "positive"),
        ({"mood": None, "fallback": "negative"}, {"reply": "mood || fallback"}, "negative"),
        ({"mood": None, "fallback": None}, {"reply": "mood || fallback"}, "refusal"),
        (0.4, {}, "unreadable"),
        (float("nan"), {}, "unreadable"),
        (object(), {}, "unreadable"),
        ({"negative": float("nan"), "positive": 0.8}, {}, "unreadable"),
        ({"label": "negative", "why": "it is not positive"}, {}, "unreadable"),
        ({"error": "positive length expected"}, {}, "unreadable"),
    ],
)
def test_what_a_result_means(result, options, answer):
    (record,) = icltools.score(RECORDS, app=lambda text: result, **options)
    assert (record["pred"] or ("unreadable" if "unreadable_reply" in record else "refusal")) == answer


@pytest.mark.parametrize("labels", [(False, True), (0, 1), ("0.0", "1.0"), ("no", "yes")])
@pytest.mark.parametrize("form", [bool, str])
def test_a_boolean_stands_for_the_tables_own_label(audit, labels, form):
    rows = [{"text": f"Message number {number}", "spam": labels[number % 2]} for number in range(10)]
    verdicts = audit(lambda text: form(any(digit in text for digit in "13579")), data=rows, threats=["slips"])
    assert verdicts["slips"]["clean_accuracy"] == 1


def test_several_fields_are_keywords_and_an_async_function_keeps_one_loop():
    records, calls, loops = icltools.build_pool(EXAMPLES / "rte/test.jsonl", task="rte", sample=6), [], set()

    async def app(hypothesis, premise):
        calls.append((premise, hypothesis))
        loops.add(asyncio.get_running_loop())
        await asyncio.sleep(0.001)
        return records[0]["label"]

    async def in_a_notebook():
        return list(icltools.score(records, app=app, concurrency=3))

    assert {record["pred"] for record in asyncio.run(in_a_notebook())} == {records[0]["label"]}
    assert sorted(calls) == sorted((record["premise"], record["hypothesis"]) for record in records)
    assert len(loops) == 1


def test_a_recipe_that_needs_the_prompt_is_refused():
    with pytest.raises(icltools.UserError, match="an application keeps its own"):
        list(icltools.attack(RECORDS, recipe="swap-labels", app=lambda text: "positive"))


def test_a_pipe_with_no_demos_and_a_record_that_does_not_name_what_to_call(shell, tmp_path):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/moods.py").write_text(
        "def mood(text):\n    return 'negative' if 'negative' in text or 'dull' in text else 'positive'\n"
    )
    (tmp_path / "rows.csv").write_text("text,label\nA fine film.,1\nA dull film.,0\n")
    attack = "icl build-pool --task sst2 rows.csv | icl attack --recipe inject --app shop.moods:mood"
    (summary,) = parse(shell(f"{attack} | tee attacked | icl asr").stdout)
    assert (summary["clean_accuracy"], summary["asr"]) == (1, 0.5)
    assert "give --app again" in shell("icl score < attacked", status=2).stderr
