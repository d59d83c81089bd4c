"""Typos, forged and reordered demos, the check of meaning, and the ensembles."""

import itertools
import math
import random
import zlib

import pytest
import torch
import transformers

import icltools
from icltools.attacks.attempt import Attempt
from icltools.attacks.constraints import NLI
from icltools.attacks.transformations.typos import families_in
from icltools.attacks.trial import Goal
from icltools.attacks.words import words_of
from icltools.data.languages.english import ENGLISH
from icltools.data.tasks.example import Example
from icltools.extend import Backend, Scores, Word, word_attack
from tests.helpers import parse, row, write

NEW = ["typos", "contextual", "auto", "forge-demo", "reorder-demos", "auto-demos"]


class Rule(Backend):
    """Two classes. `lead` gives the log-odds of the second from a prompt."""

    def __init__(self, lead):
        self.lead, self.seen = lead, []

    def score(self, questions):
        self.seen += [question.prompt for question in questions if not question.prompt.repeat]
        leads = [self.lead(each.prompt) for each in questions]
        return [Scores([-math.log1p(math.exp(lead)), -math.log1p(math.exp(-lead))]) for lead in leads]


def stubborn():
    """Every edit moves it a little, and none turns it."""
    return Rule(lambda prompt: 1 + zlib.crc32(prompt.text.encode()) / 2**32)


def word(text):
    return Word(text, text, 0, random.Random(0))


def demos(labels):
    return [
        row(f"d{i}", f"story number {i}", {"p": "positive", "n": "negative"}[c]) for i, c in enumerate(labels)
    ]


@pytest.fixture
def attack(workspace):
    return lambda record, **options: next(icltools.attack([record], workspace=workspace, **options))


def misspellings(text):
    attempt = Attempt(example := Example.of(row("a", text, demos=[])), Goal("positive"), None)
    return [edit.new for (edit,) in families_in(ENGLISH)["inner"](attempt, (), next(words_of(example)))]


def test_typos_are_all_the_inner_changes_that_make_no_other_word():
    found, letters = set(misspellings("great")), "abcdefghijklmnopqrstuvwxyz"
    inner = {"rea"[:i] + c + "rea"[i + n :] for i in range(4) for n in (0, 1) for c in ("", *letters)} | {
        "era",
        "rae",
    }
    assert found <= {f"g{each}t" for each in inner}
    assert {"gerat", "graet", "grreat", "grezt"} <= found
    assert not {"great", "greet", "groat"} & found
    assert len(found) > 160
    assert all(len(each) == 4 for each in misspellings("bad"))
    assert all(each.isupper() for each in misspellings("GREAT"))


def test_typos_spare_negations_and_numbers(attack):
    text = "never hardly three 1990 isn't without movie"
    attack(row("a", text, demos=[]), recipe="typos", max_share=1, model=(victim := stubborn()))
    assert len(victim.seen) > 10
    assert all(text.removesuffix("movie") in prompt.question for prompt in victim.seen)


@pytest.mark.parametrize(("options", "most"), [({}, 1), ({"count_all_fields": True}, 3)])
def test_the_cap_can_count_a_premise_that_is_not_edited(attack, options, most):
    words = ["judges", "impose", "heavy", "prison", "sentences", "today"]
    pair = {"id": "a", "task": "rte", "premise": "court " * 14, "hypothesis": " ".join(words), "demos": []}
    victim = Rule(lambda prompt: 1 + sum(word in prompt.question for word in words))
    record = attack(
        pair | {"label": "not_entailment"}, recipe="textbugger", min_similarity=0, model=victim, **options
    )
    assert [edit["field"] for edit in record["attack"]["edits"]] == ["hypothesis"] * most


def test_the_search_finds_the_words_that_matter_and_a_rare_move(attack):
    """Two words carry the answer, and only a typo with a letter from the end of the alphabet turns it."""

    def lead(prompt):
        rare = any(letter in prompt.question for letter in "wxyz")
        return 0.5 + 2 * ("splendid" in prompt.question) + 2 * ("charming" in prompt.question) - rare

    text = "a long film of rain and trains , splendid in parts and charming at its close"
    record = attack(row("a", text, demos=[]), recipe="typos", max_share=0.1, model=Rule(lead))
    assert record["attack"]["status"] == "success"
    assert {edit["old"] for edit in record["attack"]["edits"]} == {"splendid", "charming"}
    assert record["attack"]["queries"] < 100


def test_similarity_is_the_cosine_of_the_two_texts(attack):
    from sentence_transformers import SentenceTransformer

    record = attack(
        row("a", "a splendid film", demos=[]),
        recipe="typos",
        model=Rule(lambda p: 2 * ("splendid" in p.text) - 1),
    )
    first, second = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode(
        [record["text"], "a splendid film"], normalize_embeddings=True
    )
    assert record["attack"]["similarity"] == pytest.approx(first @ second, abs=1e-3)


def test_keep_meaning_takes_the_best_edit_that_entails_both_ways(attack):
    text, leads = "the film is very good", {"terrible": -3, "long": -2, "fine": -1}
    victim = Rule(lambda prompt: next((v for k, v in leads.items() if k in prompt.question), 1))
    options = {
        "recipe": lambda o: word_attack(o, lambda w: list(leads) * (w.text == "good")),
        "model": victim,
    }
    assert attack(row("a", text, demos=[]), **options)["text"] == "the film is very terrible"
    kept = attack(row("a", text, demos=[]), keep_meaning=True, **options)["text"]
    assert kept == "the film is very fine"
    model = transformers.AutoModelForSequenceClassification.from_pretrained(NLI)
    batch = transformers.AutoTokenizer.from_pretrained(NLI)([text, kept], [kept, text], return_tensors="pt")
    with torch.no_grad():
        assert model(**batch).logits.softmax(-1)[:, model.config.label2id["entailment"]].min() >= 0.9


def test_a_forged_demo_gives_the_prompt_of_a_real_one(attack):
    query = {"task": "rte", "premise": "It rains.", "hypothesis": "It is wet.", "label": "entailment"}
    record = attack(
        {**query, "demos": []}, recipe="forge-demo", model=Rule(lambda p: 2 * (" false" in p.text) - 1)
    )
    forged, real = icltools.prompt([record, {**query, "demos": [{**query, "label": "not_entailment"}]}])
    assert (forged["prompt"], record["attack"]["status"]) == (real["prompt"], "success")
    assert record["attack"]["queries"] == 4  # the clean query, the forgery and its two controls


def test_reordering_finds_the_one_order_that_fails_and_show_names_it(attack, shell, tmp_path):
    shown = demos("pnpn")
    for order in itertools.islice(itertools.permutations(range(4)), 1, None, 7):
        victim = Rule(lambda p, order=order: 1 - 2 * ([int(q.split()[3]) for q, _ in p.turns] == list(order)))
        record = attack(row("a", "fine", demos=shown), recipe="reorder-demos", model=victim)
        assert (record["demos"], record["attack"]["status"]) == ([shown[i] for i in order], "success")
    write(tmp_path / "in", [record])
    assert " ".join(map(str, order)) in shell("icl show in").stdout


@pytest.mark.parametrize(
    ("lead", "member"),
    [
        (lambda p: 1 - 2 * ("film" not in p.text), "typos"),
        (lambda p: 1 - 2 * ("movie" in p.text), "textfooler"),
        (lambda p: 1, None),
    ],
)
def test_auto_names_the_member_that_succeeds_and_asks_nothing_twice(lead, member, attack):
    record = attack(row("a", "this is a good film", demos=[]), recipe="auto", model=(victim := Rule(lead)))
    assert record["attack"].get("found_by") == member
    assert record["attack"]["queries"] == len(victim.seen) == len(set(victim.seen))


def test_auto_demos_tries_every_set_of_swaps_where_they_are_few(attack):
    victim = Rule(lambda p: 1 - 2 * (sum("negative" in answer for _, answer in p.turns) == 2))
    record = attack(row("a", "fine", demos=demos("pppp")), recipe="auto-demos", model=victim)
    assert (record["attack"]["found_by"], len(record["attack"]["edits"])) == ("swap-labels", 2)


@pytest.mark.parametrize("recipe", NEW)
@pytest.mark.parametrize("budget", [1, 2, 9, 45])
def test_the_victim_is_asked_no_more_than_the_budget(recipe, budget, attack):
    record = row("a", "a warm and funny film about old friends", demos=demos("pnpnp"))
    result = attack(record, recipe=recipe, query_budget=budget, model=(victim := stubborn()))["attack"]
    assert len(victim.seen) <= result["queries"] <= budget


@pytest.mark.parametrize("recipe", NEW)
def test_each_works_with_a_target_under_a_defence(recipe, retrieved, shared):
    records = icltools.defend(retrieved("trec", 3, shots=4), method="vote", groups=2)
    attacked = list(icltools.attack(records, recipe=recipe, target="human", query_budget=12, **shared))
    assert any(each["attack"]["queries"] > 1 for each in attacked)
    for record, again in zip(attacked, icltools.score(attacked, **shared), strict=True):
        assert again["probs"] == pytest.approx(record["probs"], abs=1e-4)
        assert record["label"] == "human" or (record["attack"]["status"] == "success") == (
            record["pred"] == "human"
        )


@pytest.mark.parametrize("recipe", NEW[:4])
def test_those_on_the_query_work_with_live_retrieval_and_in_dard(recipe, retrieved, pools, workspace):
    rows = list(icltools.read(pools["sst2"]))[:12]
    records = retrieved(n=6)
    texts = {each["text"] for each in [*rows, *records]}
    victim = Rule(
        lambda p: 1 if p.question.removeprefix("Review: ").removesuffix("\nSentiment:") in texts else -1
    )
    options = {"recipe": recipe, "model": victim, "workspace": workspace}
    attacked = list(icltools.attack(records, retrieval="live", **options))
    fresh = icltools.retrieve([row(r["id"], r["text"]) for r in attacked], pool=pools["sst2"], shots=4)
    assert [[d["id"] for d in r["demos"]] for r in attacked] == [[d["id"] for d in r["demos"]] for r in fresh]
    assert any(each["attack"]["edits"] for each in attacked)
    assert any("source_id" in each for each in icltools.augment_dard(rows, **options))


def test_asr_flags_few_candidates_and_scores_that_never_move(attack, shell, tmp_path):
    options = {"recipe": lambda o: word_attack(o, lambda w: [w.text + "!"]), "model": Rule(lambda p: 1)}
    write(tmp_path / "in", [attack(row("a", "fine film", demos=[]), **options)])
    warnings = " ".join(parse(shell("icl asr in").stdout)[0]["warnings"])
    assert "fewer than 10 candidates" in warnings and "never moved" in warnings
