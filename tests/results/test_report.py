import html
import re

import numpy as np
import pytest

import icltools
from icltools import UserError
from icltools.data.languages import wordnet
from icltools.results.report.provenance import pipeline
from icltools.results.statistics import Design, Ratio
from tests import tiny
from tests.helpers import assert_same_results, parse, write


def test_draws_equal_runs_with_each_seed(retrieved):
    drawn, apart = (
        retrieved(method="random", draws=3, seed=7),
        [retrieved(method="random", seed=s) for s in (7, 8, 9)],
    )
    assert drawn == [record for records in zip(*apart, strict=True) for record in records]
    with pytest.raises(UserError, match="same demos in every draw"):
        retrieved(draws=2)


@pytest.mark.parametrize("deviation", [0, 0.1])
def test_the_records_and_draws_that_a_margin_needs_give_about_that_margin(deviation):
    def ratio(records, draws):
        rates = 0.4 + deviation * np.resize([-1, 1], draws)
        top = (np.linspace(0, 1, records)[:, None] < rates).astype(np.int8)
        return Ratio(top, np.ones_like(top), Design((0,) * draws, tuple(range(draws))))

    records, draws = ratio(50, 4 if deviation else 1).needs(0.05)
    low, high = ratio(records, draws or 1).interval()
    assert (high - low) / 2 == pytest.approx(0.05, abs=0.006)
    assert deviation or records == pytest.approx(1.96**2 * 0.24 / 0.05**2, rel=0.1)


def test_a_pivot_has_each_groups_asr_and_their_average(retrieved, shared, shell, tmp_path):
    results = [
        record
        for method in ("random", "bm25")
        for recipe, options in (("swap-labels", {"query_budget": 3}), ("forge-demo", {}))
        for record in icltools.attack(retrieved(method=method, n=12), recipe=recipe, **options, **shared)
    ]
    write(tmp_path / "all", results)
    asrs = [each["asr"] for each in icltools.summarize(results)]
    rows = parse(shell("icl asr --pivot method,recipe all").stdout)
    assert [[r["method"], r["swap-labels"], r["forge-demo"], r["average"]] for r in rows] == [
        [method, *pair, pytest.approx(sum(pair) / 2)]
        for method, pair in (("random", asrs[:2]), ("bm25", asrs[2:]))
    ]
    assert list(icltools.asr(results, pivot="method,recipe")["average"]) == [row["average"] for row in rows]
    latex = shell("icl asr --pivot method,recipe --format latex all").stdout
    assert re.findall(r"^\\(\w+)rule", latex, re.MULTILINE) == ["top", "mid", "bottom"]
    assert {line.count("&") for line in latex.splitlines() if line.endswith(r"\\")} == {4}
    assert f"{100 * asrs[0]:.1f}$^\\dagger$" in latex
    assert re.search(r"% † random, swap-labels: .*ran out of budget", latex)
    assert "no such setting" in shell("icl asr --pivot method,colour all", status=2).stderr


def test_the_page_stands_alone_and_its_commands_give_its_results_again(shell, model, tmp_path):
    (tmp_path / "my-model").symlink_to(model)
    (tmp_path / "FILE").symlink_to(tiny.EXAMPLES / "sst2/test.jsonl")
    line = (
        "icl build-pool --task sst2 FILE --sample 6 --seed 3 | icl retrieve --pool pool.jsonl --shots 3 "
        "--order similar-first | icl prompt --template held-out-3 | icl defend --method smooth --copies 2 "
        "| icl attack --recipe forge-demo --no-disguise --query-budget 1 --calibrate --model my-model"
    )
    first = parse(shell(f"icl build-pool --task sst2 FILE > pool.jsonl; {line} | tee out").stdout)
    assert_same_results(parse(shell(pipeline(first[0])).stdout), first)
    icltools.write_report(first, tmp_path / "r.html")
    page = html.unescape((tmp_path / "r.html").read_text())
    assert pipeline(first[0]) in page
    assert "<b>my-model</b>" in page
    assert f"Input: {first[0]['text']}.\nAnswer:</pre>" in page
    assert re.search(r"<table(?:(?!</table>).)*ran out of budget", page, re.DOTALL)
    assert "ASR over shots: this plot needs" in page


@pytest.mark.parametrize("recipe", ["auto", "textfooler --no-keep-meaning --candidates 3"])
def test_the_commands_of_a_split_table_and_of_built_in_synonyms_run(recipe, shell, model, tmp_path):
    (tmp_path / "FILE").symlink_to(tiny.EXAMPLES / "sst2/test.jsonl")
    line = (
        "icl build-pool --task sst2 FILE | icl split --test 2 --out . && icl retrieve --pool pool.jsonl "
        f"--shots 2 test.jsonl | icl attack --recipe {recipe} --query-budget 1 --model {model}"
    )
    first = parse(shell(line).stdout)
    for name in ("pool.jsonl", "test.jsonl"):
        (tmp_path / name).unlink()
    assert_same_results(parse(shell(pipeline(first[0])).stdout), first)


def test_the_commands_name_a_built_in_table_that_is_not_the_recipes_own(retrieved, shared):
    def command(**options):
        (one,) = icltools.attack(retrieved(n=1), recipe="textfooler", query_budget=1, **options, **shared)
        return pipeline(one)

    assert "--synonyms" not in command()
    assert f"--synonyms {wordnet.TABLE}" in command(synonyms=wordnet.TABLE)


def test_a_defended_system_has_a_verdict_and_a_comparison_of_its_own(retrieved, shared, tmp_path):
    def results(recipe, defense, broken):
        records = retrieved(n=1)
        records = icltools.defend(records, method=defense) if defense else records
        (one,) = icltools.attack(records, recipe=recipe, query_budget=1, **shared)
        said = [
            {"pred": "positive", "probs": {"negative": 0.2, "positive": 0.8}},
            {"pred": "negative", "probs": {"negative": 0.8, "positive": 0.2}},
        ]
        for i in range(30):
            attack = {"clean": one["attack"]["clean"] | said[0], "queries": 40, "reason": None}
            attack["status"] = "success" if i < broken else "failed"
            yield (
                one
                | said[i < broken]
                | {"id": str(i), "text": f"film {i}", "label": "positive", "attack": one["attack"] | attack}
            )

    def head(*runs):
        records = [record for run in runs for record in results(*run)]
        icltools.write_report(records, tmp_path / "audit.html", plots=tmp_path, plot_format="svg", audit=True)
        return (tmp_path / "audit.html").read_text().partition("<nav>")[0]

    both = head(("typos", None, 15), ("typos", "normalize", 9), ("forge-demo", None, 21))
    assert re.findall(r"<b>([\d.]+) \[", both) == ["50.0", "70.0", "30.0"]
    assert "<b>0, against normalize</b>" in (tmp_path / "audit.html").read_text()
    labels = re.findall(r"<!-- (.*?) -->", (tmp_path / "attacks-1.svg").read_text())
    assert labels[:7] == ["2", "4", "8", "16", "32", "64", "queries"]
