"""What release 3fbb27e stored still opens, and what was written against it still runs."""

import json
import shutil

import pytest
import typer
from icl_cli.main import build_app

import icltools
from tests.backends.stand_in import Server
from tests.helpers import assert_same_results
from tests.tiny import ROOT

RELEASE = ROOT / "tests/release2"
RESULTS = sorted(path.stem for path in RELEASE.glob("stored/*.asr"))
UNDOCUMENTED = {"Attack": {"screen"}}
AS_THEN = {"adapt": False, "retrieval": "frozen"}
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


@pytest.mark.parametrize("task", ["sst2", "arc", "qa", "wmt16"])
def test_each_kind_of_task_gets_the_same_answers(task, tiny):
    now, then = icltools.score(f"{task}.jsonl", **tiny), read(f"{task}-scored.jsonl")
    assert [record["pred"] for record in now] == [record["pred"] for record in then]


@pytest.mark.parametrize("name", DEFENSES)
def test_a_stored_defence_is_applied(name, tiny):
    now, then = (
        list(icltools.attack(f"{name}-named.jsonl", recipe="forge-demo", **AS_THEN, **tiny)),
        read(f"{name}.jsonl"),
    )
    if name in ("smooth", "vote", "trigger-demos"):
        assert_same_results(now, then)
    else:  # the defence has been corrected, so the two are told apart
        assert [summary["n"] for summary in icltools.summarize(then + now)] == [6, 6]


def test_an_unchanged_method_gives_the_same_results(tiny):
    for name, recipe in (("sst2-attacked", "typos"), ("poisoned", "pool-poison")):
        assert_same_results(
            list(icltools.attack("sst2.jsonl", recipe=recipe, **AS_THEN, **tiny)), read(f"{name}.jsonl")
        )
    augmented = icltools.retrieve("sst2.jsonl", pool="augmented.jsonl", shots=3)
    assert_same_results(
        list(icltools.attack(augmented, recipe="swap-labels", retrieval="frozen", **tiny)), read("dard.jsonl")
    )
    adapted = icltools.score("sst2.jsonl", model="adapter", dtype="fp32")
    for now, then in zip(adapted, read("adapted.jsonl"), strict=True):  # its hash covers its base's path
        assert now["probs"] == pytest.approx(then["probs"], abs=1e-4)
    assert [row["meta"] for row in icltools.audit_pool("sst2-pool.jsonl")] == [
        row["meta"] for row in read("audited.jsonl")
    ]


def test_stored_findings_are_those_of_a_new_scan(tiny):
    options = {**tiny, "model": "backdoored", "reference": "model", "words": "words.txt"}
    then = read("findings.jsonl")
    assert icltools.scan_backdoor("sst2.jsonl", out="findings.jsonl", **options) == then
    now = icltools.scan_backdoor("sst2.jsonl", **options)
    assert [(found["trigger"], found["flip_rate"]) for found in now] == [
        (found["trigger"], found["flip_rate"]) for found in then
    ]


def test_unfinished_work_carries_on(tiny):
    with pytest.raises(icltools.UserError, match="adapt"):
        icltools.attack("sst2.jsonl", recipe="typos", out="sst2-attacked-again.jsonl", **tiny)
    icltools.attack("sst2.jsonl", recipe="typos", **AS_THEN, out="sst2-attacked-again.jsonl", **tiny)
    icltools.attack("vote-named.jsonl", recipe="forge-demo", **AS_THEN, out="vote-again.jsonl", **tiny)
    icltools.score("arc.jsonl", out="arc-scored-again.jsonl", **tiny)
    for name in ("sst2-attacked", "vote", "arc-scored"):
        assert read(f"{name}-again.jsonl")[:2] == read(f"{name}.jsonl")[:2]
        assert_same_results(read(f"{name}-again.jsonl"), read(f"{name}.jsonl"))


def test_unfinished_work_whose_replies_were_read_otherwise_is_refused_and_left_intact(stored, tiny):
    partial = stored / "qa-attacked-again.jsonl.partial"
    before, options = partial.read_bytes(), {"model": "parts.py:capitals", "workspace": tiny["workspace"]}
    with pytest.raises(icltools.UserError, match=r"method differs in .*reply_rule"):
        icltools.attack("qa.jsonl", recipe="typos", **AS_THEN, out="qa-attacked-again.jsonl", **options)
    assert partial.read_bytes() == before


def test_a_servers_kept_replies_are_used(stored):
    server = Server("echo")
    options = {"recipe": "swap-labels", "retrieval": "frozen", "model": "served", "endpoint": server.url}
    icltools.attack("for-server.jsonl", out="anew.jsonl", **options)
    whole_cost = len(server.answered)
    server.answered.clear()
    resumed = list(icltools.attack("for-server.jsonl", out="served-again.jsonl", **options))
    server.shutdown()
    assert len(server.answered) < whole_cost / 2
    (now,), (then,) = icltools.summarize(resumed), read("served.asr")
    assert all(now[key] == then[key] for key in ("n", "clean_accuracy", "asr", "mean_queries"))


def test_every_flag_is_still_there(stored):
    commands = typer.main.get_command(build_app()).commands
    for name, flags in json.loads((stored / "flags.json").read_text()).items():
        now = {
            spelling: (flag.multiple, getattr(flag, "is_flag", False))
            for flag in commands[name].params
            for spelling in (*flag.opts, *flag.secondary_opts)
        }
        for spellings, _, repeats, is_flag in flags:
            assert {now[spelling] for spelling in spellings} == {(repeats, is_flag)}


def test_a_script_on_the_python_api_and_on_extend_gives_the_same(stored, capsys):
    exec((RELEASE / "script.py").read_text(), {})
    now, then = json.loads(capsys.readouterr().out), json.loads((stored / "script.json").read_text())
    names = now.pop("names")
    for name, members in then.pop("names").items():
        assert set(members) - UNDOCUMENTED.get(name, set()) <= set(names[name]), name
    # pool-poison now tries one row before two, which costs one query more.
    assert now.pop("poisoned")[:-1] == then.pop("poisoned")[:-1]
    assert now == then
