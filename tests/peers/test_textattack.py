import pytest

import icltools
from icltools import UserError
from tests.attacks.test_attacks import replay
from tests.helpers import parse, write


def test_greedy_search_ends_where_textattacks_does(retrieved):
    from benchmarks.parity import differences

    parted, edited = differences(retrieved(n=8, method="random", shots=2), "HuggingFaceTB/SmolLM2-135M")
    assert parted == []
    assert edited >= 2


def test_a_bridged_recipe_yields_our_records(retrieved, model, shell, tmp_path):
    records = retrieved("rte", 6) + retrieved("sst2", 6)
    write(tmp_path / "in", records)
    attack = "icl attack --recipe textattack:deepwordbug --retrieval frozen --dtype fp32"
    attacked = parse(shell(f"{attack} --model {model} in").stdout)
    assert "success" in {record["attack"]["status"] for record in attacked}
    for clean, record, again in zip(records, attacked, icltools.score(attacked), strict=True):
        replayed = replay(clean, record["attack"]["edits"])
        assert all(record.get(key) == replayed.get(key) for key in ("text", "hypothesis", "demos"))
        assert record.get("premise") == clean.get("premise")
        assert again["probs"] == pytest.approx(record["probs"], abs=1e-4)


@pytest.mark.parametrize("budget", [1, 2, 12])
def test_a_bridged_recipe_keeps_the_budget_and_the_target(budget, retrieved, fp32):
    options = {"recipe": "textattack:deepwordbug", "query_budget": budget, "target": "human"}
    for record in icltools.attack(retrieved("trec", 6), **options, **fp32):
        assert record["attack"]["queries"] <= budget
        assert record["attack"]["status"] != "success" or record["pred"] == "human"


def test_a_missing_resource_says_what_to_install(retrieved, model, shell, tmp_path):
    write(tmp_path / "in", retrieved())
    line = (
        f"HOME={tmp_path} NLTK_DATA={tmp_path} icl attack --recipe textattack:deepwordbug --model {model} in"
    )
    assert "python -m nltk.downloader stopwords" in shell(line, status=2, cold=True).stderr
    with pytest.raises(UserError, match="unknown TextAttack recipe"):
        icltools.attack([], recipe="textattack:nothing")


def test_a_spent_budget_keeps_the_best_edits_that_the_recipe_allowed(retrieved, fp32):
    records, options = retrieved(n=8), {"recipe": "textattack:pruthi", **fp32}
    reached = [
        [1 - r["probs"][r["label"]] for r in icltools.attack(records, query_budget=budget, **options)]
        for budget in (1, 10, 60)
    ]
    assert all(a <= b + 1e-6 and b <= c + 1e-6 for a, b, c in zip(*reached, strict=True))
    assert reached[0] != pytest.approx(reached[1])


def test_a_recipe_with_another_goal_is_refused():
    with pytest.raises(UserError, match=r"falls below 0\.7"):
        icltools.attack([], recipe="textattack:kuleshov")
