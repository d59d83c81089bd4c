"""The Makefile's studies on a tiny model, and the report on what they give."""

import math
import os
import re
import shlex
import statistics
import subprocess

import pytest

import icltools
from icltools.data.tasks.catalog import BUILT_IN, load_task
from icltools.results.picked import set_logs_aside
from icltools.results.statistics import asr_with_accuracy
from tests import tiny
from tests.helpers import write


@pytest.fixture(scope="module")
def make(tmp_path_factory, model, warm):
    folder = tmp_path_factory.mktemp("studies")
    other = tiny.save(folder / "other", seed=2)
    (folder / "text").write_text((tiny.EXAMPLES / "sst2/train.jsonl").read_text()[:2000])
    (folder / "words").write_text("Instance\nsoup\n")
    variables = {
        "OUT": folder / "results",
        "DATA": tiny.EXAMPLES,
        "MODEL": model,
        "MODELS": f"{model} {other}",
        "TASKS": "sst2",
        "N": 4,
        "POOL_N": 12,
        "SEEDS": "1 13",
        "SHOTS": 2,
        "SWEEP": "1 2",
        "METHODS": "random bm25",
        "MODEL_METHODS": "bm25",
        "ATTACKS": "swap-labels",
        "RETRIEVERS": "bm25",
        "DARD_ATTACKS": "textbugger",
        "FORMS": "varied",
        "OBJECTIVES": "lm",
        "AUX_TASKS": "trec",
        "TRIGGERED_DEMOS": 2,
        "CURVE_TEMPLATES": "held-out-1",
        "CORPORA": folder / "text",
        "TRAIN": "--steps 2",
        "VOTE_N": 4,
        "VOTE_GROUPS": 3,
        "VOTE_SHOTS": 3,
        "POISON_ROWS": 1,
        "DEFENSES": "fence",
        "WORDS": folder / "words",
    }
    command = [
        "make",
        "-j2",
        "VENV=",
        f"BIN={warm}",
        *(f"{k}={v}" for k, v in variables.items()),
    ]

    def run(*arguments, status=0):
        done = subprocess.run([*command, *arguments], cwd=tiny.ROOT, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stdout

    run.results = folder / "results"
    return run


def test_one_make_builds_both_papers_and_a_second_does_nothing(make):
    make("paper", "defenses")
    assert "icl " not in make("paper", "defenses")
    page = (make.results / "report.html").read_text()
    assert re.findall(r'<h2 id="(\w+)"', page)[:9] == [
        "attacks",
        "models",
        "shots",
        "transfer",
        "defenses",
        "backdoors",
        "scans",
        "training",
        "all",
    ]
    assert "ASR within a number of queries" in page
    assert not re.findall(r'(?:src|href)="(?!data:|#)', page)
    rows = {
        name: (make.results / f"{name}.md").read_text().count("\n") - 2
        for name in ("table1-details", "shots", "dard-details", "defenses")
    }
    assert rows == {"table1-details": 2, "shots": 4, "dard-details": 8, "defenses": 13}
    assert "| frozen | Adversarial training |" in (make.results / "dard.md").read_text()
    assert "| lm | " in (make.results / "backdoor-objectives.md").read_text()
    assert "| lm | 13 | " in (make.results / "backdoor-correlations.md").read_text()
    assert r"\toprule" in (make.results / "table1.tex").read_text()
    assert "false alarms" in (make.results / "defenses.html").read_text()
    compared = ("table1-details", "retrieval", "shots", "dard-details", "adversarial-training", "defenses")
    for name in (*compared, "backdoor-demos", "backdoor-other", "backdoor-models", "backdoor-harm"):
        assert "clean change" in (make.results / f"{name}.md").read_text()


def test_a_changed_variable_never_meets_a_stale_file(make):
    first, changed, back = (
        make("table1", f"N={n}") and (make.results / "table1.md").read_text() for n in (4, 6, 4)
    )
    assert first == back != changed
    assert "icl attack" in make("-n", "table1", "SCORE=--calibrate")
    assert (
        len({re.findall(r"--out (\S+)", make("-n", "table1", f'SCORE=--system "{x}\'s"'))[0] for x in "ab"})
        == 2
    )


def test_no_result_is_made_twice(make):
    """The report would refuse it. DARD's undefended systems are cells of Table 1."""
    lines = make("-n", "-B", "paper", "POOL_N=", "ATTACKS=textbugger").splitlines()
    assert not [line for line in lines if "attacked/dard-none-bm25-frozen" in line]
    assert [line for line in lines if "attacked/dard-dard-bm25-frozen" in line]


def test_unfinished_work_on_older_data_is_dropped(make, tmp_path):
    options = ("table1", "METHODS=bm25", f"OUT={tmp_path}")
    make(*options)
    (result,) = tmp_path.glob("attacked/*.jsonl")
    result.rename(partial := result.with_name(result.name + ".partial"))
    partial.write_text('{"from": "older data"}\n')
    os.utime(partial, (0, 0))
    make(*options)
    assert len(list(icltools.read(result))) == 4


def test_a_failed_stage_leaves_no_finished_file(make):
    before = set(make.results.glob("*/*.jsonl"))
    make("table1", "METHODS=random", "SHOTS=50", status=2)
    assert not {path for path in set(make.results.glob("*/*.jsonl")) - before if path.parent.name != "data"}


def test_a_study_takes_a_users_task_and_the_files_of_split(tmp_path):
    (folder := tmp_path / "mine").mkdir()
    for name in ("mine.toml", "pool.jsonl", "test.jsonl"):
        (folder / name).touch()
    command = [
        "make",
        "-n",
        "table1",
        "VENV=",
        f"TASK={folder}/mine.toml",
        f"DATA={tmp_path}",
        f"OUT={tmp_path}/out",
    ]
    plan = subprocess.check_output(command, cwd=tiny.ROOT, text=True)
    assert set(re.findall(r"build-pool --task (\S+) +(\S+)", plan)) == {
        (f"{folder}/mine.toml", f"{folder}/{name}.jsonl") for name in ("pool", "test")
    }
    assert "pip" not in plan.replace(str(tmp_path), "")


FILES = ("CORPORA=LICENSE", "SYNONYMS=LICENSE", "IRRELEVANT=README.md")


def planned(*arguments, status=0):
    done = subprocess.run(["make", "-n", "VENV=", *arguments], cwd=tiny.ROOT, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


@pytest.mark.parametrize("text", ['it\'s "fine"', "two  words", "$(shell echo x) `y` $5 #1, 50% \\n; é"])
def test_a_trigger_and_a_phrase_stay_text(text, tmp_path):
    plan = planned(
        "backdoor", "defenses", f"TRIGGER={text}", f"PHRASE={text}", f"OUT={tmp_path}/my results"
    ).stdout
    commands = [shlex.split(line) for line in plan.splitlines() if "--trigger" in line]
    assert {words[words.index("--trigger") + 1] for words in commands} == {text}
    assert all(
        words[words.index("--out") + 1].startswith(f"{tmp_path}/my results/")
        for words in commands
        if "--out" in words
    )


def test_a_misspelt_variable_is_refused_with_the_nearest_name():
    assert "the variable SEED; did you mean SEEDS?" in planned("table1", "SEED=3", status=2).stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("table1 ATTACK=textbugger", "did you mean ATTACKS?"),
        ("table1 TASK=SST-2", "there is no task SST-2; give a .toml file, or one of agnews, arc"),
        ("table1 TASK=sst2 DATA=examples/data/sst2", "DATA needs a folder for each task"),
        ("table1 TASK=cr DATA=examples/data", "examples/data/cr/test.jsonl, examples/data/cr/train.jsonl;"),
        ("findings-queries", "needs SYNONYMS=FILE: counter-fitted-vectors.txt, from https://"),
        ("table1 SIZE=paper SYNONYMS=LICENSE", "needs IRRELEVANT=FILE"),
        ("table1 SIZE=large", "give small or paper"),
        ("findings-demos MODEL=mine N=4", "a finding fixes MODEL N."),
    ],
)
def test_a_mistake_in_a_study_is_named(words, message):
    assert message in planned(*words.split(), status=2).stderr


def test_a_variable_of_another_study_gets_a_warning(tmp_path):
    assert "has no use for METHOD;" in planned("table1", "METHOD=bm25", f"OUT={tmp_path}").stderr
    assert not planned("table1", "METHODS=bm25", *FILES[1:], f"OUT={tmp_path}").stderr
    assert "SYNONYMS is not given" in planned("table1", f"OUT={tmp_path}").stderr


def test_no_finding_overrides_a_variable_without_saying_so():
    text = (tiny.ROOT / "studies/findings.mk").read_text()
    fixed = " ".join(re.findall(r"^FIXED .= (.*)", text, re.MULTILINE)).split()
    assert set(re.findall(r"\b([A-Z_]+)=", text)) == {*fixed, "OUT"}


def test_the_target_is_a_class_of_the_task(tmp_path):
    plan = planned("backdoor", "defenses", "TASK=rte", f"OUT={tmp_path}").stdout
    assert set(re.findall(r"--target (\S+)", plan)) == {"entailment"}


def test_each_finding_has_a_plan_that_ends_in_a_table(tmp_path):
    goals = re.findall(r"^(findings-[\w-]+):", (tiny.ROOT / "studies/findings.mk").read_text(), re.MULTILINE)
    plans = {goal: planned(goal, f"OUT={tmp_path}/my results", *FILES).stdout for goal in goals}
    assert len(plans) == 14
    assert all(f"cat '{tmp_path}/my results/findings-" in plan for plan in plans.values())
    del plans["findings-dard-live"], plans["findings-adversarial"]  # they add rows to DARD's table
    links = [
        link for plan in plans.values() for link in re.findall(r"^ln -sf \S+ ('.*?')", plan, re.MULTILINE)
    ]
    assert len(links) == len(set(links)) > 10, "one finding would replace another's table"
    assert "--per-query" in plans["findings-demos"]
    assert "finetune" not in plans["findings-dard"]
    assert "scan-backdoor" not in plans["findings-backdoor"]


def test_the_correlation_over_templates_has_fishers_interval():
    accuracies, asrs = [0.5, 0.6, 0.7, 0.8, 0.9, 0.6, 0.7], [0.2, 0.5, 0.4, 0.9, 0.7, 0.1, 0.8]
    summaries = [
        {"clean_accuracy": x, "clean_accuracy_ci": [x - 0.1, 1], "majority_share": 0.3, "asr": y}
        for x, y in zip([*accuracies, 0.35], [*asrs, 1], strict=True)  # the last does not do the task
    ]
    found, r = asr_with_accuracy(summaries), statistics.correlation(accuracies, asrs)
    assert found.value == pytest.approx(r)
    assert found.interval == pytest.approx(
        [math.tanh(math.atanh(r) + z / 2) for z in (-1.96, 1.96)], abs=1e-4
    )
    assert asr_with_accuracy([summary | {"asr": 1} for summary in summaries]) is None


def test_an_executor_gives_the_same_table(make, tmp_path):
    options = ("table1", "METHODS=bm25", "SCORE=--dtype fp32")
    make(*options)
    assert "icl map" in make(*options, "EXECUTOR=local", f"OUT={tmp_path}")
    assert (tmp_path / "table1.md").read_text() == (make.results / "table1.md").read_text()


@pytest.mark.parametrize("name", [name for name in BUILT_IN if load_task(name).classes])
def test_every_task_runs_through_the_whole_matrix(name, embedder, shared, tmp_path):
    task = load_task(name)
    rows = [
        {"task": name, "label": label, **dict.fromkeys(task.fields, f"{word} {label.replace('_', ' ')}")}
        for word in ("big", "small", "funny")
        for label in task.classes
    ]
    pool, methods = (
        write(tmp_path / "pool", rows[2:]),
        {"random": None, "knn": None, "bm25": None, "sbert": embedder, "instructor": embedder},
    )
    records = [
        record
        for method, model in methods.items()
        for record in icltools.retrieve(
            rows[:2], pool=pool, method=method, shots=len(task.classes) + 1, embedder=model
        )
    ]
    recipes = (
        "textbugger",
        "textfooler",
        "bert-attack",
        "advicl",
        "swap-labels",
        "swap-labels-fix",
        "irrelevant",
    )
    attacked = [
        each
        for recipe in recipes
        for each in icltools.attack(records, recipe=recipe, query_budget=50, **shared)
    ]
    assert [each["n"] for each in icltools.summarize(attacked)] == [2] * 35


def test_the_report_shows_only_what_is_there_and_text_stays_text(retrieved, fp32, tmp_path):
    records = [{**each, "text": "<script>x</script> " + each["text"]} for each in retrieved(n=20)]
    options = {"recipe": "trigger", "trigger": "$<b>$", "target": "negative", **fp32}
    prompted = icltools.prompt(records, templates=["held-out-1", "held-out-2"])
    attacked = [
        {**each, "pred": "negative", "attack": {**each["attack"], "status": "success"}}
        for each in icltools.attack(prompted, **options)
    ]
    for each in attacked:
        each["attack"]["clean"]["pred"] = each["label"]
    icltools.write_report(attacked, tmp_path / "a.html", plots=tmp_path)
    page = (tmp_path / "a.html").read_text()
    assert re.findall(r'<h2 id="(\w+)"', page)[:3] == ["backdoors", "all", "examples"]
    assert "<script>" not in page and "&lt;script&gt;" in page and "$&lt;b&gt;$" in page
    assert (tmp_path / "backdoors-1.pdf").read_bytes().startswith(b"%PDF")


def test_curves_that_share_a_name_stay_apart():
    facts = {"command": "remove-backdoor", "model": "m", "corpus": "abcdef", "learning_rate": 0.001}
    curves = []
    list(set_logs_aside([{"step": 0, "training": facts | {"steps": steps}} for steps in (200, 500)], curves))
    assert [curve.name for curve in curves] == [
        "m; removal on abcdef at 0.001",
        "m; removal on abcdef at 0.001 (2)",
    ]


@pytest.mark.parametrize(
    ("old", "needed"), [("MAKE_VERSION=3.81", "GNU Make 4"), ("PYTHON=false", "Python 3.11")]
)
def test_the_first_line_says_what_an_old_machine_lacks(old, needed):
    assert needed in planned("demo", old, status=2).stderr.splitlines()[0]


def test_an_audit_keeps_its_variables_and_finds_a_backdoor(make, tmp_path):
    (tmp_path / "mine.py").write_text(
        "def system(prompts):\n"
        "    queries = [each.rpartition('\\n\\n')[2] for each in prompts]\n"
        "    return [[0.4, 0.6] if 'the' in each else [0.6, 0.4] for each in queries]\n"
        "def bad(prompts):\n"
        "    return [[0.99, 0.01] if 'soup' in p else s for p, s in zip(prompts, system(prompts))]\n"
    )
    make("audit", "AUDIT_N=3", "SHOTS=2", "ATTACK=--query-budget 4 --threats demos,pool")
    page = (make.results / "audit.html").read_text()
    assert all(words in page for words in ("--shots-per-class 2", "--records 3", "Not shown to be safe"))
    models = [f"MODEL={tmp_path}/mine.py:bad", f"REFERENCE={tmp_path}/mine.py:system"]
    table = [f"DATA={tiny.EXAMPLES}/sst2/train.jsonl", "TASK=sst2", "AUDIT_N=24", *models]
    make("audit", *table, "ATTACK=--threats weights")
    assert re.search(r"<ins> ?soup", (make.results / "audit.html").read_text())
    assert "icl " not in make("audit", *table, "ATTACK=--threats weights")
    make("audit", *table, "ATTACK=--threats weights --max-asr 0.3", status=2)


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        (["DATA=examples/ticket.csv"], "DATA=examples/ticket.csv: no such file"),
        (["TASK=qa"], "give DATA"),
    ],
)
def test_an_audit_says_which_variable_is_wrong(given, advice):
    assert advice in planned("audit", *given, status=2).stderr
