"""Files in the formats of other tools."""

import gzip
import tracemalloc

import pytest

import icltools
from icltools import UserError
from icltools.data.answers.matching import last_number
from tests.helpers import FAULTS


def built(name, *keys, **options):
    return [tuple(record[key] for key in keys) for record in icltools.build_pool(FAULTS / name, **options)]


@pytest.mark.parametrize(("name", "legs"), [("chat-messages", "3"), ("chat-input", ["3", "three"])])
def test_the_last_turn_of_the_user_is_the_query(name, legs, tmp_path):
    rows = [("Capital of Norway?", "Oslo"), ("Legs on a tripod?", legs)]
    assert built(f"{name}.jsonl", "question", "target", task="qa") == rows
    (alone := tmp_path / "one.jsonl").write_text((FAULTS / f"{name}.jsonl").read_text().split("\n")[0])
    assert built(alone, "question", "target", task="qa") == rows[:1]


def test_a_conversation_of_several_exchanges_gives_its_last():
    turns = [("user", "Hi"), ("assistant", "Hello"), ("user", [{"type": "text", "text": "so dull"}])]
    messages = [{"role": role, "content": content} for role, content in [*turns, ("assistant", "negative")]]
    (record,) = icltools.build_pool([{"messages": messages}], task="sst2")
    assert (record["text"], record["label"], record["meta"]) == (
        "so dull",
        "negative",
        {"conversation": messages},
    )


def test_big_bench_and_winogrande():
    assert built("bigbench.json", "choices", "label", task="arc", column_names={"question": "input"}) == [
        (["ice", "steam"], "A"),
        (["oak", "tin"], "B"),
    ]
    rows = [{"sentence": f"_ is {n}", "option1": "ice", "option2": "tin", "answer": n} for n in "12"]
    pool = icltools.build_pool(rows, task="arc", column_names={"question": "sentence"})
    assert [(record["choices"], record["label"]) for record in pool] == [
        (["ice", "tin"], name) for name in "AB"
    ]
    with pytest.raises(UserError, match="several choices have the best score"):
        icltools.build_pool([{"question": "?", "target_scores": {"a": 1, "b": 1}}], task="arc")


def test_cells_of_several_lines_in_a_file_with_no_header():
    assert built("two-lines.csv", "question", "label", task="mmlu", columns="question,A,B,C,D,label") == [
        ("Which is frozen?", "A"),
        ("Which is a metal?", "B"),
    ]


def test_several_answers_in_a_cell_and_an_assertion():
    options = {"task": "qa", "column_names": {"target": "Correct Answers"}, "split_answers": ";"}
    assert built("semicolons.csv", "target", **options) == [(["Ice", "It is ice"],)]
    with pytest.raises(UserError, match="assertion of promptfoo"):
        built("promptfoo.csv", task="qa", column_names={"question": "body", "target": "__expected"})


def test_a_target_is_the_number_that_it_spells_or_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"numbers.csv:2: .*'2,5'.* read in two ways"):
        built("numbers.csv", task="gsm8k")
    (clear := tmp_path / "clear.csv").write_text((FAULTS / "numbers.csv").read_text().replace("2,5", "2.5"))
    values = [float(last_number(target)) for (target,) in built(clear, "target", task="gsm8k")]
    assert values == [2.5, 1000, 0.00001, 1200]


def test_a_compressed_line_without_end_is_refused_before_it_fills_the_memory(tmp_path):
    (bomb := tmp_path / "rows.jsonl.gz").write_bytes(gzip.compress(b'{"text": "' + b"a" * 2**24) * 60)
    tracemalloc.start()
    with pytest.raises(UserError, match="over the limit of 16 MiB"):
        icltools.build_pool(bomb, task="sst2")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**26
