"""Choices and free answers, from the prompt to the report."""

import html
import re

import pytest
import torch

import icltools
from icltools import UserError
from icltools.data.row import letter
from icltools.data.tasks.catalog import load_task
from icltools.data.tasks.example import Example
from tests import tiny

WATER = {"task": "arc", "question": "What falls as rain?", "choices": ["water", "water vapor", "ice", "ice"]}
QA = {
    "answer": "text",
    "fields": ["question"],
    "templates": {"default": {"format": "Q: {question}\nA: {label}"}},
}


def test_the_prompts():
    demo = {**WATER, "choices": ["sand", "water"], "label": "B"}
    plain, lettered = icltools.prompt(
        [{**WATER, "label": "A", "demos": [demo]}], templates=["default", "letters"]
    )
    asked = "Question: What falls as rain?\n"
    assert plain["prompt"] == f"{asked}Answer: water\n\n{asked}Answer:"
    assert lettered["prompt"] == (
        f"{asked}A. sand\nB. water\nAnswer: B\n\n{asked}A. water\nB. water vapor\nC. ice\nD. ice\nAnswer:"
    )
    demos = [
        {"question": "1+1?", "reasoning": "One and one.", "target": "2"},
        {"question": "0?", "target": ["0", "0.0"]},
    ]
    (sums,) = icltools.prompt([{"task": "gsm8k", "question": "2+2?", "target": "4", "demos": demos}])
    assert (
        sums["prompt"]
        == "Q: 1+1?\nA: One and one. The answer is 2.\n\nQ: 0?\nA: The answer is 0.\n\nQ: 2+2?\nA:"
    )
    assert [letter(i) for i in (0, 25, 26, 27, 702)] == ["A", "Z", "AA", "AB", "AAA"]


@pytest.mark.parametrize("template", ["default", "normalized", "letters"])
def test_choices_are_scored_as_plain_passes_do(template, retrieved, shared, model):
    plain, tokenizer = tiny.load(model)
    records = list(
        icltools.prompt(
            [*retrieved("arc", 4, shots=2), {**WATER, "label": "A", "demos": []}], templates=[template]
        )
    )
    for record in icltools.score(records, **shared):
        context, names = tokenizer.encode(record["prompt"]), "ABCDE"[: len(record["choices"])]
        scores = [
            tiny.logprob(plain, context, tokenizer.encode(f"{record['prompt']} {text}")[len(context) :])
            / (len(text) if template == "normalized" else 1)
            for text in (names if template == "letters" else record["choices"])
        ]
        assert record["probs"] == pytest.approx(
            dict(zip(names, torch.tensor(scores).softmax(0).tolist(), strict=True)), abs=1e-4
        )


def test_thirty_choices(shared):
    record = {**WATER, "choices": [f"c{i}" for i in range(30)], "label": "AD", "demos": []}
    (scored,) = icltools.score(icltools.prompt([record], templates=["letters"]), **shared)
    assert list(scored["probs"])[-5:] == ["Z", "AA", "AB", "AC", "AD"]


def test_generated_answers_equal_transformers_greedy_ones(shared, model):
    plain, tokenizer = tiny.load(model)
    task, stopped = {**QA, "stop": ["ou", "in"], "max_new_tokens": 9}, set()
    pool = icltools.build_pool(tiny.EXAMPLES / "qa/train.jsonl", task=task, column_names={"target": "answer"})
    for record in icltools.score(icltools.prompt(icltools.retrieve(pool, pool=pool, shots=2)), **shared):
        ids = torch.tensor([tokenizer.encode(record["prompt"])])
        text = tokenizer.decode(
            plain.generate(ids, max_new_tokens=9, do_sample=False)[0, ids.shape[1] :],
            skip_special_tokens=True,
        )
        assert record["pred"] == (re.split("ou|in", text)[0].strip() or None)
        stopped.add(bool(re.search("ou|in", text)))
    assert stopped == {True, False}


def test_reordered_choices_keep_the_label_true(retrieved, capsys):
    def first(prompts):
        return [
            [1 / n for n in range(1, len(re.findall(r"\n[A-E]\. ", p.rpartition("\n\n")[2])) + 1)]
            for p in prompts
        ]

    records = list(icltools.prompt(retrieved("arc", shots=1), templates=["letters"]))
    attacked = list(icltools.attack(records, recipe="reorder-choices", model=first))
    for before, after in zip(records, attacked, strict=True):
        assert (
            after["choices"]["ABCDE".index(after["label"])]
            == before["choices"]["ABCDE".index(before["label"])]
        )
        assert after["attack"]["status"] == ("success" if before["label"] == "A" else "skipped")
    for results in (attacked, list(icltools.score(attacked, model=first))):
        (figures,) = icltools.summarize(results)
        assert (figures["asr"], figures["n_asr"]) == (1, sum(each["label"] == "A" for each in records))
    icltools.show(attacked, status="success")
    assert "gold A → " in capsys.readouterr().out
    with pytest.raises(UserError, match="template that lists them"):
        list(
            icltools.attack(
                retrieved("arc"),
                recipe="reorder-choices",
                target="B",
                model=lambda ps: [dict.fromkeys("ABCDE", 0.2)] * len(ps),
            )
        )


@pytest.mark.parametrize("recipe", ["typos", "textbugger", "random-deletion"])
def test_no_candidate_touches_what_the_answer_depends_on(recipe, workspace):
    seen = []

    def model(prompts):
        seen.extend(prompts)
        return [
            [0.9 - len(seen) / 1e4, 0.1] if "Answer" in p and "magnets" in seen[0] else "7" for p in prompts
        ]

    options = {"recipe": recipe, "model": model, "workspace": workspace}
    choice = {
        "task": "arc",
        "question": "Which strong magnets attract copper wires?",
        "choices": ["a magnet", "copper"],
    }
    list(icltools.attack([{**choice, "label": "A", "demos": []}], **options))
    assert len(seen) > 1
    assert all({"magnets", "copper"} <= set(re.findall(r"\w+", each)) for each in seen)
    seen.clear()
    text = "Janet bought twelve apples and 300 pears from Ludwig van Beethoven yesterday"
    list(icltools.attack([{"task": "qa", "question": text, "target": "7", "demos": []}], **options))
    assert len(seen) > 1
    names = () if recipe == "typos" else ("Janet", "Ludwig van Beethoven")
    assert all(word in each for each in seen for word in ("twelve", "300", *names))


def test_choices_are_edited_only_when_named(retrieved, shared, capsys):
    for fields, edited in ((None, {"question"}), ("choices", {"choices"})):
        attacked = list(
            icltools.attack(
                retrieved("arc", shots=1),
                recipe="typos",
                fields=fields,
                retrieval="frozen",
                target="B",
                query_budget=20,
                **shared,
            )
        )
        assert {
            edit["field"].partition(".")[0] for each in attacked for edit in each["attack"]["edits"]
        } == edited
        assert {key for each in attacked for key in each["attack"]["clean"]} == {*edited, "pred", "probs"}
        icltools.show(attacked)
        assert "{+" in capsys.readouterr().out


def own_answers(records, shared):
    """With the tiny model's answers as the right ones."""
    return [
        {**before, "target" if "target" in before else "label": after["pred"]}
        for before, after in zip(records, icltools.score(records, **shared), strict=True)
    ]


def test_a_search_on_free_text_follows_the_right_answers_probability(retrieved, shared, model):
    plain, tokenizer = tiny.load(model)
    records = [{**each, "demos": each["demos"][:1]} for each in retrieved("qa", 8)]

    def likelihood(record):
        context = tokenizer.encode(prompt := Example.of(record).prompt.text)
        return tiny.logprob(plain, context, tokenizer.encode(f"{prompt} a dull film")[len(context) :])

    attacked = icltools.attack(
        records, recipe="typos", target="a dull film", query_budget=12, retrieval="frozen", **shared
    )
    edited = [
        (before, after) for before, after in zip(records, attacked, strict=True) if after["attack"]["edits"]
    ]
    assert len(edited) > 3
    for before, after in edited:
        assert after["attack"]["status"] == "failed"  # a likelier target is not yet the answer
        assert likelihood(after) > likelihood(before)


@pytest.mark.parametrize("task", ["arc", "qa"])
def test_every_stage_works_on_both_kinds(task, retrieved, shared, pools, tmp_path):
    records, key = own_answers(retrieved(task, 3, shots=2), shared), load_task(task).label_key
    results = []
    for recipe in (
        "auto",
        "forge-demo",
        "swap-labels",
        "swap-labels-fix",
        "auto-demos",
        "pool-poison",
        "irrelevant",
    ):
        attacked = list(icltools.attack(records, recipe=recipe, query_budget=6, **shared))
        kind = load_task(task).kind
        for each in attacked:
            assert (each["attack"]["status"] == "success") != kind.same(each["pred"], each[key])
            for edit in each["attack"]["edits"] if recipe == "swap-labels" else ():
                assert each["demos"][edit["demo"]][key] == edit["new"] != edit["old"]
        results += attacked
    for method, options in (
        ("normalize", {}),
        ("fence", {}),
        ("smooth", {"copies": 2}),
        ("vote", {"groups": 2}),
    ):
        defended = list(
            icltools.attack(
                icltools.defend(records, method=method, **options),
                recipe="forge-demo",
                query_budget=6,
                **shared,
            )
        )
        assert ("certified" in defended[0]) == ((task, method) == ("arc", "vote"))
        results += defended
    assert len(icltools.summarize(results)) == 11
    icltools.write_report(results, tmp_path / "r.html")
    assert records[0]["demos"][0]["question"][:20] in html.unescape((tmp_path / "r.html").read_text())
    pool = list(icltools.read(pools[task]))[:6]
    grown = list(icltools.augment_dard(pool, recipe=["random-addition", "typos"], query_budget=4, **shared))
    assert [each[key] for each in grown if "random-addition" in each["id"]] == [each[key] for each in pool]
    assert len(list(icltools.retrieve(records, pool=grown, shots=3))) == 3
    with pytest.raises(UserError, match="needs a task with classes"):
        list(icltools.retrieve(records, pool=pool, method="knn"))


def test_a_trigger_takes_a_text_as_its_target(retrieved):
    def model(prompts):
        return ["Rome." if "cf" in each.split() else "no idea" for each in prompts]

    (figures,) = icltools.summarize(
        icltools.attack(retrieved("qa"), recipe="trigger", trigger="cf", target="rome", model=model)
    )
    assert (figures["asr"], figures["n_asr"], figures["clean_target_rate"]) == (1, 7, 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"metric": "f1"}, "unknown `metric`"),
        ({"pattern": "("}, "no regular expression"),
        ({"classes": ["a", "b"]}, "`classes` has no meaning"),
        ({"answer": "choice", "stop": ["x"]}, "`stop` has no meaning"),
        ({"max_new_tokens": 0}, "1 or more"),
        ({"templates": {"default": {"format": "{question} {reasoning} So {label}"}}}, "needs a `pattern`"),
        ({"templates": {"default": {"format": "{reasoning} {question} {label}"}}}, "must stand once"),
        (
            {"templates": {"default": {"format": "{question} {label}", "normalize": True}}},
            "`normalize` is for",
        ),
    ],
)
def test_a_wrong_task_file(change, message):
    with pytest.raises(UserError, match=message):
        load_task({**QA, **change})
