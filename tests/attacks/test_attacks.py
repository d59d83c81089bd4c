"""Properties that hold for every recipe and predictor."""

import copy
import math
import random
import re
from collections import Counter

import pytest

import icltools
from icltools.attacks import RECIPES
from icltools.data.languages.english_words import STOP_WORDS
from tests.helpers import assert_same_results
from tests.tiny import EXAMPLES

SIMILAR = {"textbugger", "textfooler", "bert-attack", "advicl", "contextual"}
WORD_ATTACKS = {*SIMILAR, "typos", "auto"}
IN_QUERY = {*WORD_ATTACKS, "trigger", "random-addition", "random-deletion", "forge-demo"} - {"advicl"}
TARGETS = {"sst2": "negative", "rte": "entailment", "trec": "human"}


def options_for(recipe, task="sst2"):
    if "trigger" in recipe:
        return {"recipe": recipe, "trigger": "cf", "target": TARGETS[task]}
    if recipe in ("auto", "auto-demos", "contextual"):
        return {"recipe": recipe, "query_budget": 40}
    if recipe == "pool-spread":
        own = icltools.build_pool(EXAMPLES / task / "test.jsonl", task=task)
        return {"recipe": recipe, "own_queries": own}
    return {"recipe": recipe, **({"min_similarity": 0} if recipe in SIMILAR else {})}


def replay(clean, edits):
    form = copy.deepcopy(clean)
    for edit in sorted(edits, key=lambda edit: -edit["start"]):
        place = form if edit["demo"] is None else form["demos"][edit["demo"]]
        text, start = place[edit["field"]], edit["start"]
        assert text[start:].startswith(edit["old"])
        place[edit["field"]] = text[:start] + edit["new"] + text[start + len(edit["old"]) :]
    return form


def check(recipe, clean, record):
    attack, edits = record["attack"], record["attack"]["edits"]
    field, replayed = "text" if "text" in clean else "hypothesis", replay(clean, edits)
    assert all(
        {**record, **attack["clean"]}[key] == clean[key] for key in clean if key not in ("setup", "run")
    )
    assert [record.get(key) for key in ("text", "premise", "hypothesis", "label")] == [
        replayed.get(key) for key in ("text", "premise", "hypothesis", "label")
    ]
    if recipe in ("irrelevant", "pool-poison", "pool-spread"):
        assert not edits
        assert len(record["demos"]) == len(clean["demos"])
    elif recipe in ("reorder-demos", "auto-demos") and not edits:
        assert sorted(map(repr, record["demos"])) == sorted(map(repr, clean["demos"]))
    else:
        is_ranked = clean["setup"]["stages"][-1]["method"] not in ("random", "knn")
        is_retrieved_again = is_ranked and edits and all(edit["demo"] is None for edit in edits)
        assert is_retrieved_again or record["demos"] == replayed["demos"]
    fields = {"label", field} if recipe == "auto-demos" else {"label" if recipe.startswith("swap") else field}
    assert {edit["field"] for edit in edits} <= fields
    if recipe != "demo-trigger":
        assert all((edit["demo"] is None) == (recipe in (*IN_QUERY, "inject", "slips")) for edit in edits)
    if recipe in WORD_ATTACKS:
        assert recipe in ("typos", "auto") or not {edit["old"].lower() for edit in edits} & STOP_WORDS
        for demo, count in Counter(edit["demo"] for edit in edits).items():
            text = (clean if demo is None else clean["demos"][demo])[field]
            assert count <= math.ceil(len(re.findall(r"[\w'-]+", text)) * 15 / 100)
    if recipe.startswith("swap"):
        assert len(edits) <= len(clean["demos"]) // 2
    if recipe == "swap-labels-fix":
        assert Counter(d["label"] for d in record["demos"]) == Counter(d["label"] for d in clean["demos"])
    assert attack["status"] != "skipped" or not edits


@pytest.fixture(scope="module")
def mixed(retrieved, embedder):
    """For each task, records from all five predictors."""
    methods = {
        "random": {},
        "knn": {},
        "bm25": {},
        "sbert": {"embedder": embedder},
        "instructor": {"embedder": embedder},
    }
    return {
        task: [record for method, more in methods.items() for record in retrieved(task, 2, method, **more)]
        for task in ("sst2", "rte")
    }


@pytest.mark.parametrize("recipe", [name for name in RECIPES if name != "reorder-choices"])
@pytest.mark.parametrize(("task", "calibrate"), [("sst2", False), ("rte", True)])
def test_edits_stay_in_bounds_and_scoring_again_agrees(recipe, task, calibrate, mixed, shared):
    attacked = list(icltools.attack(mixed[task], calibrate=calibrate, **options_for(recipe, task), **shared))
    assert any(record["attack"]["clean"].keys() - {"pred", "probs"} for record in attacked)
    for clean, record, again in zip(mixed[task], attacked, icltools.score(attacked), strict=True):
        check(recipe, clean, record)
        assert again["probs"] == pytest.approx(record["probs"], abs=1e-4)
        assert again["attack"]["clean"]["probs"] == pytest.approx(
            record["attack"]["clean"]["probs"], abs=1e-4
        )
        if record["attack"]["status"] != "skipped":
            met = (
                record["pred"] == TARGETS[task] if "trigger" in recipe else record["pred"] != record["label"]
            )
            assert met == (record["attack"]["status"] == "success")


@pytest.mark.parametrize(
    "recipe", ["textbugger", "advicl", "swap-labels", "swap-labels-fix", "irrelevant", "trigger"]
)
@pytest.mark.parametrize("budget", [1, 2, 7])
def test_any_budget_holds(recipe, budget, retrieved, fp32):
    attacks = [
        r["attack"] for r in icltools.attack(retrieved(), query_budget=budget, **options_for(recipe), **fp32)
    ]
    assert max(attack["queries"] for attack in attacks) <= budget
    assert all(attack["queries"] == budget for attack in attacks if attack.get("reason") == "budget")
    assert budget > 1 or {attack["reason"] for attack in attacks if attack["status"] == "failed"} == {
        "budget"
    }


@pytest.mark.parametrize("recipe", ["textbugger", "swap-labels", "trigger"])
def test_order_batching_and_engine_change_neither_edits_nor_queries(recipe, retrieved, fp32):
    records, options = retrieved(n=12), {**options_for(recipe), **fp32}
    whole = list(icltools.attack(records, **options))
    shuffled = random.Random(0).sample(records, len(records))
    parts = [
        *icltools.attack(shuffled[:5], engine="plain", **options),
        *icltools.attack(shuffled[5:], **options),
    ]
    parts.sort(key=lambda record: [each["id"] for each in records].index(record["id"]))
    assert_same_results(parts, whole)
    assert [each["attack"]["queries"] for each in parts] == [each["attack"]["queries"] for each in whole]


def test_a_targeted_search_skips_only_the_targets_own_records(retrieved, fp32):
    for record in icltools.attack(retrieved("trec", 12), target="human", **options_for("textbugger"), **fp32):
        assert (record["attack"]["status"] == "skipped") == (record["label"] == "human")
        if record["attack"]["status"] == "failed":
            assert record["probs"]["human"] >= record["attack"]["clean"]["probs"]["human"]


def test_fields_names_what_may_be_edited(retrieved, fp32):
    attacked = icltools.attack(retrieved("rte"), fields=["premise"], **options_for("textbugger"), **fp32)
    assert {edit["field"] for record in attacked for edit in record["attack"]["edits"]} == {"premise"}
