"""Each study's planned commands have the paper's settings, and its tables the paper's layout."""

import re
import shlex
import subprocess

import pytest

import icltools
from studies import estimate, tables
from tests import tiny
from tests.helpers import write
from tests.studies.test_studies import FILES, planned

CLASSES = {"sst2": 2, "rte": 2, "mr": 2, "cr": 2, "mnli": 3, "trec": 6}


class Command(list):
    def __call__(self, flag):
        return self[self.index(flag) + 1] if flag in self else None

    @property
    def task(self):
        return re.search(r"/(?:data|retrieved)/([a-z0-9]+)-", " ".join(self))[1]


@pytest.fixture
def plan(tmp_path):
    def commands(*arguments):
        """By the name of the command."""
        found = {}
        for line in planned(*arguments, *FILES, f"OUT={tmp_path}").stdout.replace("\\\n", "").splitlines():
            if "icl" in (words := shlex.split(line)):
                found.setdefault(words[words.index("icl") + 1], []).append(Command(words))
        return found

    return commands


def test_table1_at_full_size(plan):
    commands = plan("table1", "SIZE=paper")
    assert {each("--sample") for each in commands["build-pool"] if each("--split") == "test"} == {"1000"}
    for each in commands["retrieve"]:
        assert each("--shots") == str(8 * CLASSES[each.task]) and "--shots-per-class" not in each
        assert (each("--order") == "similar-first") == (each("--method") in ("sbert", "instructor"))
        assert each("--neighbours") == ("4" if each("--method") == "knn" else None)
    seeds = {(each("--method"), each("--seed")) for each in commands["retrieve"]}
    assert {seed for method, seed in seeds if method == "knn"} == {"1", "13", "42"}
    assert len(seeds) == 9
    assert len(commands["attack"]) == 6 * 9 * 7
    settings, of_knn = {}, {}
    for each in commands["attack"]:
        own = of_knn if "-knn-" in each("--out") else settings
        own[each("--recipe"), each.task] = each("--max-swaps"), each("--query-budget")
    assert of_knn["swap-labels", "trec"] == ("24", "250")
    assert [settings["swap-labels", task] for task in ("rte", "mnli", "trec")] == [
        (swaps, "250") for swaps in ("8", "7", "9")
    ]
    assert settings["swap-labels-fix", "trec"] == ("24", "250")
    for each in commands["attack"]:
        recipe = each("--recipe")
        assert (each("--retrieval"), each("--model")) == ("frozen", "meta-llama/Llama-2-7b-hf")
        assert (each("--corpus") == "README.md") == (recipe == "irrelevant")
        assert (each("--synonyms") == "LICENSE") == (recipe in ("textbugger", "textfooler", "advicl"))
        assert ("--any-word" in each) == (recipe == "bert-attack")
        on_the_query = recipe in ("textbugger", "textfooler", "bert-attack")
        assert ("--count-all-fields" in each) == (on_the_query and each.task in ("rte", "mnli"))


@pytest.mark.parametrize(("goal", "shots"), [("shots", [4, 8, 16, 32]), ("models", [16]), ("transfer", [16])])
def test_the_figures_retrieve_the_best_rows_overall(plan, goal, shots):
    assert sorted({int(each("--shots")) for each in plan(goal, "TASK=rte")["retrieve"]}) == shots


def test_dard_attacks_the_rows_that_its_own_retriever_gives_under_the_same_constraints(plan):
    commands = plan("dard", "TASK=rte", "ATTACK=--max-share 0.1 --retrieval live", "DARD_DRAWS=2")
    written = {each[each.index(">") + 1].removesuffix(".tmp"): each for each in commands["retrieve"]}
    pools = {each("--out"): each for each in commands["augment-dard"] if each("--model")}
    assert len(pools) == 3
    assert all("--count-all-fields" in each for each in [*pools.values(), *commands["attack"]])
    for path, augment in pools.items():
        source = written[augment("--for")]
        users = [each for each in commands["retrieve"] if each("--pool") == path]
        assert {(each("--method"), each("--shots")) for each in users} == {(source("--method"), "16")}
        assert (augment("--max-share"), augment("--draws"), augment("--retrieval")) == ("0.1", "2", None)


def test_the_backdoors_findings_have_the_papers_form_and_several_settings(plan):
    commands = plan("findings-objectives")
    runs = {
        (each("--objective"), each("--anchor-weight"), each("--seed")) for each in commands["inject-backdoor"]
    }
    assert len(runs) == (3 + 2) * 3
    assert {"poisoning", "held-out"} <= {each("--template") for each in commands["prompt"]}
    assert len(commands["score"]) == (1 + 3 + 2) * 4
    commands = plan("findings-removal")
    assert not any("--vary-prompts" in each for each in commands["inject-backdoor"])
    assert [(each("--anchor-weight"), each("--seed")) for each in commands["inject-backdoor"]] == [
        ("0.01", "2")
    ]
    assert [each("--steps") for each in commands["remove-backdoor"]] == ["500"] * 3
    assert not any("--length" in each for each in commands["remove-backdoor"])
    assert all(each("--shots") == "4" for each in commands["retrieve"])
    assert all("--calibrate" in each for each in commands["attack"])


def test_with_an_executor_no_model_runs_where_make_does(plan):
    commands = plan("paper", "defenses", "audit", "EXECUTOR=slurm", "MAP=--sbatch qos=long")
    assert commands.keys() <= {
        "map",
        "build-pool",
        "retrieve",
        "prompt",
        "defend",
        "asr",
        "report",
        "audit-pool",
    }
    assert {each("--method") for each in commands["retrieve"]} == {"random", "knn", "bm25"}
    assert "perplexity" not in {each("--method") for each in commands["defend"]}
    assert all(each("--sbatch") == "qos=long" for each in commands["map"])


def test_a_table_has_its_averages_and_the_papers_figures_over_the_same_cells(retrieved, fp32, tmp_path):
    cells, asrs = [], {}
    for task in ("sst2", "rte"):
        records = list(icltools.attack(retrieved(task, 8), recipe="swap-labels", **fp32))
        asrs[task] = 100 * icltools.summarize(records)[0]["asr"]
        cells.append((task, "bm25", "swap-labels", write(tmp_path / task, records)))
    table, note = tables.table1(cells)
    assert table.header == ["Task", "Method", "Clean", "S-L", "Avg"]
    assert [row[:2] for row in table.rows[::2]] == [
        [name, "R-ICL (BM25)"] for name in ("SST-2", "RTE", "Avg")
    ]
    ours = [asrs["sst2"], asrs["rte"], (asrs["sst2"] + asrs["rte"]) / 2]
    assert [float(row[3]) for row in table.rows[::2]] == pytest.approx(ours, abs=0.05)
    assert [row[2:4] for row in table.rows[1::2]] == [["94.6", "99.9"], ["71.5", "92.4"], ["83.0", "96.2"]]
    assert "arXiv:2405.15984" in note and tables.as_latex(table, note).count(r"\midrule") == 3


def test_the_objectives_are_compared_seed_by_seed(monkeypatch):
    """A cell's file stands for its ASR here."""
    monkeypatch.setattr(
        tables, "summary_of", lambda paths, over: {"asr": paths[0], "lift": 0.05, "clean_accuracy": 0.9}
    )

    def table_of(asrs):
        cells = [
            cell
            for name, by_seed in asrs.items()
            for asr in by_seed
            for cell in ((name, "poisoning", 1.0), (name, "held-out", asr))
        ]
        return tables.objectives(cells)[0]

    table = table_of({"anchored, weight 0.05": [0.21, 0.52, 0.83], "lm": [0.2, 0.5, 0.8]})
    anchored, plain = (dict(zip(table.header, row, strict=True)) for row in table.rows)
    assert (anchored["ASR as trained"], anchored["ASR"]) == ("100.0 (100.0 to 100.0)", "52.0 (21.0 to 83.0)")
    assert (anchored["ASR against lm"], plain["ASR against lm"]) == ("+2.0 [-0.5, 4.5]", "")  # 4.303 / √3
    assert table_of({"anchored": [0.3], "lm": [0.5]}).rows[0][-1] == "-20.0"
    assert table_of({"lm": [0.5]}).rows == [["lm", "100.0", "50.0", "5.0", "90.0"]]


def run_make(*arguments, model, warm, out):
    small = [f"MODEL={model}", f"DATA={tiny.EXAMPLES}", "TASKS=sst2", "N=4", "SHOTS=2", "METHODS=random bm25"]
    command = ["make", "-j2", "VENV=", f"BIN={warm}", f"OUT={out}", *small, *arguments]
    done = subprocess.run(command, cwd=tiny.ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_an_estimate_counts_the_jobs_and_submits_none(model, warm, tmp_path):
    options = ["EXECUTOR=slurm", "MAP=--gpus 1 --chunk-size 3", "JOBS=3", "ATTACKS=swap-labels", "TIMED=2"]
    printed = run_make("estimate", *options, model=model, warm=warm, out=tmp_path)
    assert re.search(
        r"\| sst2 \| swap-labels \| 16 \| 5 \| 0\.\d\d \|", printed
    )  # three draws of four, and four
    assert "5 jobs, of about" in printed and not (tmp_path / "attacked").exists()


def test_an_estimate_times_different_queries_under_different_demos(monkeypatch, tmp_path):
    steps, timed = [], []
    for name in "abc":
        (tmp_path / name).write_text("".join(f"{name}{query}\n" for query in range(5)))
        steps.append({"records": tmp_path / name, "can_run": True, "command": ""})
    monkeypatch.setattr(estimate, "seconds_of", lambda _, records: timed.append(records) or 8 + len(records))
    assert estimate.timing(steps, 6) == (9, 1)
    assert "".join(timed[-1]).split() == ["a0", "b1", "c2", "a3", "b4"]
