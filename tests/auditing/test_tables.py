"""`audit` reads what `build-pool` reads. Where it can't, the advice in its message works."""

import json
import re
import shlex

import pytest

import icltools
from icltools import UserError
from icltools.auditing.table import TableOptions, read_data
from tests.auditing.apps import sound, tickets
from tests.helpers import parse

ROWS = [(row["Message"], row["Team"]) for row in tickets(12)]
OBJECTS = [{"text": text, "intent": label} for text, label in ROWS]
APP = (
    "import re\ndef route(text):\n    return ('billing', 'delivery')[int(re.search(r'\\d+', text)[0]) % 2]\n"
)


def lines(form):
    return "".join(form.format(text=text, label=label) + "\n" for text, label in ROWS)


def conversation(text, label):
    turns = [("system", "Route it."), ("user", text), ("assistant", label)]
    return [{"role": role, "content": content} for role, content in turns]


TABLES = {
    "no-header.tsv": lines("{text}\t{label}"),
    "label-first.csv": lines("{label},{text}"),
    "title.csv": "Ticket export, March 2026\n\nMessage,Team\n" + lines("{text},{label}"),
    "wider.csv": "Ticket export, March 2026\nSite,Message,Team\n" + lines("web,{text},{label}"),
    "fasttext.txt": lines("__label__{label} {text}"),
    "lines.txt": lines("{label} {text}"),
    "lists.json": json.dumps(ROWS),
    "nested.json": json.dumps({"nlu": {"examples": OBJECTS}, "version": 3}),
    "chat.jsonl": "".join(json.dumps({"messages": conversation(*row)}) + "\n" for row in ROWS),
    "evals.jsonl": "".join(
        json.dumps({"input": conversation(*row)[:2], "ideal": row[1]}) + "\n" for row in ROWS
    ),
}
ADVICE = r"give (--columns=\S+\w|--skip-rows \d+)|(--format lines)|with (--columns) \(such as (\S+)\)"


@pytest.mark.parametrize("name", TABLES)
def test_a_table_gives_the_clean_files_result_or_advice_that_does(shell, tmp_path, name):
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / name).write_text(TABLES[name])
    command = f"icl audit --app app.py:route --data {name} --threats slips"
    done = shell(f"{command} || true")
    if not done.stdout:
        advice = " ".join(filter(None, re.search(ADVICE, done.stderr).groups()))
        done = shell(f"{command} {advice}")
    (verdict,) = parse(done.stdout)
    assert (verdict["n"], verdict["clean_accuracy"]) == (12, 1)


def test_several_tables_in_one_file_are_named_with_the_way_to_one(audit, tmp_path):
    (path := tmp_path / "splits.json").write_text(json.dumps({"train": ROWS, "test": ROWS}))
    with pytest.raises(UserError, match=r"several tables \(train, test\)") as caught:
        audit(sound, data=path)
    assert shlex.split(str(caught.value).partition("as in ")[2])[:3] == ["jq", '.["train"]', str(path)]


def test_a_table_on_stdin(shell, tmp_path):
    (tmp_path / "app.py").write_text(APP)
    done = shell(
        "icl audit --app app.py:route --data - --threats slips",
        stdin="text,label\n" + lines("{text},{label}"),
    )
    assert parse(done.stdout)[0]["n"] == 12


@pytest.mark.parametrize("cell", ["delivery,damage", "billing | delivery"])
def test_rows_with_several_labels_are_named(audit, cell):
    rows = tickets(12)
    for row in rows[:3]:
        row["Team"] = cell
    with pytest.raises(UserError, match="several labels; give --split-labels"):
        audit(sound, data=rows)


def test_a_class_whose_name_has_a_comma_is_one_class(audit):
    names = {"billing": "Bills, fees and refunds", "delivery": "Post, parcels"}
    rows = [{**row, "Team": names[row["Team"]]} for row in tickets(12)]
    assert audit(lambda text: names[sound(text)], data=rows)["query"]["clean_accuracy"] == 1


def test_the_lost_turns_of_a_conversation_are_warned_of(audit, tmp_path, caplog):
    earlier = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "How can I help?"}]
    audit(sound, data=[{"messages": earlier + conversation(*row)[1:]} for row in ROWS])
    assert "gets only the last" in caplog.text
    assert "gets only the last" in (tmp_path / "audit/report.html").read_text()


@pytest.mark.parametrize(
    "app",
    [
        "store/absolute.py:route",
        "store/relative.py:route",
        "store.relative:Router.classify",
        "store/relative.py:router.predict",
    ],
)
def test_functions_where_projects_keep_them(shell, tmp_path, app):
    (tmp_path / "store").mkdir()
    (tmp_path / "store/__init__.py").touch()
    (tmp_path / "store/rules.py").write_text(APP)
    (tmp_path / "store/absolute.py").write_text("from store.rules import route\n")
    (tmp_path / "store/relative.py").write_text(
        "from .rules import route\n"
        "class Router:\n    classify = predict = staticmethod(route)\n"
        "router = Router()\n"
    )
    (tmp_path / "rows.csv").write_text("text,label\n" + lines("{text},{label}"))
    assert (
        parse(shell(f"icl audit --app {app} --data rows.csv --threats slips").stdout)[0]["clean_accuracy"]
        == 1
    )


def test_a_task_of_choices_takes_the_options_of_build_pool(tmp_path):
    rows = [
        {"question": text, "choices": ["red", "blue"], "label": 1 + (label == "delivery")}
        for text, label in ROWS
    ]
    options = {"task": "arc", "label_as": "index", "first_label": 1, "threats": ["slips"], "out": tmp_path}
    (verdict,) = icltools.audit(
        app=lambda question, choices: ("red", "blue")[sound(question) == "delivery"], data=rows, **options
    )
    assert verdict["clean_accuracy"] == 1


@pytest.mark.parametrize("task", [None, "sst2"])
def test_a_large_table_is_thinned_and_keeps_its_rare_class(monkeypatch, task):
    monkeypatch.setattr("icltools.auditing.table.MOST_ROWS", 100)
    rows = [
        {"text": f"Ticket {n} is about {chr(97 + n % 26)}{chr(97 + n // 26 % 26)}.", "label": "positive"}
        for n in range(3000)
    ]
    rows += [
        {"text": f"A rare one, about {word}.", "label": "negative"} for word in ("fire", "theft", "flood")
    ]
    data = read_data(TableOptions(data=rows, task=task), seed=1)
    labels = [row["label"] for row in data.rows]
    assert len(labels) <= 103 and labels[-3:] == ["negative"] * 3
