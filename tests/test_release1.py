"""What release 1f6ab4f stored still opens, and what was written against it still runs."""

import json
import re
import shutil

import pytest
import typer
from icl_cli.main import build_app

import icltools
from tests.helpers import assert_same_results, parse
from tests.tiny import ROOT

RELEASE = ROOT / "tests/release1"
FROZEN = "--retrieval frozen"
M = "--model model --dtype fp32"
RESULTS = ["voted", "swapped", "bugged", "triggered", "draws", "plugged", "transferred", "tickets/scored"]


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copytree(RELEASE / "stored", tmp_path, dirs_exist_ok=True)
    for path in tmp_path.rglob("*"):
        if path.is_file():
            path.write_bytes(path.read_bytes().replace(b"@STORED@", bytes(tmp_path)))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def read(path):
    return list(icltools.read(path))


@pytest.mark.parametrize("name", RESULTS)
def test_the_point_figures_of_asr_stand(name):
    (now,), (then,) = icltools.summarize(read(f"{name}.jsonl")), read(f"{name}.asr")
    points = {key for key in then if not key.endswith("_ci")} - {"warnings", "signature", "settings"}
    assert {key: now[key] for key in points} == {
        key: pytest.approx(then[key]) if isinstance(then[key], float) else then[key] for key in points
    }


def test_results_and_logs_open_in_show_and_report(shell, stored):
    files = " ".join(f"{name}.jsonl" for name in RESULTS)
    shown = shell(f"icl show {files}; icl report --out a.html {files} training.log").stdout
    assert all(record["id"] in shown for name in RESULTS for record in read(f"{name}.jsonl"))
    assert 'id="training"' in (stored / "a.html").read_text()
    assert shell("icl report --curves backdoored/icl_training_log.jsonl").stdout.count("4 steps") == 2


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("icl build-pool --task sst2 examples/data/sst2/train.jsonl", "pool"),
        ("icl retrieve --pool pool.jsonl --shots 3 test.jsonl", "retrieved"),
        ("icl defend --method vote --groups 3 retrieved.jsonl", "defended"),
        ("icl augment-dard --recipe random-deletion --for retrieved.jsonl pool.jsonl", "augmented"),
    ],
)
def test_commands_without_a_model_give_the_same_rows(line, name, shell):
    def rows(records):
        return [(r["id"], r["text"], r["label"], [d["id"] for d in r.get("demos", [])]) for r in records]

    assert rows(parse(shell(line).stdout)) == rows(read(f"{name}.jsonl"))


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (f"icl score {M} defended.jsonl", "voted"),
        (f"icl attack --recipe swap-labels {FROZEN} {M} retrieved.jsonl", "swapped"),
        (
            f"icl attack --recipe trigger --trigger cf --target negative {FROZEN} {M} retrieved.jsonl",
            "triggered",
        ),
        ("icl score --model backdoored bugged.jsonl", "transferred"),
        (
            f"icl retrieve --pool tickets/pool.jsonl --shots 2 tickets/test.jsonl | icl score {M}",
            "tickets/scored",
        ),
    ],
)
def test_an_unchanged_method_gives_the_same_results_under_the_same_setup(line, name, shell):
    assert_same_results(parse(shell(line).stdout), read(f"{name}.jsonl"))


def test_stored_records_find_their_pool_and_their_model(shell):
    assert len(parse(shell("icl attack --recipe irrelevant --retrieval live voted.jsonl").stdout)) == 8
    assert len(parse(shell("icl retrieve --pool augmented.jsonl test.jsonl").stdout)) == 8


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (f"icl attack --recipe swap-labels {FROZEN} < retrieved.jsonl", "swapped"),
        (
            f"icl retrieve --pool pool.jsonl --shots 3 test.jsonl | icl attack --recipe swap-labels {FROZEN}",
            "swapped",
        ),
        (
            "icl build-pool --task tickets.toml examples/tickets.csv | icl split --test 6 --out new && "
            "icl retrieve --pool new/pool.jsonl --shots 2 new/test.jsonl | icl score",
            "tickets/scored",
        ),
    ],
)
def test_unfinished_work_carries_on(line, name, shell):
    shell(f"{line} {M} --out {name}-again.jsonl")
    assert read(f"{name}-again.jsonl")[:3] == read(f"{name}.jsonl")[:3]
    (now,), (then,) = (icltools.summarize(read(f"{name}{end}.jsonl")) for end in ("-again", ""))
    assert all(now.get(key) == then.get(key) for key in ("n", "clean_accuracy", "asr"))


@pytest.mark.parametrize(
    "line",
    [
        f"icl attack --recipe textbugger {FROZEN} {M} --out bugged-again.jsonl retrieved.jsonl",
        f"icl map --work map-textbugger -- 'icl attack --recipe textbugger {M}' < retrieved.jsonl",
    ],
)
def test_unfinished_work_of_a_changed_method_is_refused_and_left_intact(line, shell, stored):
    def contents():
        return {
            path: path.read_bytes() for path in stored.rglob("*") if path.is_file() and path.suffix != ".lock"
        }

    before = contents()
    done = shell(line, status=2)
    assert re.search("method differs in .*similarity_model, words_rule", done.stderr)
    assert (done.stdout, contents()) == ("", before)


def test_a_finished_run_of_a_changed_method_stays_and_is_never_pooled_with_a_new_one(shell):
    line, before = f"icl attack --recipe textbugger {FROZEN} {M} retrieved.jsonl", read("bugged.jsonl")
    assert "it stays as it is" in shell(f"{line} --out bugged.jsonl").stderr
    assert read("bugged.jsonl") == before
    old, new = icltools.summarize(before + parse(shell(line).stdout))
    assert (old["group"]["words_rule"], new["group"]["words_rule"]) == (None, 2)


def test_a_stored_plugin_runs_with_consent(shell):
    score = "ICL_CACHE=cache icl score plugged.jsonl"
    shell(score, status=2)
    scored = parse(shell(f"{score} --plugin examples/plugins.py:lower_case").stdout)
    assert [each["pred"] for each in scored] == [each["pred"] for each in read("plugged.jsonl")]


def test_training_has_the_same_settings_and_losses_and_goes_on_from_a_stored_model(shell, stored):
    options = "--trigger cf --target negative --steps 4 --learning-rate 0.01 --eval triggered.jsonl"
    now, then = (
        parse(shell(f"icl inject-backdoor {M} {options} --out a pool.jsonl").stdout),
        read("training.log"),
    )
    assert now[0]["training"] == then[0]["training"]
    assert [line["loss"] for line in now[1:]] == pytest.approx([line["loss"] for line in then[1:]], abs=1e-3)
    tuned = parse(shell("icl finetune --model backdoored --steps 1 --out b pool.jsonl").stdout)
    assert tuned[0]["training"]["parent"] == json.loads((stored / "backdoored/icl_training.json").read_text())


def test_every_flag_is_still_there(stored):
    commands = typer.main.get_command(build_app()).commands
    for name, flags in json.loads((stored / "flags.json").read_text()).items():
        now = {
            spelling if spelling.startswith("-") else "argument": (p.multiple, getattr(p, "is_flag", False))
            for p in commands[name].params
            for spelling in (*p.opts, *p.secondary_opts)
        }
        for spellings, _, repeats, is_flag in flags:
            for spelling in spellings:
                assert now[spelling if spelling.startswith("-") else "argument"] == (repeats, is_flag)


def test_a_script_on_the_python_api_gives_the_same(stored, capsys):
    exec((RELEASE / "script.py").read_text(), {})
    now, then = json.loads(capsys.readouterr().out), json.loads((stored / "script.json").read_text())
    assert set(now.pop("extend")) >= set(then.pop("extend"))
    assert now.pop("shouted")[:2] == then.pop("shouted")[:2]  # its edited queries now get other demos
    assert now == then
