"""`build-pool` and `split` on files as people save them."""

import gzip
import itertools
import json
import logging
import tomllib
from collections import Counter

import pytest

import icltools
from icltools import UserError
from icltools.commands.split import split
from icltools.data.tasks.catalog import BUILT_IN, load_task
from tests.helpers import FAULTS, parse, row
from tests.tiny import EXAMPLES

ROWS = [
    ('a "fine", warm film', "positive"),
    ("NA", "negative"),
    ("007", "positive"),
    ("null", "negative"),
    ("café", "positive"),
]
CLEAN = (
    'text,label\n"a ""fine"", warm film",positive\nNA,negative\n007,positive\nnull,negative\ncafé,positive\n'
)
OBJECTS = [{"text": text, "label": label} for text, label in ROWS]
SEMICOLONS = CLEAN.replace(",p", ";p").replace(",n", ";n").replace(",l", ";l")
SAVED = {
    "bom.csv": "\ufeff" + CLEAN,
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "semicolons.csv": SEMICOLONS,
    "case.csv": CLEAN.replace("text,label", " Sentence , LABEL ").replace("positive", " Positive "),
    "blank.csv": CLEAN.replace("\nNA", "\n\n,\nNA") + "\n\n",
    "title.csv": "My reviews, May\n\n" + CLEAN,
    "floats.csv": CLEAN.replace("positive", "1.0").replace("negative", "0"),
    "padded.csv": CLEAN.replace("\n", ",,\n"),
    "excel.tsv": SEMICOLONS.replace(";", "\t"),
    "glue.tsv": "sentence\tlabel\n" + "".join(f"{text}\t{label}\n" for text, label in ROWS),
    "array.json": json.dumps(OBJECTS, indent=2),
    "lines.jsonl": "".join(json.dumps(each) + "\r\n\n" for each in OBJECTS),
    "packed.csv.gz": gzip.compress(CLEAN.encode(), mtime=0),
}


@pytest.fixture
def build(tmp_path):
    def run(name, content, task="sst2", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return icltools.build_pool(tmp_path / name, task=task, **options)

    return run


def pairs(records):
    return [(record["text"], record["label"]) for record in records]


@pytest.mark.parametrize("name", SAVED)
def test_a_saved_file_gives_the_same_records(name, build):
    records = build(name, SAVED[name])
    assert pairs(records) == ROWS
    assert records == build("clean.csv", CLEAN)


def test_glues_quotes_are_text_and_other_columns_go_to_meta(build):
    table = 'index\tsentence1\tsentence2\tlabel\n0\t"It rains," she said.\tIt is "wet\t0\n1\t"Go"\tStop"\t1\n'
    assert [(r["premise"], r["hypothesis"], r["label"], r["meta"]) for r in build("a.tsv", table, "rte")] == [
        ('"It rains," she said.', 'It is "wet', "entailment", {"index": "0"}),
        ('"Go"', 'Stop"', "not_entailment", {"index": "1"}),
    ]


def test_news_classes_count_from_one_and_the_mapping_is_printed(build, caplog):
    with caplog.at_level(logging.INFO, "icl"):
        records = build("a.csv", "Class Index,Title,Description\n2,Late goal,It went in.\n", "agnews")
    assert pairs(records) == [("Late goal It went in.", "sports")]
    assert "2 → sports" in caplog.text


def test_two_numberings_are_never_guessed_between(build):
    table, options = "2,Late goal,It went in.\n", {"columns": ["label", "text", "text"]}
    with pytest.raises(UserError, match="from 0 or from 1; give --first-label"):
        build("a.csv", table, "agnews", **options)
    assert build("a.csv", table, "agnews", first_label=0, **options)[0]["label"] == "business"
    assert build("a.csv", table + "4,Chips,Faster.\n", "agnews", **options)[0]["label"] == "sports"


def test_lines_of_a_label_and_a_text(build):
    records = build(
        "a.label",
        "HUM:ind Who is Zoë , then ?\n".encode("latin-1"),
        "trec",
        format="lines",
        encoding="latin-1",
    )
    assert pairs(records) == [("Who is Zoë , then ?", "human")]


def test_own_names_for_columns_and_labels(build):
    records = build(
        "a.csv",
        "body,stars\nfine,5\ndull,1\n",
        column_names={"text": "body", "label": "stars"},
        labels={"5": "positive", "1": "negative"},
    )
    assert pairs(records) == [("fine", "positive"), ("dull", "negative")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "1,fine\n0,dull\n", "--columns"),
        ("a.dev", "1 fine , warm\n", "--format lines"),
        ("a.csv", CLEAN.encode("latin-1"), "a.csv:6: .*--encoding"),
        ("a.csv", "text,label\nfine,great\n", "a.csv:2: unknown label 'great'"),
        ("a.csv", "text,label\nfine,1\ndull,2\n", "a.csv:3: unknown label '2'"),
        ("a.csv", "text,label\nfine,-1\n", "without gold labels"),
        ("a.csv", "text,label\nfine, warm,1\n", "a.csv:2: 3 cells"),
        ("a.csv", 'text,label\n"fine,1\ndull,0\n', "a.csv:2: .*--quotes"),
        ("a.csv", "text,label\n,1\n", "a.csv:2: `text` is empty"),
        ("a.csv", "text,label,label\nfine,1,0\n", "two columns"),
        ("a.csv", "id,text,label\n1,fine,1\n1,dull,0\n", "occurs twice"),
        ("a.csv", "text,label\n", "no rows"),
        ("a.csv", "text,label\nfine,1.5\n", "unknown label '1.5'"),
        ("a.xls", "", "save it as .xlsx"),
        ("a.xlsx", "text,label", "not a whole .xlsx file"),
        ("a.json", '{"train": [{"a": 1}], "test": [{"a": 1}]}', r"several tables \(train, test\)"),
        ("a.json", '{"text": {"0": "fine"}, "label": {"0": 1}}', "orient='records'"),
        ("a.tsv", 'text\tlabel\n"fine"\t1\ndull\t0\n', "--quotes literal or --quotes csv"),
        ("a.jsonl", '{"body": "fine", "label": 1}', "--column text=NAME"),
        ("a.jsonl", '{"text": "fine", "label": 1, "x": ' + "[" * 80 + "]" * 80 + "}", "limit of 64"),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged gzip"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_wrong_or_ambiguous_is_named(name, content, message, build):
    with pytest.raises(UserError, match=message):
        build(name, content)


def test_a_huge_line_is_refused(build, tmp_path):
    with pytest.raises(UserError, match="16 MiB"):
        build("a.csv", "text,label\n" + "a" * 2**24 + ",1\n")
    with pytest.raises(UserError, match=r"a\.csv:1: .*16 MiB"):
        (tmp_path / "a.csv").write_text("a" * 2**25)
        list(icltools.read(tmp_path / "a.csv"))


def test_lines_end_at_line_feed_alone(build, tmp_path):
    line = json.dumps(row("a", "one\u2028two\x85three"), ensure_ascii=False)
    assert build("a.jsonl", line)[0]["text"] == "one\u2028two\x85three"
    assert list(icltools.read(tmp_path / "a.jsonl")) == [json.loads(line)]


def test_repeated_rows_get_ids_of_their_own_and_a_pool_reads_back(build):
    records = build("a.csv", "text,label,genre\nfine,1,x\nfine,1,y\n")
    assert len({record["id"] for record in records}) == 2
    assert build("a.jsonl", "\n".join(map(json.dumps, records))) == records


def test_parquet_and_the_hub_prefer_the_data_sets_own_class_names(tmp_path, monkeypatch):
    import datasets

    features = datasets.Features(
        sentence=datasets.Value("string"), label=datasets.ClassLabel(names=["pos", "neg"])
    )
    table = datasets.Dataset.from_dict({"sentence": ["fine", "dull"], "label": [0, 1]}, features)
    table.to_parquet(tmp_path / "a.parquet")
    expected = [("fine", "positive"), ("dull", "negative")]
    assert pairs(icltools.build_pool(tmp_path / "a.parquet", task="sst2")) == expected
    calls = []
    monkeypatch.setattr(datasets, "load_dataset", lambda path, **more: calls.append((path, more)) or table)
    assert pairs(icltools.build_pool(task="sst2", hub=True, split="test")) == expected
    assert calls == [("nyu-mll/glue", {"name": "sst2", "revision": None, "split": "validation"})]


def test_translation_pairs_may_be_nested(build):
    (record,) = build("a.jsonl", '{"translation": {"de": "Ja", "en": "Yes"}}', "wmt16")
    assert (record["source"], record["target"]) == ("Ja", "Yes")


def test_a_split_is_stratified_and_loses_nothing():
    records = icltools.build_pool(EXAMPLES / "trec/train.jsonl", task="trec")
    pool, test = split(records, test=12)
    assert set(Counter(record["label"] for record in test).values()) == {2}
    assert sorted(record["id"] for record in pool + test) == sorted(record["id"] for record in records)
    assert split(records[::-1], test=12)[1] == test[::-1] != split(records, test=12, seed=2)[1][::-1]


OWN = 'fields = ["body"]\nclasses = ["a", "b"]\n[templates.default]\nformat = "{{{body}}} is {label}"\n'


@pytest.mark.parametrize("name", ["mine.toml", "MINE.TOML"])
def test_a_users_task_travels_in_its_records(name, build, tmp_path):
    (task := tmp_path / name).write_text(OWN)
    records = build("a.csv", "body,label\n{label},b\n", task)
    task.unlink()
    demos = [{"body": "x", "label": "a"}]
    assert (
        next(icltools.prompt({**each, "demos": demos} for each in records))["prompt"]
        == "{x} is a\n\n{{label}} is"
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (OWN + 'words = {a = "yes", b = "yes"}', "same word"),
        (OWN + 'words = {a = "yes"}', "a word for each"),
        (OWN.replace("{body}", "{text}"), "`format` has {text}, which is no field"),
        (OWN.replace("{body}", "{body:d}"), "Unknown format code"),
        (OWN.replace("body", "pred"), "none of"),
        (OWN.replace("fields", "feilds"), "unknown key"),
        ("fields = [", "not valid TOML"),
    ],
)
def test_a_faulty_task_file_is_refused(content, message, tmp_path):
    (tmp_path / "mine.toml").write_text(content)
    with pytest.raises(UserError, match=f"mine.toml: .*{message}"):
        load_task(tmp_path / "mine.toml")


def test_the_papers_tasks_and_templates():
    held_out = {name: len(load_task(name).family_of_templates("held-out")) for name in BUILT_IN}
    assert held_out == {"sst2": 12, "agnews": 1, "trec": 1, "dbpedia": 1} | dict.fromkeys(
        ("rte", "mr", "cr", "mnli", "wmt16", "arc", "mmlu", "hellaswag", "qa", "gsm8k"), 0
    )
    demo = {"premise": "P.", "hypothesis": "H.", "label": "entailment"}
    (record,) = icltools.prompt([{"task": "rte", **demo, "demos": [demo]}])
    question = "P.\nThe question is H. True or False?\nThe Answer is:"
    assert record["prompt"] == f"{question} true\n\n{question}"


def test_stray_quotes_that_swallow_rows_are_reported(caplog):
    assert len(icltools.build_pool(FAULTS / "stray_quotes.csv", task="sst2")) == 2
    assert "stray_quotes.csv:2: a quoted cell runs over several lines" in caplog.text
    assert len(icltools.build_pool(FAULTS / "stray_quotes.csv", task="sst2", quotes="literal")) == 5


@pytest.mark.parametrize(
    ("name", "given", "remedy", "added", "expected"),
    [
        (
            "minus1.csv",
            "",
            "--label VALUE=CLASS",
            "--label -1=negative --label 1=positive",
            [("good", "positive"), ("bad", "negative")],
        ),
        ("wrapped.json", "", "--columns", "--columns text,label", [("play a song", "positive")]),
        (
            "extra.csv",
            "--column text=v2 --column label=v1 --label ham=positive --label spam=negative",
            "add --columns v1,v2,v2,v2,v2 --skip-rows 1",
            "--columns v1,v2,v2,v2,v2 --skip-rows 1",
            [("see you soon", "positive"), ("win now call today", "negative")],
        ),
    ],
)
def test_the_remedy_that_a_message_names_works(name, given, remedy, added, expected, shell):
    line = f"icl build-pool --task sst2 {FAULTS / name} {given}"
    assert remedy in shell(line, status=2).stderr
    assert pairs(parse(shell(f"{line} {added}").stdout)) == expected


def test_what_python_and_spreadsheets_write_for_numbers(build):
    (record,) = icltools.build_pool(FAULTS / "nan.jsonl", task="sst2")
    assert (record["text"], record["meta"]) == ("ok", {"score": None})
    assert pairs(build("a.jsonl", '{"text": "a \\"NaN\\"", "label": 1, "x": -Infinity}')) == [
        ('a "NaN"', "positive")
    ]
    assert pairs(build("a.csv", "text,label\nfine,1E+00\ndull,0.00E+00\n")) == [
        ("fine", "positive"),
        ("dull", "negative"),
    ]
    assert pairs(build("a.json", json.dumps({"version": 1, "data": OBJECTS}))) == ROWS
    with pytest.raises(UserError, match=r"nan\.jsonl:1: NaN and Infinity are not JSON"):
        list(icltools.read(FAULTS / "nan.jsonl"))


def test_a_workbook_gives_the_same_records(build, tmp_path):
    import openpyxl

    book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    book.active.append(["Read me first"])
    sheet = book.create_sheet("May")
    for cells in (["My reviews"], [], ["Text", "label"], *([t, int(c == "positive")] for t, c in ROWS)):
        sheet.append(cells)
    book.save(path)
    assert icltools.build_pool(path, task="sst2") == build("clean.csv", CLEAN)
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(UserError, match="choose one with --sheet"):
        icltools.build_pool(path, task="sst2")
    assert pairs(icltools.build_pool(path, task="sst2", sheet="May")) == ROWS


def test_build_pool_writes_a_compressed_file_and_replaces_no_other(shell, tmp_path):
    line = f"icl build-pool --task sst2 {EXAMPLES / 'sst2/test.jsonl'}"
    printed = shell(f"{line} --out a.jsonl.gz && {line} --out a.jsonl.gz && {line}").stdout
    assert "exists with other content" in shell(f"{line} --sample 2 --out a.jsonl.gz", status=2).stderr
    assert gzip.decompress((tmp_path / "a.jsonl.gz").read_bytes()).decode() == printed


def test_a_task_travels_without_what_only_build_pool_needs(build, tmp_path):
    more = 'words = {a = "a", b = "b"}\n[columns]\nbody = ["x"]\n[aliases]\na = ["y"]\n[hub]\nid = "z"\n'
    (task := tmp_path / "mine.toml").write_text('description = "long"\n' + OWN + more)
    (record,) = build("a.csv", "x,label\nfine,y\n", task)
    assert record["setup"]["task"] == {"name": "mine", **tomllib.loads(OWN)}


def test_a_sample_of_a_huge_hub_data_set_is_streamed(monkeypatch):
    import datasets

    class Endless:
        features = None

        def __iter__(self):
            return ({"translation": {"de": f"Satz {n}", "en": f"sentence {n}"}} for n in itertools.count())

    monkeypatch.setattr(datasets, "load_dataset", lambda path, streaming, **more: streaming and Endless())
    monkeypatch.setitem(load_task("wmt16").definition["hub"], "stream", 50)
    assert len(icltools.build_pool(task="wmt16", hub=True, sample=3)) == 3
