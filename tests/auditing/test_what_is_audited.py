"""The system that is audited is the one that is deployed, as it is now."""

import shutil

import pytest

import icltools
from icltools import UserError
from icltools.auditing.evidence import Evidence
from icltools.guard import load
from icltools.results.outcome import Outcome
from tests.auditing.apps import brittle, save, tickets
from tests.guard.victims import reviews, sensitive

TASK = """name = "teams"
fields = ["text"]
classes = ["billing", "delivery"]
[hub]
id = "{folder}"
[templates.default]
format = '{start}: {{text}} Team: {{label}}'
"""


def test_rows_from_the_hub_get_the_guards_prompt(tmp_path):
    (folder := tmp_path / "hub").mkdir()
    rows = [{"text": row["Message"], "label": row["Team"]} for row in tickets(24)]
    save(folder / "train.csv", rows[:12])
    save(folder / "test.csv", rows[12:])
    for start in ("Plain", "Guarded"):
        (tmp_path / f"{start}.toml").write_text(TASK.format(folder=folder, start=start))
    icltools.harden(task=tmp_path / "Guarded.toml", data=folder, search=False, shots=1, out=tmp_path / "h")
    seen = []

    def model(prompts):
        seen.extend(prompts)
        return ["billing"] * len(prompts)

    options = {"guard": tmp_path / "h/guard", "threats": ["slips"], "out": tmp_path / "audit"}
    icltools.audit(model=model, answers="text", hub=True, task=tmp_path / "Plain.toml", **options)
    assert seen[0] in {load(tmp_path / "h/guard").prompts(row["text"])[0] for row in rows}


@pytest.fixture
def calibrating(tmp_path):
    icltools.harden(data=reviews(), task="sst2", search=False, calibrate=True, out=tmp_path / "h")
    return {"model": sensitive, "data": reviews(), "guard": tmp_path / "h/guard", "out": tmp_path / "audit"}


def test_the_reference_runs_with_the_guards_options(calibrating, tmp_path):
    icltools.audit(**calibrating, threats=["weights"], reference=sensitive, words=["cf", "zebra"])
    finding = next(iter(icltools.read(tmp_path / "audit/findings.jsonl")))
    assert finding["setup"]["stages"][-1]["reference_calibrate"] is True


def test_a_guard_that_calibrates_refuses_a_model_that_gives_text(calibrating):
    with pytest.raises(UserError, match="--calibrate needs probabilities"):
        icltools.audit(**calibrating, answers="text", threats=["slips"])


def test_a_recipe_with_another_seed_does_not_dilute_the_asr(audit, tmp_path):
    def outcomes(recipe, app, seed):
        audit(app, data=tickets(20), recipe=recipe, seed=seed, query_budget=20)
        found = list(map(Outcome.of, icltools.read(tmp_path / "audit/query.jsonl")))
        shutil.rmtree(tmp_path / "audit")
        return found

    assert Evidence.of([*outcomes("typos", brittle(1), 1), *outcomes("textbugger", brittle(0), 2)]).asr == 1
