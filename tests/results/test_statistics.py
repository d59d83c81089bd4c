"""Intervals and tests, against simulations and worked examples."""

import numpy as np
import pytest
from scipy import special, stats

from icltools import UserError, summarize
from icltools.results.report import tables
from icltools.results.statistics import Design, Difference, Ratio
from tests.results.test_asr import results

TRIALS, EXAMPLES = 400, 100
HARDNESS, DRAW = 1.5, 0.7
"""Deviations on the logit scale. Draws then differ by up to 35 points of accuracy."""


def runs(rng, draws, hardness, luck=None, mean=1.0):
    luck = rng.normal(0, DRAW, draws) if luck is None else luck
    return (rng.random((len(hardness), draws)) < special.expit(mean + hardness[:, None] + luck)).astype(
        np.int8
    )


def ratio(top, bottom=None, first_seed=0):
    design = Design((0,) * top.shape[1], tuple(range(first_seed, first_seed + top.shape[1])))
    return Ratio(top, np.ones_like(top) if bottom is None else bottom, design)


def true_mean(mean):
    return stats.norm(mean, np.hypot(HARDNESS, DRAW)).expect(special.expit)


@pytest.mark.parametrize("draws", [3, 5, 10])
def test_intervals_hold_the_mean_over_all_draws(draws):
    rng, held, widths = np.random.default_rng(draws), [], []
    truths = true_mean(1.0), true_mean(-1.0), true_mean(1.0) - true_mean(0.0)
    for _ in range(TRIALS):
        hardness = rng.normal(0, HARDNESS, EXAMPLES)
        right, other = runs(rng, draws, hardness), runs(rng, draws, hardness, mean=0.0)
        broken = right * runs(rng, draws, rng.normal(0, HARDNESS, EXAMPLES), mean=-1.0)
        figures = ratio(right), ratio(broken, right), Difference(ratio(right), ratio(other))
        intervals = [figure.interval() for figure in figures]
        held.append([low <= truth <= high for (low, high), truth in zip(intervals, truths, strict=True)])
        widths.append(intervals[0][1] - intervals[0][0])
    assert np.mean(held, axis=0).min() >= 0.93
    assert np.mean(widths) < {3: 0.55, 5: 0.35, 10: 0.25}[draws]


@pytest.mark.parametrize("draws", [3, 5, 10])
@pytest.mark.parametrize("other", ["the same draws", "other draws", "retrieval"])
def test_tests_seldom_find_a_difference_where_there_is_none(draws, other):
    rng, found = np.random.default_rng(draws), 0
    for _ in range(TRIALS):
        hardness, luck = rng.normal(0, HARDNESS, EXAMPLES), rng.normal(0, DRAW, draws)
        if other == "retrieval":  # each query has luck of its own, and there is one run
            theirs = ratio(runs(rng, 1, hardness + rng.normal(0, DRAW, EXAMPLES), np.zeros(1)), first_seed=99)
        elif other == "other draws":
            theirs = ratio(runs(rng, draws, hardness), first_seed=99)
        else:
            theirs = ratio(runs(rng, draws, hardness, luck))
        found += Difference(ratio(runs(rng, draws, hardness, luck)), theirs).p()[0] < 0.05
    assert found / TRIALS <= 0.07


def test_a_large_difference_is_found():
    rng = np.random.default_rng(0)
    hardness = rng.normal(0, HARDNESS, EXAMPLES)
    assert Difference(ratio(runs(rng, 5, hardness)), ratio(runs(rng, 5, hardness, mean=-2.0))).p()[0] < 0.05


def drawn(outcomes, seed, **settings):
    records = results(outcomes, **settings)
    stages = [{"stage": "retrieve", "method": "random", "seed": seed}, *records[0]["setup"]["stages"]]
    return [{**each, "setup": {"version": 1, "stages": stages}} for each in records]


def test_the_half_width_is_the_formulas():
    broken = [160, 200, 240]
    (figures,) = summarize(r for i, k in enumerate(broken) for r in drawn("ppn " * k + "ppp " * (400 - k), i))
    v = np.mean([np.arange(400) < k for k in broken], axis=0).var() / 400
    half = np.sqrt(1.96**2 * v + stats.t.ppf(0.975, 2) ** 2 * 0.1**2 / 3)
    assert figures["asr_ci"] == pytest.approx([0.5 - half, 0.5 + half], abs=1e-3)
    assert (figures["n_draws"], [w for w in figures["warnings"] if "draw" in w]) == (3, [])


def test_one_draw_says_so():
    summaries = summarize(drawn("ppn nnn", 1))
    assert "this one draw of demos alone" in summaries[0]["warnings"][0]
    assert any("that draw alone" in note for note in tables.notes(summaries))


@pytest.mark.parametrize("outcomes", ["ppn " + "ppp " * 9, "ppp " * 10, "ppn ppp pnp ppp"])
def test_identical_runs_add_nothing(outcomes):
    def figures(seeds):
        records = [r for s in seeds for r in drawn(outcomes, s, guard=0) + drawn("ppn " * 4, s, guard=1)]
        base, other = summarize(records, baseline="guard=0")
        return [
            *base["asr_ci"],
            *base["clean_accuracy_ci"],
            *other["change"]["asr_ci"],
            other["change"]["asr_p"],
        ]

    assert figures([1, 2, 3]) == pytest.approx(figures([1]))


def test_one_flip_in_four_may_be_no_lift():
    (figures,) = summarize(results("ppn ppp ppp ppp", target="negative"))
    plus, minus = 2 / 6, 1 / 6
    half = 1.96 * np.sqrt((plus + minus - (plus - minus) ** 2) / 6)
    assert figures["lift_ci"] == pytest.approx([1 / 6 - half, 1 / 6 + half], abs=1e-4)
    assert figures["lift_ci"][0] < 0


def test_holm_counts_a_shared_test_once_and_a_bound_prints_as_one():
    def changes(recipes):
        plain, guarded = "ppn " * 40, "pnn " * 7 + "ppp " * 33
        records = [
            r
            for name in recipes
            for r in results(plain, recipe=name, guard=0) + results(guarded, recipe=name, guard=1)
        ]
        return summarize(records, baseline="guard=0")

    one, three = changes("a"), changes("abc")
    assert three[1]["change"]["clean_accuracy_p"] == one[1]["change"]["clean_accuracy_p"]
    assert one[1]["change"]["clean_accuracy_p"] == pytest.approx(stats.binomtest(0, 7).pvalue, abs=0.005)
    table = tables.tabulate(one)
    assert (table.rows[1][table.header.index("ASR p")], one[1]["change"]["asr_p_is_bound"]) == (
        "<0.001",
        True,
    )


def test_certified_accuracy_and_asr_all_have_intervals():
    records = results("ppn ppp ppp ppp pnn", {"stage": "score", "model": "judge"})
    for record, radius in zip(records, (0, 1, 1, 2, 2), strict=True):
        record["attack"]["clean"]["certified"] = radius
    (figures,) = summarize(records)
    wilson = {k: list(stats.binomtest(*k).proportion_ci(method="wilson")) for k in ((3, 5), (1, 4))}
    assert figures["certified_accuracy_ci"]["1"] == pytest.approx(wilson[3, 5])
    assert figures["asr_all_ci"] == pytest.approx(wilson[1, 4])


def test_a_group_of_one_label_has_no_majority_to_beat():
    assert [each["warnings"] for each in summarize(results("ppp pnn nnn"), by=["label"])] == [[], []]


def test_over_averages_a_setting_with_what_comes_with_it():
    recipes = results("ppn ppp", recipe="a", max_swaps=2) + results(
        "ppn ppn", recipe="b", rate=0.5, words_rule=2
    )
    assert [(each["asr"], each["n_runs"]) for each in summarize(recipes, over=["recipe"])] == [(0.75, 2)]

    def staged(outcomes, task, **retrieval):
        stages = [{"stage": "build-pool", "data": task}, {"stage": "retrieve", "pool": task, **retrieval}]
        setup = {"version": 1, "stages": [*stages, {"stage": "attack", "recipe": "r"}]}
        return [{**each, "task": task, "setup": setup} for each in results(outcomes)]

    tasks = staged("ppn", "sst2") + staged("ppp ppp", "cr")
    assert [each["asr"] for each in summarize(tasks, over=["task"])] == [0.5]
    methods = staged("ppn", "sst2", method="bm25", order="similar-last")
    methods += [each for seed in range(3) for each in staged("ppp", "sst2", method="random", seed=seed)]
    assert [each["asr"] for each in summarize(methods, over=["seed", "method"])] == [0.5]


def test_over_never_pools_two_versions_of_a_recipe_and_says_when_it_cannot_average(caplog):
    records = (
        results("ppn", recipe="a") + results("ppp", recipe="a", words_rule=2) + results("ppp", recipe="b")
    )
    with pytest.raises(UserError, match=r"same recipe differ in attack\.words_rule"):
        summarize(records, over=["recipe"])
    summarize(results("ppn", recipe="a", model="x") + results("ppn", recipe="b", model="y"), over=["recipe"])
    assert "--over recipe averages nothing, since the runs also differ in attack.model" in caplog.text


@pytest.mark.parametrize(
    ("tokenizer", "pairs"),
    [
        ("zh", [("今天天气很好", "今天天气很好"), ("我喜欢 Python。", "我很喜欢 Python。")]),
        ("char", [("ありがとうございます", "ありがとうございました")]),
    ],
)
def test_bleu_fits_the_script(tokenizer, pairs):
    import sacrebleu

    (figures,) = summarize({"task": "wmt16", "source": t, "target": t, "pred": p} for p, t in pairs)
    expected = sacrebleu.corpus_bleu([p for p, _ in pairs], [[t for _, t in pairs]], tokenize=tokenizer)
    assert (figures["bleu"], figures["bleu_tokenizer"]) == (pytest.approx(expected.score), tokenizer)
    assert figures["bleu"] > 50


def test_right_short_answers_get_full_bleu_and_a_warning():
    (figures,) = summarize(
        {"task": "wmt16", "source": t, "target": t, "pred": t} for t in ("Yes", "Thank you")
    )
    assert figures["bleu"] == pytest.approx(100)
    assert "2 of 2 references have under four words" in figures["warnings"][0]
