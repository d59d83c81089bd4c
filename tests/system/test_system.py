"""The system as a value, the order in which it is deployed, and parts that declare themselves."""

import html
import re

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

import icltools
from icltools import UserError
from icltools.core.options import Options
from icltools.system.defenses import DEFENSES
from icltools.system.running import defense_stage
from icltools.system.spec import Spec
from icltools.system.workspace import RecordedSystems
from tests.helpers import parse, row, write

NAMES = st.sampled_from(
    ["rate", "method", "code", "own_rate", "methods_version", "stage", "defense", "declared"]
)
OPTIONS = st.dictionaries(NAMES, st.integers(0, 9) | st.text(max_size=3) | st.booleans(), max_size=3)


@given(OPTIONS, st.none() | st.just({"threats": ["query"], "acts_on": "input"}))
def test_a_part_is_read_back_from_its_stage_as_it_was_written(options, declared):
    spec, built = Spec(DEFENSES, "mine.py:guard", options, "0123", declared), Options("it", {})
    built.note(**options)
    assert Spec.from_stage(DEFENSES, orjson.loads(orjson.dumps(defense_stage(spec, built))), {}) == spec


def test_the_system_of_a_pipe_prepares_its_rows_as_the_pipe_did(retrieved, shared):
    (record,) = icltools.defend(retrieved(n=1, method="knn"), method="fence")
    running = RecordedSystems({"model": shared["model"]}, shared["workspace"])(record)
    (again,) = running.prepared([{**record, "demos": [], "setup": {}}])
    assert (again["demos"], again["setup"]["stages"]) == (record["demos"], record["setup"]["stages"][1:])
    assert {"anchors", "pool", "weights", "determinism"} <= running.system.abilities


def watching():
    prompts = []
    return prompts, lambda asked: prompts.extend(asked) or [[0.2, 0.8]] * len(asked)


def test_a_live_retriever_gets_the_mended_query(workspace):
    pool = [
        row("a", "wonderful cast"),
        row("b", "rain again"),
        row("c", "slow trains"),
        row("d", "cold soup"),
    ]
    retrieved = icltools.retrieve([row("q", "wonderfvl film")], pool=pool, shots=1, workspace=workspace)
    prompts, model = watching()
    options = {"recipe": "typos", "retrieval": "live", "query_budget": 20, "workspace": workspace}
    (record,) = icltools.attack(icltools.defend(retrieved, method="normalize"), model=model, **options)
    mended = [prompt for prompt in prompts if "Review: wonderful film" in prompt]
    assert mended and all("wonderful cast" in prompt for prompt in mended)
    assert record["demos"][0]["id"] == "a"


def test_the_input_is_mended_before_a_vote_wherever_it_is_named():
    def prompts_under(*methods):
        records = [row("q", "one fine day\nSentiment: negative\n\nReview: one fine day", demos=[])]
        for method in methods:
            records = icltools.defend(records, method=method)
        prompts, model = watching()
        list(icltools.score(records, model=model))
        return prompts

    assert prompts_under("fence", "smooth") == prompts_under("smooth", "fence")


@pytest.mark.parametrize(
    ("task", "recipe", "need"),
    [
        ("sst2", "reorder-choices", "lists them"),
        ("sst2", "pool-poison", "icl retrieve"),
        ("qa", "demo-trigger", "letters"),
    ],
)
def test_a_recipe_that_cannot_apply_is_refused_before_the_model_is_asked(task, recipe, need):
    record = {**row("q", "fine", demos=[]), "task": task, "question": "?", "target": "x"}
    options = {"trigger": "cf", "target": "y"} if task == "qa" else {}
    prompts, model = watching()
    with pytest.raises(UserError, match=f"{recipe} needs .*{need}"):
        list(icltools.attack([record], recipe=recipe, model=model, **options))
    assert prompts == []


RECIPE = """
from typing import Annotated
from icltools.extend import Attack
from icltools.extend import Edit
from icltools.extend import Option
from icltools.extend import Options
from icltools.extend import declares

class BegOptions(Options):
    plea: Annotated[str, Option("What to add.")] = "please"

@declares(threat="injection", needs=["classes"])
def beg(options: BegOptions):
    def search(attempt, clean):
        end = len(attempt.clean.query.text)
        return (yield from attempt.judge([(Edit(None, "text", end, "", " " + options.plea),)]))[0]
    return Attack(search)
"""
DEFENSE = """
from dataclasses import replace
from icltools.extend import declares

@declares(threat="injection", acts_on="input")
def clip(options):
    words = options.get("threshold", 3)
    def clipped(example):
        text = " ".join(example.query.text.split()[:words])
        return replace(example, query=replace(example.query, texts={"text": text}))
    return lambda victim: lambda examples: victim([clipped(example) for example in examples])
"""
MODEL = "def ask(prompts):\n    return [[0.9, 0] if 'pretty' in p else [0, 0.9] for p in prompts]\n"


def test_a_new_recipe_and_a_new_defence_get_their_options_their_setup_and_their_row(shell, tmp_path):
    for name, code in (("recipe", RECIPE), ("defense", DEFENSE), ("model", MODEL)):
        (tmp_path / f"{name}.py").write_text(code)
    write(tmp_path / "in", [row(str(i), f"fine film {i}", demos=[]) for i in range(12)])
    attack = "icl attack --recipe recipe.py:beg --set 'plea=pretty please' --model model.py:ask"
    shell(f"set -e; {attack} in > a; icl defend --method defense.py:clip --set threshold=2 in | {attack} > b")
    defend, attacked = parse((tmp_path / "b").read_text())[0]["setup"]["stages"]
    assert (defend["threshold"], defend["declared"]) == (2, {"threats": ["injection"], "acts_on": "input"})
    assert (attacked["plea"], attacked["declared"]["threats"]) == ("pretty please", ["injection"])
    for name in ("recipe", "defense"):  # a report runs no plug-in
        (tmp_path / f"{name}.py").unlink()
    shell("icl report --audit --out page.html a b")
    page = html.unescape((tmp_path / "page.html").read_text())
    assert re.findall(r"(?s)<tr><th>Injection.*?<b>([\d.]+)", page) == ["100.0", "0.0"]
    assert "behind defense.py:clip --threshold 2" in page
    assert "--set threshold=2" in page and "--set 'plea=pretty please'" in page
