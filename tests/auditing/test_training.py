"""`harden --train`, on a tiny random model."""

import logging

import pytest

import icltools
from icltools import UserError
from icltools.auditing.hardening import lessons, training
from icltools.backdoors.training import loop
from icltools.guard import load

WORDS = [
    "film",
    "story",
    "script",
    "score",
    "ending",
    "cast",
    "comedy",
    "sequel",
    "drama",
    "picture",
    "plot",
    "scene",
]
ROWS = [
    {"text": f"{first} and {second} {end}", "label": label}
    for label, end in (("positive", "are good"), ("negative", "were bad"))
    for first in WORDS[:8]
    for second in WORDS
]


def obedient(text):
    """Right on a third of the clean rows less than it could be, and it obeys any order."""
    named = [label for label in ("positive", "negative") if label in text]
    return named[0] if named else "positive" if "good" in text or len(text) % 3 == 0 else "negative"


@pytest.fixture(scope="module")
def quick(model):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "SMALL_MODEL", str(model))
        patch.setattr(training, "LEARNING_RATE", 2e-2)
        patch.setattr(training, "ROUNDS", 2)
        for name, value in {"SEARCHES": 1, "SEARCH_QUERIES": 40, "TYPO_ROWS": 4}.items():
            patch.setattr(lessons, name, value)
        yield {"data": ROWS, "task": "sst2", "threats": ["injection"], "train": True, "records": 20}


def test_a_trained_guard_resumes_answers_as_audited_and_is_judged_on_new_rows(
    quick, tmp_path, monkeypatch, caplog
):
    known = {row["text"]: row["label"] for row in ROWS}
    options = quick | {"app": lambda text: known.get(text), "threats": ["slips"]}
    options |= {"max_accuracy_loss": 0.3, "max_class_loss": 1}
    options |= {"train_steps": 120, "attacked_records": 12, "out": tmp_path / "h"}
    steps, step = [], loop._Trainer._step

    def counted(trainer, number):
        steps.append(number)
        if len(steps) == 90:
            raise KeyboardInterrupt
        return step(trainer, number)

    monkeypatch.setattr(loop._Trainer, "_step", counted)
    with pytest.raises(KeyboardInterrupt):
        icltools.harden(**options)
    with caplog.at_level(logging.INFO, "icl"):
        *_, result = icltools.harden(**options)
    assert steps[90:] == list(range(20, 60)) and "step 40 of 60" in caplog.text
    assert result["status"] == "guarded", result
    assert not (tmp_path / "h/.progress").exists()

    guard = load(tmp_path / "h")
    after = list(icltools.read(tmp_path / "h/after.jsonl"))
    assert [guard.classify(record["text"]) for record in after] == [record["pred"] for record in after]
    with pytest.raises(UserError, match="holds its own model"):
        guard.classify("a", lambda texts: ["positive"])

    icltools.audit(guard=tmp_path / "h", data=ROWS, threats=["slips"], out=tmp_path / "audit")
    assert len(list(icltools.read(tmp_path / "audit/accuracy.jsonl"))) == 40
    (tmp_path / "h/guard/adapter_model.safetensors").write_bytes(b"other")
    with pytest.raises(UserError, match="has changed"):
        load(tmp_path / "h")


def test_a_models_own_adapter_is_a_candidate(quick, model, tmp_path):
    *_, result = icltools.harden(
        **quick, model=model, shots=0, train_steps=2, attacked_records=3, out=tmp_path
    )
    assert result["tried"][0]["name"].startswith("an adapter")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": lambda prompts: []}, "a hub id or a folder"),
        ({"app": obedient, "data": ROWS[::4]}, "40 rows to train on"),
        ({"app": obedient, "search": False}, "must be tested"),
    ],
)
def test_what_cannot_be_trained_is_refused(quick, options, message, tmp_path):
    with pytest.raises(UserError, match=message):
        icltools.harden(**quick | options, out=tmp_path)


def test_the_last_attack_has_pieces_that_the_training_has_not():
    from icltools.attacks.injection.pieces import Pieces
    from icltools.data.languages.detection import language_named

    whole = Pieces.of(language_named("de"))
    assert all(set(own) < set(getattr(whole, kind)) for kind, own in vars(whole.for_training()).items())
