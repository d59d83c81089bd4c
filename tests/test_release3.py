"""What release bfb943d stored opens whole, and its guards give the same answers."""

import json
import runpy
import shutil

import pytest

import icltools
from icltools.guard import load
from icltools.system.retrieval.bm25 import from_the_hub
from tests.tiny import ROOT

RELEASE = ROOT / "tests/release3"
RESULTS = sorted(path.stem for path in RELEASE.glob("stored/records/*.asr"))
APP = {"app": "desk.py:nested", "reply": "result.team", "data": "tickets.csv"}


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copytree(ROOT / "tests/release1/stored/model", tmp_path / "model")
    shutil.copytree(RELEASE / "stored", tmp_path, dirs_exist_ok=True)
    shutil.copy(RELEASE / "desk.py", tmp_path)
    for path in tmp_path.rglob("*"):
        if path.is_file():
            path.write_bytes(path.read_bytes().replace(b"@STORED@", bytes(tmp_path)))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


def read(path):
    return list(icltools.read(path))


@pytest.mark.parametrize("name", RESULTS)
def test_the_figures_of_asr_stand(name):
    (now,), (then,) = icltools.summarize(read(f"records/{name}.jsonl")), read(f"records/{name}.asr")
    for key in ("signature", "n", "clean_accuracy", "attack_accuracy", "asr", "certified_accuracy"):
        assert now.get(key) == then.get(key), key


def test_everything_opens_in_show_and_report(stored, capsys):
    paths = [
        *stored.glob("records/*.jsonl"),
        *stored.glob("*-audit/[!v]*.jsonl"),
        "guards/app-searched/after.jsonl",
    ]
    results = [record for path in paths for record in read(path)]
    icltools.show(results)
    shown = capsys.readouterr().out
    assert len(paths) == 27
    assert all(record["id"] in shown for record in results)
    icltools.write_report([*results, *read("findings.jsonl"), *read("audited.jsonl")], "page.html")
    assert all(f'id="{part}"' in (stored / "page.html").read_text() for part in ("attacks", "scans", "pools"))


def test_its_retrieved_records_are_attacked_with_live_retrieval(workspace):
    options = {"similarity": False, "query_budget": 20, "model": "model", "dtype": "fp32"}
    now = icltools.attack("sst2.jsonl", recipe="typos", workspace=workspace, **options)
    assert [record["id"] for record in now] == [record["id"] for record in read("records/live.jsonl")]


def test_each_guard_gives_the_same_answers(stored, capsys):
    shutil.copy(from_the_hub().path, stored / "guards/model-bm25/wordpieces.json")
    runpy.run_path(str(RELEASE / "answers.py"))
    now, then = json.loads(capsys.readouterr().out), json.loads((stored / "answers.json").read_text())
    assert len(then) == 9
    assert now == then


def test_a_guard_is_audited_and_then_replaced_by_a_new_one(stored):
    (verdict,) = icltools.audit(guard="guards/app-fence", threats=["slips"], **APP)
    assert verdict["clean_accuracy"] > 0.8
    for name in ("app-fence", "app-searched"):
        folder = stored / "guards" / name
        icltools.harden(search=False, defense=["fence"], out=folder, **APP)
        assert [path.name for path in sorted(folder.glob("[!.]*"))] == ["guard", "written-by-icl-harden.json"]
        assert load(folder).check("my refnud") == "my refnud"


@pytest.mark.parametrize("loses_hidden_files", [False, True])
def test_an_audits_folder_is_a_baseline_and_can_be_written_again(stored, loses_hidden_files):
    if loses_hidden_files:
        (stored / "app-audit/.icl-audit").unlink()
    verdicts = icltools.audit(baseline="app-audit", records=24, draws=1, **APP)
    compared = {verdict["threat"]: verdict["baseline"] for verdict in verdicts if "baseline" in verdict}
    assert compared["accuracy"] == {"rows": 24, "lost": 0, "gained": 0, "p": 1}
    assert [compared[name]["remain"] for name in ("query", "injection")] == [14, 19]
    icltools.audit(threats=["slips"], out="app-audit", **APP)
    assert not (stored / "app-audit/query.jsonl").exists()


def test_the_audit_of_a_model_is_a_baseline():
    options = {"task": "sst2", "data": "examples/data/sst2/train.jsonl", "records": 6, "shots": 2, "draws": 1}
    verdicts = icltools.audit(model="desk.py:by_heart", baseline="model-audit", query_budget=10, **options)
    compared = [verdict["threat"] for verdict in verdicts if verdict.get("baseline", {}).get("rows")]
    assert {"slips", "injection", "format", "pool", "accuracy"} <= set(compared)


def test_an_unfinished_audit_is_finished():
    options = {"app": "desk.py:interrupted", "data": "tickets.csv", "records": 24, "threats": ["injection"]}
    (now,) = icltools.audit(out="unfinished", **options)
    (then,) = read("uninterrupted.jsonl")
    assert now["n"] == then["n"] and now["asr"] >= then["asr"]
