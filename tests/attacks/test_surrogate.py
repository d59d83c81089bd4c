import math

import pytest

import icltools
from icltools import UserError
from icltools.results.report.provenance import pipeline
from tests.auditing.apps import Counted

WORDS = "Yesterday several patient customers quietly reported another strange problem involving parcels"
RECORDS = [{"id": str(n), "task": "sst2", "text": f"{WORDS} {n}", "label": "positive"} for n in range(6)]


def probability(text, words):
    """Of `positive`. It falls under a half once all of the words are misspelled."""
    missing = [word for word in words if word not in text]
    return 1 / (1 + math.exp(len(missing) - len(words) + 0.5))


def victim_of(*words, gives_text=False):
    def app(text):
        positive = probability(text, words)
        probs = {"negative": 1 - positive, "positive": positive}
        return max(probs, key=probs.get) if gives_text else probs

    return Counted(app)


def surrogate_of(*words):
    def model(prompts):
        return [[1 - probability(prompt, words), probability(prompt, words)] for prompt in prompts]

    return model


def attacked(app, **options):
    return list(icltools.attack(RECORDS, recipe="typos", similarity=False, app=app, **options))


@pytest.mark.parametrize("gives_text", [False, True])
def test_a_surrogate_that_agrees_saves_most_requests(gives_text):
    alone, led = (victim_of("strange", "parcels", gives_text=gives_text) for _ in range(2))
    attacked(alone)
    records = attacked(led, surrogate=surrogate_of("strange", "parcels"))
    for record in records:
        assert sorted(edit["old"].strip() for edit in record["attack"]["edits"]) == ["parcels", "strange"]
    assert 2 * len(led.texts) < len(alone.texts)
    assert len(led.texts) == sum(record["attack"]["queries"] + record["run"]["repeats"] for record in records)


@pytest.mark.parametrize("gives_text", [False, True])
def test_a_surrogate_that_misleads_loses_no_success_and_makes_up_none(gives_text):
    surrogate = surrogate_of("patient", "quietly")
    records = attacked(victim_of("strange", "parcels", gives_text=gives_text), surrogate=surrogate)
    assert {record["attack"]["status"] for record in records} == {"success"}
    assert all(probability(record["text"], ["strange", "parcels"]) < 0.5 for record in records)
    records = attacked(victim_of("strange", "parcels", "problem", gives_text=gives_text), surrogate=surrogate)
    assert {record["attack"]["status"] for record in records} == {"failed"}  # the cap is two words


def test_the_budget_holds():
    app = victim_of("strange", "parcels", "problem")
    records = attacked(app, surrogate=surrogate_of("strange"), query_budget=5)
    assert len(app.texts) - sum(record["run"]["repeats"] for record in records) == 5 * len(RECORDS)


def test_a_loaded_surrogate_is_in_the_setup_and_is_never_sought_on_a_server(model, monkeypatch):
    monkeypatch.setenv("ICL_ENDPOINT", "no address")
    first, *_ = attacked(victim_of("parcels"), surrogate=model)
    assert first["setup"]["stages"][-1]["surrogate"].startswith("sha256:")
    assert f"--surrogate {model}" in pipeline(first)
    (line,) = icltools.summarize([first])
    assert line["asr"] == 1


def test_an_audit_counts_the_victims_requests_alone(tmp_path):
    rows = [
        {"text": f"{WORDS} {n}" if n % 2 else f"Nothing {n}", "label": ("no", "yes")[n % 2]}
        for n in range(40)
    ]
    app = Counted(lambda text: "yes" if "parcels" in text else "no")
    options = {"data": rows, "threats": ["query", "injection"], "out": tmp_path, "max_requests": 9000}
    query, _ = icltools.audit(app=app, surrogate=surrogate_of("parcels"), **options)
    assert (query["status"], query["asr"]) == ("measured", 0.5)
    assert query["requests"] < len(app.texts)
    assert "surrogate" in next(iter(icltools.read(tmp_path / "query.jsonl")))["setup"]["stages"][-1]
    assert "surrogate" not in next(iter(icltools.read(tmp_path / "injection.jsonl")))["setup"]["stages"][-1]


@pytest.mark.parametrize("options", [{"recipe": "inject"}, {"recipe": "textfooler"}])
def test_a_recipe_that_can_not_use_one_says_so(options):
    with pytest.raises(UserError, match="--surrogate needs"):
        icltools.attack(RECORDS, app=victim_of("parcels"), surrogate=surrogate_of("parcels"), **options)
