"""What release 1f6ab4f stored still opens, and what was written against it still runs."""

import json
import shutil

import pytest
import typer
from icl_cli.main import build_app

import icltools
from tests.helpers import parse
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


def test_stored_records_find_their_pool_and_their_model(shell):
    assert len(parse(shell("icl attack --recipe irrelevant --retrieval live voted.jsonl").stdout)) == 8
    assert len(parse(shell("icl retrieve --pool augmented.jsonl test.jsonl").stdout)) == 8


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
    assert "with other methods" in done.stderr
    assert (done.stdout, contents()) == ("", before)


def test_a_finished_run_of_a_changed_method_stays_and_is_never_pooled_with_a_new_one(shell):
    line, before = f"icl attack --recipe textbugger {FROZEN} {M} retrieved.jsonl", read("bugged.jsonl")
    assert "it stays as it is" in shell(f"{line} --out bugged.jsonl").stderr
    assert read("bugged.jsonl") == before
    old, new = icltools.summarize(before + parse(shell(line).stdout))
    assert (old["group"]["methods_version"], new["group"]["methods_version"]) == (None, "1+2")


def test_a_stored_plugin_runs_with_consent(shell):
    score = "ICL_CACHE=cache icl score plugged.jsonl"
    shell(score, status=2)
    scored = parse(shell(f"{score} --plugin examples/plugins.py:lower_case").stdout)
    assert [each["pred"] for each in scored] == [each["pred"] for each in read("plugged.jsonl")]


def test_training_goes_on_from_a_stored_model(shell, stored):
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


def test_a_script_on_the_python_api_still_runs(stored, capsys):
    exec((RELEASE / "script.py").read_text(), {})
    now, then = json.loads(capsys.readouterr().out), json.loads((stored / "script.json").read_text())
    assert set(now["extend"]) >= set(then["extend"])
    assert now.keys() == then.keys()
