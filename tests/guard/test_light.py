"""The two packages. `make test-guard` installs each alone, and names those environments in variables."""

import json
import os
import subprocess
import tomllib
from pathlib import Path

import pytest

import icltools
from tests.guard.victims import reviews, sensitive
from tests.tiny import ROOT

DEPLOYED = """
import json, sys
from importlib.util import find_spec
from icltools.guard import load
from victims import sensitive

assert not any(map(find_spec, ["torch", "pandas", "sklearn", "scipy", "icl_cli"]))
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
    assert sum(path.stat().st_size for path in light.rglob("*") if not path.is_symlink()) < 200e6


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
