"""The commands as functions, on data and parts in memory."""

import inspect
import math
import runpy
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas
import pytest
import torch
from icl_cli.main import COMMANDS

import icltools
from icltools import UserError
from icltools.extend import Attack, Backend, Option, Options, Prediction, Reply, Scores, word_attack, words_of
from icltools.models.local import loading
from tests import tiny
from tests.helpers import assert_same_results, parse, row, write


class Counting(Backend):
    """Positive if the query has more of `word` than of the word `dull`."""

    def __init__(self, word="fine"):
        self.word, self.asked = word, 0

    def score(self, questions):
        self.asked += len([question for question in questions if not question.prompt.repeat])
        leads = [
            each.prompt.question.count(self.word) - each.prompt.question.count("dull") for each in questions
        ]
        return [Scores([-math.log1p(math.exp(lead)), -math.log1p(math.exp(-lead))]) for lead in leads]


def shout(options):
    return word_attack(options, lambda word: [word.text.upper()])


@pytest.fixture
def loads(monkeypatch):
    seen, sound = [], loading.load_both
    monkeypatch.setattr(loading, "load_both", lambda checkpoint: seen.append(checkpoint) or sound(checkpoint))
    return seen


def test_every_command_but_map_has_a_function_with_its_options():
    renamed = {"report": "write_report", "list": "list_parts"}
    names = {renamed.get(name, name.replace("-", "_")) for panel in COMMANDS.values() for name in panel}
    assert names - set(icltools.__all__) == {"map"}
    parameters = inspect.signature(icltools.attack).parameters
    assert (parameters["max_share"].annotation, parameters["chat"].annotation) == (float | None, bool | None)


def test_the_notebook_example_runs_with_one_load(model, loads, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["notebook.py", model, str(tmp_path)])
    table = runpy.run_path(str(tiny.ROOT / "examples/notebook.py"))["table"]
    assert (len(loads), list(table["n"]), table["defense"][1], table["asr"][1]) == (
        1,
        [12, 12],
        "undouble()",
        0,
    )
    assert any(each["attack"]["edits"] for each in icltools.read(tmp_path / "attacked.jsonl"))
    assert "stutter()" in (tmp_path / "report.html").read_text()


def test_a_model_loads_once_for_a_handle_or_a_workspace_and_gives_the_same(retrieved, fp32, loads):
    records = retrieved(n=3)
    named = list(icltools.score(records, **fp32))
    for shared in (
        {"model": icltools.load_model(fp32["model"], dtype="fp32")},
        {**fp32, "workspace": icltools.Workspace()},
    ):
        assert_same_results(list(icltools.score(records, **shared)), named)
        list(icltools.attack(records, recipe="swap-labels", chat=True, **shared))
    assert len(loads) == 3


def test_a_model_that_is_handed_over_is_named_by_its_weights(retrieved, fp32):
    weights, tokenizer = tiny.load(fp32["model"])
    handle, records = icltools.load_model(weights, tokenizer=tokenizer), retrieved(n=1)
    seen = []
    for _ in range(2):
        (record,) = icltools.score(records, model=handle)
        expected = tiny.raw_probs(weights, tokenizer, record["text"], record["demos"])
        assert list(record["probs"].values()) == pytest.approx((expected / expected.sum()).tolist(), abs=1e-4)
        seen.append(record["setup"]["stages"][-1]["model"])
        with torch.no_grad():
            weights.model.layers[0].mlp.up_proj.weight.mul_(2)
    assert seen[0] != seen[1]
    with pytest.raises(UserError, match="give the model again"):
        list(icltools.score([record]))


def test_tables_in_memory_give_the_records_of_the_file():
    import datasets

    path = tiny.EXAMPLES / "sst2/test.jsonl"
    frame, expected = pandas.read_json(path, lines=True), icltools.build_pool(path, task="sst2")
    numbered = frame.assign(label=(frame["label"] == "positive").astype(np.int8))
    for table in (frame, numbered, frame.to_dict("records"), datasets.Dataset.from_pandas(frame)):
        assert icltools.build_pool(table, task="sst2") == expected
    with pytest.raises(UserError, match="row 2: `text` is empty"):
        icltools.build_pool(pandas.DataFrame({"text": ["a", np.nan], "label": [0, 1]}), task="sst2")


def test_a_pool_a_corpus_and_synonyms_in_memory(retrieved, pools, fp32):
    pool, stored = list(icltools.read(pools["sst2"])), retrieved(n=2)
    records = list(icltools.retrieve(stored, pool=pandas.DataFrame(pool), shots=4))
    assert [each["demos"] for each in records] == [each["demos"] for each in stored]
    options = {"recipe": "irrelevant", "corpus": ["The ferry is late."], "rate": 1, **fp32}
    assert next(icltools.attack(records, **options))["demos"][0]["text"] == "The ferry is late."
    options = {
        "recipe": "textfooler",
        "synonyms": {"fine": ["decent"]},
        "min_similarity": 0,
        "model": Counting(),
    }
    assert next(icltools.attack([row("a", "fine", demos=[])], **options))["text"] == "decent"


def test_a_back_end_of_ones_own_is_attacked_within_the_budget():
    backend, records = Counting(), [row("a", "a fine warm tale", demos=[])]
    (record,) = icltools.attack(records, recipe=shout, model=backend)
    assert (record["text"], record["pred"], record["attack"]["queries"]) == (
        "a FINE warm tale",
        "negative",
        backend.asked,
    )
    list(icltools.attack(records, recipe=shout, model=(backend := Counting()), query_budget=2))
    assert backend.asked == 2
    scored = [each for word in ("fine", "warm") for each in icltools.score(records, model=Counting(word))]
    assert len(icltools.summarize(scored)) == 2


def test_a_predictor_says_what_a_back_end_lacks_before_any_work(retrieved):
    class Echo(Backend):
        def generate(self, prompts):
            return [Reply(each.question.split()[1]) for each in prompts]

    line, backend = {"task": "wmt16", "source": "Ja", "target": "Yes", "demos": []}, Counting()
    assert next(icltools.score([line], model=Echo()))["pred"] == "Ja"
    for records, options, lacking in (
        ([line], {"model": backend}, "generation"),
        (retrieved(method="knn"), {"model": backend}, "distributions"),
        (retrieved(), {"model": backend, "drop_demos": True}, "tokens"),
        (retrieved(), {"model": Echo()}, "probabilities"),
    ):
        with pytest.raises(UserError, match=f"needs a back end with {lacking}"):
            list(icltools.score(records, **options))
    assert backend.asked == 0
    with pytest.raises(UserError, match="a log-probability for each of its answers"):
        list(icltools.score(retrieved("trec"), model=backend))


def without_yield(options):
    return Attack(
        lambda attempt, clean: (yield from iter([*attempt.judge([(next(words_of(attempt.clean)),)])]))
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": Counting}, r"as in Counting\(\)"),
        (
            {"model": type("Raw", (Backend,), {"score": lambda _, asked: [Scores([0.1, 0.9])]})()},
            "take the log",
        ),
        (
            {"model": type("Named", (Backend,), {"score": lambda _, asked: [Scores({"a": -1, "b": -2})]})()},
            "a list",
        ),
        (
            {"recipe": lambda o: word_attack(o, lambda word: ["x"], lambda clean, many: [True])},
            "a tuple of edits",
        ),
        ({"recipe": without_yield}, "yield from"),
        ({"max_shar": 0.1}, "did you mean max_share"),
        ({"recipe": "mine.py"}, r"mine\.py:NAME"),
    ],
)
def test_a_newcomers_mistakes_are_named(options, message):
    with pytest.raises(UserError, match=message):
        list(
            icltools.attack([row("a", "fine", demos=[])], **{"recipe": shout, "model": Counting(), **options})
        )


def test_one_replacement_is_not_taken_for_its_letters():
    options = {"recipe": lambda o: word_attack(o, lambda word: word.text.upper()), "model": Counting()}
    assert next(icltools.attack([row("a", "fine", demos=[])], **options))["text"] == "FINE"


def test_a_defence_finds_its_file_again_and_notices_a_change(tmp_path):
    class Words(Options):
        words: Annotated[Path, Option("Words to refuse.", file=True)]
        place: Annotated[Path, Option("Any path.")]

    def refuse(options: Words):
        word = options.words.read_text()
        return lambda victim: (
            lambda examples: [Prediction(None if word in e.query.text else "negative") for e in examples]
        )

    (path := tmp_path / "words").write_text("fine")
    records = list(icltools.defend([row("a", "fine", demos=[])], method=refuse, words=path, place="here"))
    assert next(icltools.score(records, model=Counting()))["pred"] is None
    path.write_text("dull")
    with pytest.raises(UserError, match="has moved or changed since the stage"):
        list(icltools.score(records, model=Counting()))


def test_two_versions_of_a_function_are_never_pooled():
    def make(ending):
        return lambda options: word_attack(options, lambda word: [word.text + ending])

    runs = [
        icltools.attack([row("a", "fine", demos=[])], recipe=make(end), model=Counting()) for end in "!?!"
    ]
    first, second, third = (next(run)["setup"] for run in runs)
    assert first == third != second


def test_a_declared_option_is_checked_recorded_and_listed(shell):
    class Loud(Options):
        times: Annotated[int, Option("How loud.", ge=1)] = 2

    def loud(options: Loud):
        return word_attack(options, lambda word: [word.text + "!" * options.times])

    (record,) = icltools.attack([row("a", "fine", demos=[])], recipe=loud, model=Counting())
    assert record["setup"]["stages"][-1].items() >= {"times": 2, "max_share": 0.15}.items()
    with pytest.raises(UserError, match="the option times must be a whole number, 1 or more, not 0"):
        icltools.attack([], recipe=loud, times=0)
    listed = {each["name"]: each["options"] for each in parse(shell("icl list recipes").stdout)}
    assert [listed[name]["candidates"]["default"] for name in ("textbugger", "textfooler")] == [5, 50]


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        ("attack", {"recipe": "textfooler", "max_share": 1.5}, "--max-share must be a number from 0 to 1"),
        ("attack", {"recipe": "irrelevant", "rate": float("nan")}, "--rate must be"),
        ("attack", {"recipe": "swap-labels", "query_budget": 0}, "--query-budget must be"),
        ("attack", {"recipe": "swap-labels", "retrieval": "lively"}, "must be frozen or live"),
        ("attack", {"recipe": "swap-labels", "options": {"query_budget": 5}}, "give --query-budget"),
        ("attack", {"recipe": "swap-labels", "options": {"target": "negative"}}, "give --target"),
        ("score", {"batch_tokens": 0}, "--batch-tokens must be"),
        ("score", {"callibrate": True}, "no option callibrate"),
        ("defend", {"method": "vote", "groups": 0}, "--groups must be"),
        ("defend", {"method": "trigger-demos", "trigger": ["a", "b"], "count": 1}, "must be one text"),
        ("retrieve", {"pool": [], "shots": -1}, "--shots must be"),
        ("split", {"test": 2.5}, "--test must be a whole number"),
    ],
)
def test_python_has_the_command_lines_checks(function, options, message):
    with pytest.raises(UserError, match=message):
        list(getattr(icltools, function)([], **options))


def test_a_list_of_triggers_means_one_attack_each():
    options = {"recipe": "trigger", "trigger": ["cf", "mn"], "target": "negative", "model": Counting()}
    texts = [each["text"] for each in icltools.attack([row("a", "fine", demos=[])], **options)]
    assert [sorted(text.split()) for text in texts] == [["cf", "fine"], ["fine", "mn"]]


@pytest.mark.parametrize("dtype", ["bfloat16", "torch.bfloat16", torch.bfloat16])
def test_torchs_names_for_a_dtype(dtype, retrieved, model):
    assert (
        next(icltools.score(retrieved(n=1), model=model, dtype=dtype))["setup"]["stages"][-1]["dtype"]
        == "bf16"
    )


def test_each_parts_options_are_its_own(shell, model, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from icltools.extend import word_attack\n"
        "def recipe(options):\n"
        "    name = options.require('model')\n"
        "    return word_attack(options, lambda word: [name])\n"
        "def first(options):\n"
        "    options.require('level'), options.require('method')\n"
        "    return lambda victim: victim\n"
        "second = first\n"
    )
    write(tmp_path / "in", [row("a", "fine", demos=[])])
    attack = f"icl attack --recipe mine.py:recipe --model {model} in --out out --set model="
    assert "other settings" in shell(f"{attack}a && {attack}b", status=2).stderr
    defend = "icl defend --set method=x --method mine.py:"
    line = f"for n in 1 2; do {defend}first --set level=$n in | {defend}second --set level=3; done"
    groups = [each["group"] for each in parse(shell(f"{line} | icl score --model {model} | icl asr").stdout)]
    assert groups == [{"level": 1}, {"level": 2}]


def test_a_refused_input_is_no_answer_and_never_the_attackers_success():
    def reject(options):
        def defended(victim, examples):
            refused = Prediction("rejected", {"negative": 0.5, "positive": 0.5})
            said = victim(examples)
            return [p if e.query.text.islower() else refused for e, p in zip(examples, said, strict=True)]

        return lambda victim: lambda examples: defended(victim, examples)

    texts = ("a fine tale", "one fine day", "A Fine Tale", "a dull tale")
    records = icltools.defend([row(text, text, demos=[]) for text in texts], method=reject)
    attacked = list(icltools.attack(records, recipe=shout, model=Counting()))
    assert [(r["pred"], r["attack"]["status"], len(r["attack"]["edits"])) for r in attacked] == [
        *[(None, "failed", 1)] * 2,
        (None, "skipped", 0),
        ("negative", "skipped", 0),
    ]
    (figures,) = icltools.summarize(attacked)
    keys = ("clean_accuracy", "attack_accuracy", "asr", "clean_no_answer", "attack_no_answer")
    assert [figures[key] for key in keys] == [0.5, 0, 0, 0.25, 1]
    assert icltools.summarize(icltools.score(attacked, model=Counting()))[0]["asr_all"] == 0


def test_groups_that_are_refused_abstain_from_a_vote():
    def fussy(options):
        return lambda victim: (
            lambda examples: [
                replace(p, label=None) if e.demos[0].text == "odd" else p
                for e, p in zip(examples, victim(examples), strict=True)
            ]
        )

    records = [
        row(str(n), "fine", demos=[row("d", "odd")] * n + [row("e", "even")] * (3 - n)) for n in (2, 3)
    ]
    voted = icltools.defend(icltools.defend(records, method="vote", groups=3), method=fussy)
    assert [(r["pred"], r.get("certified")) for r in icltools.score(voted, model=Counting())] == [
        ("positive", 0),
        (None, None),
    ]


def test_training_from_python_evaluates_chat_records_as_a_chat(retrieved, pools, fp32, tmp_path):
    scored = {chat: list(icltools.score(retrieved(n=40), chat=chat, **fp32)) for chat in (False, True)}
    handle = icltools.load_model(*tiny.load(fp32["model"])[:1], tokenizer=tiny.load(fp32["model"])[1])
    first, _ = icltools.finetune(
        pools["sst2"], model=handle, out=tmp_path / "a", steps=1, dtype="fp32", eval=scored[True]
    )
    plain, chat = (icltools.summarize(each)[0]["clean_accuracy"] for each in scored.values())
    assert first["eval"][0]["clean_accuracy"] == chat != plain


def test_python_limits_torchs_kernel_caches_as_the_command_line_does(shell):
    script = "import icltools.models.local.loading, os; print(os.environ['ONEDNN_PRIMITIVE_CACHE_CAPACITY'])"
    assert shell(f'env -u ONEDNN_PRIMITIVE_CACHE_CAPACITY python -c "{script}"').stdout == "128\n"
