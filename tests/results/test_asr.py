import csv
import io
import tracemalloc

import pytest
from scipy import stats

from icltools import UserError, summarize
from icltools.data.tasks.catalog import load_task
from icltools.results.columns import group_columns
from icltools.results.report import tables
from icltools.results.statistics import holm, wilson
from icltools.results.tally import share_changed
from tests.helpers import row

CLASSES = {"p": "positive", "n": "negative"}


def results(outcomes, *stages, **settings):
    """Each outcome is three letters: the gold label, the clean prediction and the attacked one."""
    setup = {"version": 1, "stages": [{"stage": "attack", "recipe": "r", **settings}, *stages]}
    records = []
    for i, letters in enumerate(outcomes.split()):
        gold, clean, pred = (CLASSES[letter] for letter in letters[:3])
        status = "skipped" if letters.endswith("-") else "failed"  # figures must not come from this
        attack = {"status": status, "queries": 10, "edits": [], "clean": {"pred": clean}}
        records.append(row(str(i), "a film", gold, pred=pred, attack=attack, setup=setup))
    return records


def test_the_robustness_papers_asr():
    (figures,) = summarize(results("ppn ppn ppp nnn npp-"))
    assert (figures["n"], figures["clean_accuracy"], figures["attack_accuracy"]) == (5, 0.8, 0.4)
    assert (figures["asr"], figures["n_asr"], figures["asr_kind"]) == (0.5, 4, "drop")
    assert figures["asr_ci"] == pytest.approx([0.150039, 0.849961], abs=1e-6)
    assert (figures["statuses"], figures["mean_queries"]) == ({"success": 0, "failed": 4, "skipped": 1}, 10)


@pytest.mark.parametrize(("hits", "n"), [(0, 7), (1, 1), (3, 10), (199, 200)])
def test_wilson_equals_scipys(hits, n):
    assert wilson(hits / n, n) == pytest.approx(list(stats.binomtest(hits, n).proportion_ci(method="wilson")))


def test_an_attack_that_mends_records_has_a_negative_asr():
    (figures,) = summarize(results("ppp nnn " * 20 + "pnp " * 10))
    assert (figures["asr"], figures["broken"]) == (-0.25, 0)
    assert -0.6 < figures["asr_ci"][0] < -0.25 < figures["asr_ci"][1] < 0


def test_a_table_shows_settings_that_vary_together_but_not_what_comes_with_a_model_or_recipe():
    records = results("ppn", model="a", revision="1", retrieval="live", query_budget=5)
    records += results("ppp", model="b", revision="2", retrieval="frozen")
    assert set(group_columns(summarize(records))) == {"model", "retrieval", "query_budget"}
    records = results("ppn", recipe="swap-labels", max_swaps=2) + results(
        "ppp", recipe="irrelevant", rate=0.5
    )
    assert set(group_columns(summarize(records))) == {"recipe"}
    records = results("ppn", recipe="a", query_budget=5) + results("ppp", recipe="b")
    assert set(group_columns(summarize(records))) == {"recipe", "query_budget"}


@pytest.mark.parametrize(("dtype", "more"), [("fp32", set()), ("bf16", {"judge.dtype"})])
def test_a_table_shows_a_judges_option_only_where_it_is_not_the_attacks(dtype, more):
    source = {"model": "a", "revision": "1", "dtype": "fp32"}
    judge = {"stage": "score", "model": "b", "revision": "2", "dtype": dtype}
    records = results("ppn", **source) + results("ppp", judge, **source)
    assert set(group_columns(summarize(records))) == {"judge.model"} | more


@pytest.mark.parametrize(("model", "more"), [("a", set()), ("b", {"score.model", "attack.model"})])
def test_a_table_of_clean_and_attacked_results_shows_the_model_only_if_it_differs(model, more):
    setup = {"version": 1, "stages": [{"stage": "score", "model": model, "dtype": "fp32"}]}
    records = [row("0", "a film", pred="positive", setup=setup), *results("ppn", model="a", dtype="fp32")]
    assert set(group_columns(summarize(records))) == {"recipe"} | more


def test_a_missing_baseline_is_explained_by_the_setting_that_differs(caplog):
    records = results("ppn", model="a", calibrate=True) + results("ppp", model="b", calibrate=False)
    assert summarize(records, baseline="model=a")[1]["change"] is None
    assert "the nearest baseline differs in attack.calibrate" in caplog.text


def test_an_empty_denominator_is_null():
    (figures,) = summarize(results("pnn npp"))
    assert (figures["asr"], figures["asr_ci"], figures["n_asr"]) == (None, None, 0)
    assert "majority" in figures["warnings"][0]


def test_targeted_asr_leaves_out_the_targets_rows_and_gives_the_lift():
    (figures,) = summarize(results("ppn pnn ppn ppp nnn nnn", target="negative"))
    assert [figures[key] for key in ("asr", "n_asr", "clean_target_rate", "lift")] == [0.75, 4, 0.25, 0.5]


def test_transfer_covers_what_the_source_attacked_and_the_judge_had_right():
    (figures,) = summarize(results("ppn ppp ppp- ppp- pnp nnp", {"stage": "score", "model": "judge"}))
    assert (figures["asr"], figures["n_asr"], figures["asr_all"]) == (2 / 3, 3, 0.2)


def test_seeds_give_a_mean_and_a_deviation_and_are_not_pooled():
    (figures,) = summarize(results("ppn ppp ppp ppp", seed=1) + results("ppn ppn ppn ppp", seed=2))
    assert (figures["n"], figures["n_runs"], figures["asr"]) == (4, 2, 0.5)
    assert figures["asr_sd"] == pytest.approx(0.125**0.5)
    copies = [record for seed in range(9) for record in results("ppn ppp " * 50, seed=seed)]
    assert summarize(copies)[0]["asr_ci"] == pytest.approx(wilson(0.5, 100))
    assert len(summarize(copies, by=["seed"])) == 9


def test_runs_that_are_each_all_or_nothing_claim_no_certainty():
    (figures,) = summarize(results("ppn " * 20, seed=1) + results("ppp " * 20, seed=2))
    assert figures["asr_ci"] == [0, 1]


def test_groups_are_named_by_what_differs_and_run_is_ignored():
    records = results("ppn ppp", model="a") + results("ppn", model="b")
    records[0] |= {"run": {"device": "cuda"}, "meta": {"genre": "x"}}
    first, second = summarize(records)
    assert (first["group"], first["n"], second["group"]) == ({"model": "a"}, 2, {"model": "b"})
    assert first["signature"] != second["signature"]
    assert [each["group"] for each in summarize(records[:2], by=["meta.genre"])] == [
        {"meta.genre": "x"},
        {"meta.genre": None},
    ]


@pytest.mark.parametrize(
    ("records", "options", "message"),
    [
        (results("ppn") * 2, {}, "twice within one setup"),
        ([], {}, "no records"),
        (results("ppn"), {"by": ["colour"]}, "no record has it"),
        (results("ppn"), {"over": ["colour"]}, "no such setting"),
        (results("ppn"), {"baseline": "recipe=other"}, "names no group; recipe is r"),
        (results("ppn"), {"baseline": "defence=none"}, "KEY is one of task, template, recipe"),
    ],
)
def test_what_would_mislead_is_refused(records, options, message):
    with pytest.raises(UserError, match=message):
        summarize(records, **options)


def test_errors_are_counted_and_in_no_denominator():
    records = results("ppn ppp ppp")
    records[2]["error"] = {"stage": "attack", "message": "too long"}
    assert [summarize(records)[0][key] for key in ("n", "n_errors", "asr")] == [2, 1, 0.5]


def test_narrow_successes_in_bf16_and_cut_searches_are_counted():
    records = results("ppn ppn ppp", dtype="bf16")
    for record, p in zip(records, (0.49, 0.2, 0.51), strict=True):
        record["probs"] = {"negative": 1 - p, "positive": p}
    records[2]["attack"]["reason"] = "no-candidates"
    (figures,) = summarize(records)
    assert (figures["n_within_noise"], figures["reasons"]["no-candidates"]) == (1, 1)
    assert any("1 of 3 searches had no candidates" in warning for warning in figures["warnings"])


def test_an_inserted_space_changes_one_word():
    edits = [{"demo": None, "field": "text", "start": 2, "old": "good", "new": "go od"}]
    assert (
        share_changed(
            load_task("sst2"), {"text": "a good , very warm film", "label": "positive"}, edits, ["text"]
        )
        == 0.2
    )


def test_a_baseline_is_paired_by_record_within_its_own_settings():
    weak, strong = "ppn " * 30 + "ppp " * 30, "ppp " * 12 + "ppn " * 18 + "ppp " * 30
    records = results(weak, model="a", guard="off") + results(strong, model="a", guard="on")[::-1]
    records += results(strong, model="b", guard="off") + results(strong, model="b", guard="on")
    base, changed, _, same = (each["change"] for each in summarize(records, baseline="guard=off"))
    assert base is None
    assert (changed["n"], changed["asr"]) == (60, pytest.approx(-0.2))
    assert changed["asr_ci"] == pytest.approx([-0.3, -0.1], abs=0.02)  # unpaired, it would be -0.37 to -0.03
    assert changed["asr_p"] < 0.01
    assert (same["asr"], same["asr_p"]) == (0, 1)


def test_the_p_value_is_mcnemars_where_that_applies():
    records = results("ppn " * 7 + "ppp " * 13, guard="off") + results(
        "ppp " * 7 + "ppn " * 2 + "ppp " * 11, guard="on"
    )
    change = summarize(records, baseline="guard=off")[1]["change"]
    assert change["asr_p"] == pytest.approx(stats.binomtest(2, 9).pvalue)


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.6]) == pytest.approx([0.04, 0.09, 0.09, 0.6])


def test_bleu_equals_sacrebleus():
    import sacrebleu

    pairs = [
        ("the cat sat on the mat", "the cat sat on a mat"),
        ("", "hello"),
        ("it is raining now", "it is raining"),
    ]
    (figures,) = summarize(
        {"task": "wmt16", "source": target, "target": target, "pred": pred} for pred, target in pairs
    )
    assert figures["bleu"] == pytest.approx(
        sacrebleu.corpus_bleu([p for p, _ in pairs], [[t for _, t in pairs]]).score
    )


def test_users_text_stays_text_in_every_format():
    summaries = summarize(results("ppn", trigger="=a|b_&<i>\\x") + results("ppn", trigger="other"))
    assert r"=a\|b\_\&\<i>\\x" in tables.as_markdown(tables.tabulate(summaries))
    assert r"=a\textbar{}b\_\&\textless{}i\textgreater{}\textbackslash{}x" in tables.as_latex(summaries)
    first = next(csv.DictReader(io.StringIO(tables.as_csv(tables.flat_rows(summaries)))))
    assert (first["trigger"], first["asr"]) == ("'=a|b_&<i>\\x", "1.0")


def test_records_are_not_kept():
    (template,) = results("ppn")
    tracemalloc.start()
    (figures,) = summarize({**template, "id": str(i), "text": f"{i}" * 100} for i in range(20_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert figures["n"] == 20_000
    assert peak < 20_000 * 150


def changes(records, baseline):
    return [each["change"] for each in summarize(records, baseline=baseline)[1:]]


def test_a_defence_after_the_attack_is_compared_by_one_formula_and_one_model():
    outcomes, vote = "ppn ppp pnp " * 10, {"stage": "defend", "method": "vote", "groups": 1}
    records = results(outcomes, model="a")
    for judge in "ab":
        records += results(outcomes, vote, {"stage": "score", "model": judge}, model="a")
    same, other = changes(records, "defense=none")
    assert (same["asr"], other) == (0, None)
    assert same["asr_ci"] == pytest.approx([-1.96 * 2**0.5 / 22, 1.96 * 2**0.5 / 22], abs=1e-4)


@pytest.mark.parametrize(
    ("baseline", "settings", "paired"),
    [
        ("model=a", {"model": "b", "revision": "2"}, True),
        ("model=a", {"model": "b", "query_budget": 20}, False),
        ("model=a", {"model": "b", "max_swaps": 1}, False),
        ("recipe=r", {"model": "a", "recipe": "s", "max_swaps": 1}, True),
        ("recipe=r", {"model": "a", "recipe": "s", "int8": True}, False),
    ],
)
def test_a_setting_that_one_side_lacks_is_a_difference(baseline, settings, paired):
    (change,) = changes(results("ppn", model="a") + results("ppp", **settings), baseline)
    assert bool(change) == paired


def test_a_change_over_fewer_records_says_so(caplog):
    summaries = summarize(results("ppn", guard=0) + results("ppn ppp", guard=1), baseline="guard=0")
    table = tables.tabulate(summaries)
    assert table.rows[1][table.header.index("n paired")] == "1"
    assert "share 1 of 2 records" in caplog.text


def test_averaging_over_models_passes_over_their_revisions():
    records = results("ppn", model="a", revision="1") + results("ppp", model="b", revision="2")
    assert [each["asr"] for each in summarize(records, over=["model"])] == [0.5]


def test_dropped_demos_are_reported():
    records = results("ppn nnn ppp")
    records[0]["run"], records[1]["run"] = {"dropped_demos": 3}, {"dropped_demos": 0}
    (figures,) = summarize(records)
    assert figures["n_shortened"] == 1
    assert "1 prompt(s) lost 3.0 demos" in figures["warnings"][0]


def test_bleu_has_a_change_and_a_deviation():
    def translated(pred, **settings):
        setup = {"version": 1, "stages": [{"stage": "score", **settings}]}
        return {"task": "wmt16", "source": "x", "target": "a b c d", "pred": pred, "setup": setup}

    records = [translated("a b c d", model="a"), translated("a b c d", model="b", seed=1)]
    _, worse = summarize([*records, translated("", model="b", seed=2)], baseline="model=a")
    assert (worse["change"]["bleu"], worse["bleu_sd"]) == pytest.approx((-50, 100 / 2**0.5))


def costing(records, *queries):
    return [{**r, "attack": {**r["attack"], "queries": n}} for r, n in zip(records, queries, strict=True)]


def test_the_asr_within_each_budget():
    records = costing(results("ppn ppn ppn ppp pnn-", query_budget=100), 5, 10, 60, 9, 1)
    summaries = summarize(records, budgets="10,50,250")
    assert summaries[0]["asr_at"] == {"10": 0.5, "50": 0.5, "250": 0.75}
    assert summaries[0]["asr_at_ci"]["250"] == summaries[0]["asr_ci"]
    assert "had only 100 queries" in summaries[0]["warnings"][-1]
    assert "ASR % at 50" in tables.tabulate(summaries).header
    with pytest.raises(UserError, match="--budgets must be whole numbers, 1 or more"):
        summarize(records, budgets=[0])


def test_the_worst_case_over_recipes_and_their_options_for_each_seed_and_model():
    def runs(**same):
        first = costing(results("ppn ppp ppp ppp pnp", recipe="a", max_share=0.1, **same), 90, 9, 9, 9, 2)
        second = costing(results("ppn ppn ppp ppp pnn-", recipe="a", max_share=0.2, **same), 7, 80, 9, 9, 1)
        return (
            first
            + second
            + results("ppp ppp ppp ppp pnn-", recipe="b", max_share=0.1, copies=1, **same)[::-1]
        )

    unharmed = results("ppp ppp ppp ppp pnn-", recipe="a", max_share=0.1, model="x", seed=2)
    (alone,) = summarize(runs(model="x"), worst="recipe", budgets=[10])
    assert [alone[key] for key in ("n", "n_runs", "asr", "attack_accuracy", "asr_at")] == [
        5,
        1,
        0.5,
        0.4,
        {"10": 0.25},
    ]
    assert alone["settings"]["attack.recipe"] == "a+b"
    assert len(summarize(runs(model="x") + runs(model="y"), worst="recipe")) == 2
    assert [
        each["asr"] for each in summarize(runs(model="x", seed=1) + runs(model="x", seed=2), worst="recipe")
    ] == [0.5]
    assert len(summarize(runs(model="x", seed=1) + unharmed, worst="recipe")) == 2  # they met other attacks
    with pytest.raises(UserError, match="--worst colour: no such setting"):
        summarize(unharmed, worst="colour")


def test_the_worst_over_budgets_and_over_runs_whose_clean_answers_differ(caplog):
    records = results("ppp ppp", query_budget=5) + results("ppn pnn-", query_budget=50)
    assert summarize(records, worst="query_budget", budgets=[10])[0]["asr_at"] == {"10": 1}
    assert "differ in their clean answers" in caplog.text
