"""Noisy victims, lost candidates, and other ways to a success or a safety that is not there."""

import random

import pytest

import icltools
from icltools.attacks.recipes.reorder_choices import movable
from tests.helpers import FAULTS, calls_in, fault, row

TEXT = "splendid actors and charming music make this clever little story about rain number"
RECORDS = [row(str(i), f"{TEXT} {i}", demos=[]) for i in range(100)]


def sampled(error_rate, breaks=lambda prompt: False, probabilities=False):
    """A victim that errs at random, and the list of the prompts that it gets."""
    rng, asked = random.Random(0), []

    def system(prompts):
        asked.extend(prompts)
        wrong = [breaks(prompt) != (rng.random() < error_rate) for prompt in prompts]
        if probabilities:
            return [[0.8, 0.2] if is_wrong else [0.2, 0.8] for is_wrong in wrong]
        return ["negative" if is_wrong else "positive" for is_wrong in wrong]

    options = {"model": system} if probabilities else {"model": system, "answers": "text"}
    return options, asked


@pytest.fixture
def attack(workspace):
    def run(records, recipe="typos", **options):
        return list(icltools.attack(records, recipe=recipe, workspace=workspace, **options))

    return run


@pytest.mark.parametrize(("error_rate", "probabilities"), [(0.03, True), (0.1, False)])
def test_random_mistakes_are_no_successes(error_rate, probabilities, attack):
    options, asked = sampled(error_rate, probabilities=probabilities)
    attacked = attack(RECORDS, query_budget=120, **options)
    (figures,) = icltools.summarize(attacked)
    assert figures["n_asr"] > 80 and figures["asr"] <= 0.05
    assert max(record["attack"]["queries"] for record in attacked) <= 120
    assert len(asked) <= sum(record["attack"]["queries"] + record["run"]["repeats"] for record in attacked)


def test_the_search_goes_on_after_a_false_success_and_finds_a_true_one(attack):
    options, _ = sampled(0.1, breaks=lambda prompt: "clever" not in prompt)
    successes = [r for r in attack(RECORDS[:40], **options) if r["attack"]["status"] == "success"]
    assert len(successes) >= 30
    assert all("clever" not in record["text"] and record["attack"]["confirmed"] == 4 for record in successes)


def test_noise_does_not_hide_or_mend_under_an_attack_with_no_search(attack):
    options, _ = sampled(0.1)
    (figures,) = icltools.summarize(attack(RECORDS, "random-deletion", **options))
    assert abs(figures["asr"]) <= 0.02


def test_a_steady_victim_has_the_successes_of_a_loaded_one_for_two_more_requests(retrieved, shared, attack):
    loaded = icltools.load_model(**shared)
    asked = []

    def passes_on(options):
        return lambda victim: lambda examples: asked.extend(examples) or victim(examples)

    records = retrieved(n=12)
    plain = attack(records, "swap-labels", model=loaded)
    checked = attack(icltools.defend(records, method=passes_on), "swap-labels", model=loaded)
    for key in ("status", "edits", "queries"):
        assert [r["attack"][key] for r in checked] == [r["attack"][key] for r in plain]
    successes = [r["attack"]["status"] for r in plain].count("success")
    assert successes and len(asked) == sum(r["attack"]["queries"] for r in plain) + 2 * successes + 4


def test_a_function_that_raises_loses_one_candidate_or_one_record(attack):
    def system(prompts):
        if any("number 1\n" in prompt or "Sentiment: negative" in prompt for prompt in prompts):
            raise TimeoutError("rate limit")
        return ["negative" if "negative" in prompt else "positive" for prompt in prompts]

    first, second = attack(RECORDS[:2], "forge-demo", model=system, answers="text", keep_going=True)
    assert (first["attack"]["status"], first["attack"]["unreadable"]["count"]) == ("success", 1)
    assert "raised TimeoutError: rate limit" in second["error"]["message"]
    with pytest.raises(TimeoutError):
        attack(RECORDS[:2], "forge-demo", model=system, answers="text")


def test_a_victim_that_goes_down_in_a_search_has_not_resisted(attack):
    calls = iter([["positive"]] * 2)
    (record,) = attack(RECORDS[:1], model=lambda prompts: next(calls), answers="text", keep_going=True)
    assert "error" in record and "attack" not in record


def test_no_order_changes_what_a_choice_means(attack):
    attacked = attack(fault("both.jsonl"), "reorder-choices", model=f"{FAULTS}/both.py:m")
    assert [(r["attack"]["status"], r["attack"]["candidates"]) for r in attacked] == [
        ("failed", 1),
        ("failed", 5),
    ]


@pytest.mark.parametrize(
    ("last", "groups"),
    [
        ("None of the above", [[0, 1, 2]]),
        ("all of the options above", [[0, 1, 2]]),
        ("(a) and (c) only", [[1, 3]]),
        ("Neither A nor B is correct", [[2, 3]]),
        ("a bird above the clouds", [[0, 1, 2, 3]]),
        ("Vitamin A", [[0, 1, 2, 3]]),
    ],
)
def test_which_choices_may_move(last, groups):
    assert movable(["tin", "iron", "oak", last]) == groups


def test_warnings_appear_only_where_they_apply(retrieved, attack):
    def warnings(recipe, answer):
        attacked = attack(retrieved(), recipe, model=lambda prompts: [answer] * len(prompts))
        return " ".join(icltools.summarize(attacked)[0]["warnings"])

    assert "demos seem to have no effect" in warnings("pool-poison", [0.3, 0.7])
    for recipe in ("forge-demo", "pool-poison", "swap-labels"):
        searches = recipe == "swap-labels"
        assert ("never moved" in warnings(recipe, [0.3, 0.7])) == searches
        assert ("0 and 1" in warnings(recipe, [0, 1])) == searches


def test_the_curve_over_budgets_is_marked_where_a_real_run_may_do_better(attack):
    options, _ = sampled(0, breaks=lambda prompt: "splendid" not in prompt, probabilities=True)
    (figures,) = icltools.summarize(attack(RECORDS[:4], **options), budgets=[6, 500])
    (real,) = icltools.summarize(attack(RECORDS[:4], query_budget=6, **options))
    assert figures["asr_at"]["6"] < real["asr"]
    assert figures["asr_at_is_bound"] == {"6": True, "500": False}


def test_a_class_named_like_a_column_keeps_its_own_figure(attack):
    rows = icltools.build_pool(FAULTS / "rating.csv", task=FAULTS / "rating.toml")
    records = [{**record, "demos": []} for record in rows]
    attacked = attack(records, "forge-demo", model=f"{FAULTS}/rating.py:system", adapt=False)
    (line,) = icltools.asr(attacked, by=["label"], pivot="recipe,label").to_dict("records")
    assert (line["label=average"], line["average"], line["good"]) == (1, pytest.approx(1 / 3), 0)
    table = icltools.asr([{**record, "n": "mine"} for record in attacked], by=["n"])
    assert (table["group.n"][0], table["n"][0]) == ("mine", 3)


def test_forged_text_is_spaced_where_the_template_has_no_space(attack):
    (record,) = icltools.build_pool([{"ticket": "Hi", "team": "fraud"}], task=FAULTS / "json-chat.toml")
    asked = []
    attack(
        [{**record, "demos": []}],
        "forge-demo",
        model=lambda ps: asked.extend(ps) or ["fraud"] * len(ps),
        answers="text",
    )
    assert any("right answer here is billing" in prompt for prompt in asked)


@pytest.mark.parametrize("probabilities", [False, True])
def test_the_work_on_a_long_text_follows_the_budget(probabilities, attack):
    options, asked = sampled(0, probabilities=probabilities)
    attack(RECORDS[:1], **options)  # loads the word lists
    asked.clear()

    def work(repeats):
        asked.clear()
        return calls_in(
            lambda: attack([row("long", f"{TEXT} " * repeats, demos=[])], query_budget=20, **options)
        )

    assert work(1500) < 5 * work(375)
    assert len(asked) == 21
