"""What release 3fbb27e stored still opens, and what was written against it still runs."""

import json
import shutil

import pytest
import typer
from icl_cli.main import build_app

import icltools
from tests.tiny import ROOT

RELEASE = ROOT / "tests/release2"
RESULTS = sorted(path.stem for path in RELEASE.glob("stored/*.asr"))
GONE = {"Attack": {"screen"}, "word_attack": {"halving"}, "attack": {"narrow"}, "augment_dard": {"narrow"}}
DEFENSES = ["normalize", "fence", "perplexity", "smooth", "vote", "trigger-demos"]


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copytree(RELEASE / "stored", tmp_path, dirs_exist_ok=True)
    shutil.copy(RELEASE / "parts.py", tmp_path)
    for name in ("model", "backdoored"):
        shutil.copytree(ROOT / "tests/release1/stored" / name, tmp_path / name)
    for path in tmp_path.rglob("*"):
        if path.is_file():
            path.write_bytes(path.read_bytes().replace(b"@STORED@", bytes(tmp_path)))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def tiny(workspace):
    return {"model": "model", "dtype": "fp32", "workspace": workspace}


def read(path):
    return list(icltools.read(path))


def test_the_point_figures_of_asr_stand():
    assert len(RESULTS) == 19
    for name in RESULTS:
        (now,), (then,) = icltools.summarize(read(f"{name}.jsonl")), read(f"{name}.asr")
        for key in then.keys() - {"warnings", "signature"}:
            expected = pytest.approx(then[key]) if isinstance(then[key], float) else then[key]
            assert key.endswith("_ci") or now[key] == expected, (name, key)


def test_everything_opens_in_show_and_report(stored, capsys):
    results = [record for name in RESULTS for record in read(f"{name}.jsonl")]
    icltools.show(results)
    shown = capsys.readouterr().out
    assert all(record["id"] in shown for record in results)
    icltools.write_report([*results, *read("findings.jsonl"), *read("audited.jsonl")], "page.html")
    page = (stored / "page.html").read_text()
    assert all(f'id="{section}"' in page for section in ("attacks", "defenses", "scans", "pools"))


@pytest.mark.parametrize("name", DEFENSES)
def test_a_stored_defence_is_applied(name, tiny):
    now = list(icltools.attack(f"{name}-named.jsonl", recipe="forge-demo", retrieval="frozen", **tiny))
    summaries = icltools.summarize(read(f"{name}.jsonl") + now)
    assert [(summary["n"], summary["settings"]["defend.defense"]) for summary in summaries] == [(6, name)] * 2


def test_a_stored_adapter_and_an_augmented_pool_open(tiny):
    adapted = icltools.score("sst2.jsonl", model="adapter", dtype="fp32")
    for now, then in zip(adapted, read("adapted.jsonl"), strict=True):
        assert now["probs"] == pytest.approx(then["probs"], abs=1e-4)
    assert len(list(icltools.retrieve("sst2.jsonl", pool="augmented.jsonl", shots=3))) == 6


def test_stored_findings_stay(tiny):
    options = {**tiny, "model": "backdoored", "reference": "model", "words": "words.txt"}
    then = read("findings.jsonl")
    assert icltools.scan_backdoor("sst2.jsonl", out="findings.jsonl", **options) == then


def test_unfinished_work_whose_replies_were_read_otherwise_is_refused_and_left_intact(stored, tiny):
    partial = stored / "qa-attacked-again.jsonl.partial"
    before, options = partial.read_bytes(), {"model": "parts.py:capitals", "workspace": tiny["workspace"]}
    with pytest.raises(icltools.UserError, match="with other methods"):
        icltools.attack(
            "qa.jsonl",
            recipe="typos",
            adapt=False,
            retrieval="frozen",
            out="qa-attacked-again.jsonl",
            **options,
        )
    assert partial.read_bytes() == before


def test_every_flag_is_still_there(stored):
    commands = typer.main.get_command(build_app()).commands
    for name, flags in json.loads((stored / "flags.json").read_text()).items():
        now = {
            spelling: (flag.multiple, getattr(flag, "is_flag", False))
            for flag in commands[name].params
            for spelling in (*flag.opts, *flag.secondary_opts)
        }
        for spellings, _, repeats, is_flag in flags:
            assert "--narrow" in spellings or {now[spelling] for spelling in spellings} == {
                (repeats, is_flag)
            }


def test_a_script_on_the_python_api_and_on_extend_still_runs(stored, capsys):
    exec((RELEASE / "script.py").read_text(), {})
    now, then = json.loads(capsys.readouterr().out), json.loads((stored / "script.json").read_text())
    names = now.pop("names")
    del then["names"]["Attempt"]  # a search is handed one, and never makes one
    for name, members in then.pop("names").items():
        assert set(members) - GONE.get(name, set()) <= set(names[name]), name
    assert now.keys() == then.keys()
