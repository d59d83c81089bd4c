"""The two packages. `make test-guard` installs each alone, and names those environments in variables."""

import json
import os
import subprocess
import tomllib
from pathlib import Path

import pytest

import icltools
from examples.router.router import route
from tests.auditing.apps import service
from tests.guard.victims import reviews, sensitive
from tests.tiny import ROOT

DEPLOYED = """
import json, sys
from importlib.util import find_spec
from icltools.guard import load
from victims import sensitive

assert not any(map(find_spec, ["torch", "pandas", "sklearn", "scipy"]))
guard = load(sys.argv[1])
print(json.dumps([guard.classify(text, sensitive) for text in json.load(sys.stdin)]))
"""


def test_the_two_packages_agree():
    whole, light = (
        tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"]
        for folder in (".", "packaging/guard")
    )
    assert whole["version"] == light["version"]
    assert set(light["dependencies"]) <= set(whole["dependencies"])
    extras = whole["optional-dependencies"]
    assert set(light["optional-dependencies"]["audit"]) <= {*whole["dependencies"], *extras["xlsx"]}


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if not path.is_symlink())


@pytest.mark.skipif("ICL_TEST_LIGHT" not in os.environ, reason="run `make test-guard`")
def test_alone_it_gives_the_audits_answers_with_no_download(tmp_path):
    light, defenses = Path(os.environ["ICL_TEST_LIGHT"]), ["normalize", "fence", "corrections"]
    icltools.harden(
        data=reviews(), task="sst2", defense=defenses, shards=3, search=False, out=tmp_path / "guard"
    )
    threats = ["slips", "query", "injection"]
    audit = {"threats": threats, "records": 12, "query_budget": 20, "out": tmp_path / "audit"}
    icltools.audit(model=sensitive, data=reviews(), guard=tmp_path / "guard", **audit)
    records = [record for threat in threats for record in icltools.read(tmp_path / f"audit/{threat}.jsonl")]
    printed = subprocess.check_output(
        [light / "bin/python", "-B", "-c", DEPLOYED, tmp_path / "guard"],
        input=json.dumps([record["text"] for record in records]).encode(),
        cwd=Path(__file__).parent,
        env={"HOME": str(tmp_path / "home"), "HF_HUB_OFFLINE": "1"},
    )
    assert json.loads(printed) == [record["pred"] for record in records]
    assert not (tmp_path / "home").exists()
    assert size_of(light) < 200e6
    done = subprocess.run([light / "bin/icl", "audit"], capture_output=True, text=True)
    assert (done.returncode, "icltools-guard[audit]" in done.stderr) == (2, True)


@pytest.mark.skipif("ICL_TEST_AUDIT" not in os.environ, reason="run `make test-guard`")
def test_with_its_extra_it_audits_and_hardens_and_says_what_it_cannot_do(tmp_path):
    light, tickets = Path(os.environ["ICL_TEST_AUDIT"]), ROOT / "examples/router/tickets.csv"

    def icl(*words, status=0):
        done = subprocess.run([light / "bin/icl", *words], cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stderr
        return done.stdout + done.stderr

    app = ["--app", f"{ROOT}/examples/router/router.py:route", "--data", tickets]
    assert "0.1.0" in icl("--version")
    icl("audit", *app, "--max-asr", "0.3", status=1)
    icl("asr", "icl-audit/query.jsonl")
    icl("harden", *app, "--no-search", "--defense", "normalize")
    reply = {"choices": [{"index": 0, "finish_reason": "stop", "message": {"content": ""}}]}

    def chat(request):
        reply["choices"][0]["message"]["content"] = route(request["messages"][-1]["content"])
        return 200, reply

    with service(chat) as (url, _):
        served = ["--model", "m", "--endpoint", url, "--chat", "--answers", "text", "--concurrency", "1"]
        printed = icl("audit", *served, "--data", tickets, "--records", "6", "--query-budget", "5", status=3)
    assert '"threat":"injection","status":"measured"' in printed
    assert '"threat":"spread","status":"inconclusive"' in printed  # five queries can't finish its search
    assert "the light install lacks" in icl("audit", "--model", "gpt2", "--data", tickets, status=2)
    assert "the light install lacks" in icl("audit", *app, "--recipe", "auto", status=2)
    assert size_of(light) < 400e6 and not list(light.glob("lib/*/site-packages/torch"))


@pytest.mark.skipif("ICL_TEST_WHOLE" not in os.environ, reason="run `make test-guard`")
def test_the_whole_package_works_with_what_pip_chooses(tmp_path, model):
    icl = Path(os.environ["ICL_TEST_WHOLE"], "bin/icl")
    commands = (
        ["build-pool", "--task", "sst2", ROOT / "examples/data/sst2/test.jsonl", "--out", "pool.jsonl"],
        ["retrieve", "--pool", "pool.jsonl", "--shots", "2", "pool.jsonl"],
        ["attack", "--recipe", "slips", "--model", model],
        ["asr"],
    )
    printed = b""
    for command in commands:
        printed = subprocess.check_output([icl, *command], input=printed, cwd=tmp_path)
    assert json.loads(printed)["n"] == 40
