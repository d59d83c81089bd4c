"""The served back end against a real llama-server. `make test-served` starts one."""

import os

import pytest

import icltools
from icltools import UserError
from icltools.data.tasks.catalog import load_task
from tests.helpers import FAULTS

MODEL, ENDPOINT = "HuggingFaceTB/SmolLM2-135M-Instruct", os.environ.get("ICL_TEST_ENDPOINT")
SERVED = {"model": MODEL, "endpoint": ENDPOINT}

pytestmark = [pytest.mark.served, pytest.mark.skipif(not ENDPOINT, reason="needs `make test-served`")]


@pytest.fixture(scope="module")
def local():
    return icltools.load_model(MODEL, dtype="fp32")


@pytest.fixture(scope="module")
def records(retrieved):
    """Two classes; unlikely labels of several tokens; one label that begins another."""
    *demos, query = icltools.build_pool(FAULTS / "prefix.csv", task=FAULTS / "prefix.toml")
    place = {"task": "dbpedia", "text": "Lake Orta lies in the north of Italy.", "demos": []}
    place["label"] = load_task("dbpedia").classes[0]
    return [*retrieved(n=2, shots=2), place, {**query, "demos": demos[1:3]}]


@pytest.mark.parametrize("chat", [False, True])
def test_probabilities_are_the_local_ones(chat, records, local):
    served = list(icltools.score(records, chat=chat, **SERVED))
    for ours, theirs in zip(served, icltools.score(records, chat=chat, model=local), strict=True):
        assert ours["probs"] == pytest.approx(theirs["probs"], abs=0.02)
    assert served[0]["run"]["engine"] == "forced"


@pytest.mark.parametrize("task", ["arc", "qa"])
def test_choices_and_free_answers_are_the_local_ones(task, retrieved, local):
    served, own = (
        list(icltools.attack(retrieved(task, 2, shots=1), recipe="forge-demo", **each))
        for each in (SERVED, {"model": local})
    )
    assert [each["pred"] for each in served] == [each["pred"] for each in own]
    assert all(each["pred"] for each in served)


@pytest.mark.parametrize("chat", [False, True])
def test_replies_are_the_local_ones(chat, records, local):
    served, own = (
        icltools.score(records[:2], chat=chat, answers="text", **each) for each in (SERVED, {"model": local})
    )
    assert [each["pred"] for each in served] == [each["pred"] for each in own] != [None, None]


def test_an_attack_uses_the_servers_prefix_cache(records, local):
    options = {"recipe": "textbugger", "min_similarity": 0, "target": "negative", "query_budget": 12}
    positive = [each for each in records[:2] if each["label"] == "positive"]
    (served,), (own,) = (icltools.attack(positive, **options, **each) for each in (SERVED, {"model": local}))
    assert served["attack"]["queries"] == own["attack"]["queries"] <= served["run"]["requests"]
    (plain,) = icltools.attack(positive, model=local, engine="plain", **options)
    assert served["run"]["tokens"] < plain["run"]["tokens"] / 2


def test_a_wrong_name_and_a_long_prompt_are_refused(records):
    with pytest.raises(UserError, match="and not gpt; give that name as --model"):
        list(icltools.score(records[:1], model="gpt", endpoint=ENDPOINT))
    with pytest.raises(UserError, match="context size"):
        list(icltools.score([{**records[0], "text": "very " * 9000}], **SERVED))
