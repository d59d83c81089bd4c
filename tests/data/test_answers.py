"""Choices and free answers, as data sets, spreadsheets and people save them."""

import json

import pytest

import icltools
from icltools import UserError

CHOICES = ["it's red", "blue, dark", "green"]
NESTED = {"text": CHOICES, "label": ["1", "2", "3"]}


@pytest.fixture
def build(tmp_path):
    def run(content, task="arc", name="t.csv", **options):
        (tmp_path / name).write_text(content, encoding="utf-8", newline="")
        return icltools.build_pool(tmp_path / name, task=task, **options)

    return run


@pytest.mark.parametrize(
    "shape",
    [
        {"choices": CHOICES, "label": 1},
        {"choices": CHOICES, "label": "1"},
        {"options": CHOICES, "answer": "(b)"},
        {"choices": CHOICES, "answer": "Blue, dark"},
        {"choices": NESTED, "answerKey": "2"},
        {"choices": dict(zip("ABC", CHOICES, strict=True)), "answer": "B"},
        {
            "question": {
                "stem": "Why?",
                "choices": [{"text": t, "label": k} for t, k in zip(CHOICES, "ABC", strict=True)],
            },
            "answerKey": "B",
        },
        {"choices.text": CHOICES, "choices.label": ["A", "B", "C"], "answerKey": "B"},
    ],
)
def test_json_shapes(shape, build):
    (record,) = build(json.dumps({"question": "Why?", **shape}), name="t.jsonl")
    assert {k: v for k, v in record.items() if k not in ("id", "setup")} == {
        "task": "arc", "question": "Why?", "label": "B", "choices": CHOICES
    }  # fmt: skip


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ('question,A,B,C,D,answer\nWhy?,it\'s red,"blue, dark",green,,B\n', {}),
        (
            "\ufeffQuestion;Option A;Option B;Option C;Correct Answer\r\n"
            "Why?;it's red;blue, dark; green ;b\r\n",
            {},
        ),
        (
            'question,choice_1,choice_2,choice_3,answer\nWhy?,it\'s red,"blue, dark",green,2.0\n',
            {"first_label": 1},
        ),
        ('Why?,it\'s red,"blue, dark",green,B\n', {"columns": "question,choices,choices,choices,label"}),
        (
            'question,x,y,z,answer\nWhy?,it\'s red,"blue, dark",green,B\n',
            {"column_names": {"choices": "x+y+z"}},
        ),
        ("""question,choices,label\nWhy?,"[""it's red"", 'blue, dark', 'green']",1\n""", {}),
        ("""question,choices,label\nWhy?,"[""it's red"" 'blue, dark'\n 'green']",1\n""", {}),
        (
            """question,choices,answerKey\nWhy?,"{'text': array([""it's red"", 'blue, dark', 'green'],\n"""
            """ dtype=object), 'label': array(['A', 'B', 'C'], dtype='<U1')}",B\n""",
            {},
        ),
        ("question;choices;answer\nWhy?;it's red | blue, dark | green;B\n", {}),
        ('question,options,answer\nWhy?,"A) it\'s red\nB) blue, dark\nC) green",B\n', {}),
    ],
)
def test_table_shapes(content, options, build):
    (record,) = build(content, **options)
    assert (record["choices"], record["label"], "meta" in record) == (CHOICES, "B", False)
    assert icltools.build_pool([record], task="arc")[0] == record


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("question,A,B,C,answer\nWhy?,x,y,z,2\n", "--first-label 0 or 1"),
        ('question,choices,answer\nSum?,"[2, 1, 0]",2\n', "--label-as"),
        ("question,A,B,answer\nVitamin?,B,A,A\n", "--label-as"),
        (
            'question,choices,answer\nWhy?,"[""x"", ""y""]",0\nHow?,"[""x"", ""y""]",2\n',
            "t.csv:3: the label '2'",
        ),
        (
            'question,choices,answer\nWhy?,"[""x"", ""y""]",A\nHow?,"[""x"", ""y""]",1\n',
            "t.csv:3: the label '1'",
        ),
        ("question,A,B,C,answer\nWhy?,x,,z,C\n", "no empty one"),
        ('question,choices,answer\nWhy?,"x, y",A\n', "where one choice ends"),
        ("question,answer\nWhy?,A\n", "no choices among"),
    ],
)
def test_nothing_is_guessed(content, message, build):
    with pytest.raises(UserError, match=message):
        build(content)


def test_the_whole_table_decides_how_numbers_are_read(build):
    rows = "question,A,B,C,answer\nSum?,3,1,2,1\nDifference?,7,8,9,"
    assert [each["label"] for each in build(rows + "9\n")] == ["B", "C"]
    assert [each["label"] for each in build(rows + "3\n")] == ["A", "C"]
    assert [each["label"] for each in build(rows + "0\n")] == ["B", "A"]


def test_free_answers(build):
    content = 'question,answer\nLegs?,"[""eight"", 8]"\nAgent?,007\nSign?,[sic]\n'
    assert [each["target"] for each in build(content, "qa")] == [["eight", "8"], "007", "[sic]"]
    (squad,) = icltools.build_pool([{"question": "Who?", "answers": {"text": ["Ann", "Ann"]}}], task="qa")
    (hub,) = icltools.build_pool([{"question": "Sum?", "answer": "2+2 = <<2+2=4>>4\n#### 4"}], task="gsm8k")
    assert (squad["target"], hub["target"], hub["reasoning"]) == ("Ann", "4", "2+2 = 4")
    for task, answer, message in (("gsm8k", "many", "has no number"), ("qa", [], "is empty")):
        with pytest.raises(UserError, match=message):
            icltools.build_pool([{"question": "Sum?", "answer": answer}], task=task)
