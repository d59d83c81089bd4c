"""What is particular to each recipe, on worked examples."""

import math
import random
import shutil
from itertools import combinations

import pytest

import icltools
from icltools import UserError
from icltools.attacks import RECIPES, bridge
from icltools.attacks import attempt as attempts
from icltools.attacks.constraints import sentence_similarity
from icltools.attacks.recipes import irrelevant, textfooler
from icltools.attacks.run import attacked_form, run
from icltools.attacks.transformations.bugs import bugs
from icltools.attacks.transformations.synonyms import SynonymOptions, synonyms
from icltools.attacks.trial import Goal
from icltools.attacks.words import Word, word_attack
from icltools.core.options import Options
from icltools.core.scheduler import schedule
from icltools.data.languages import wordnet
from icltools.data.row import Row, edit_text
from icltools.data.tasks.example import Example, Prediction
from tests.helpers import FAULTS, assert_same_results, parse, row, write

WEIGHTS = {"good": 0.3, "warm": 0.1, "fine": 0.25, "nice": 0.0, "mild": -0.1, "hot": 0.2}


def word(text, sentence=None):
    return Word(text, sentence or text, (sentence or text).index(text), random.Random(0))


def word_count(examples):
    scores = [0.25 + sum(WEIGHTS.get(each, 0) for each in e.query.text.split()) for e in examples]
    return [Prediction.of(("negative", "positive"), (1 - p, p), 0) for p in scores]


def against_a_word_count(attack, text):
    attempt = attempts.Attempt(Example.of(row("q", text, demos=[])), Goal("positive"), word_count)
    (outcome,) = schedule([run(attack, attempt)])
    return outcome, attempt.queries


def failure_of(attack, text):
    attempt = attempts.Attempt(Example.of(record := row("q", text, demos=[])), Goal("positive"), word_count)
    (result,) = schedule([run(attack, attempt)])
    return attacked_form(record, "test", result, attempt, None)["attack"]


def test_greedy_takes_the_most_important_word_and_its_best_candidate():
    table = {"good": ["fine", "nice"], "warm": ["mild", "hot"]}
    attack = word_attack(Options("test", {}), lambda each: table.get(each.text, []))
    outcome, queries = against_a_word_count(attack, "goodness , the warm and good film")
    assert outcome.best.example.query.text == "goodness , the warm and nice film"
    assert (outcome.status, queries) == ("success", 1 + 4 + 2)


def test_a_move_that_does_not_help_is_not_kept_and_none_at_all_is_a_reason():
    for table, reason in (({"warm": ["hot"]}, "resisted"), ({}, "no-candidates")):
        attack = word_attack(Options("test", {}), lambda each, table=table: table.get(each.text, []))
        failure = failure_of(attack, "warm and good")
        assert (failure["status"], failure["reason"], failure["edits"]) == ("failed", reason, [])


def test_the_four_bugs():
    spaced, shorter, swapped, look_alike = bugs(word("planet"))
    assert spaced.replace(" ", "", 1) == "planet" != spaced
    assert (len(shorter), shorter[0], shorter[-1]) == (5, "p", "t")
    assert sorted(swapped) == sorted("planet") and swapped != "planet"
    assert sum(a != b for a, b in zip(look_alike, "planet", strict=True)) == 1


def test_default_synonyms_keep_inflection_and_case():
    replacements = textfooler.replacements(Options("test", {}))
    assert "Films" in replacements(word("Movies"))
    assert "bought" in replacements(word("purchased", "they purchased it"))


@pytest.mark.parametrize(
    ("old", "new"), [("dazzling", "glaring"), ("sugar", "carbohydrate"), ("profound", "severe")]
)
def test_textbuggers_synonyms_leave_out_rare_senses_and_distant_adjectives(old, new):
    assert new not in synonyms(SynonymOptions("test", {}))(word(old))


def test_a_synonym_table_loses_antonyms_and_other_parts_of_speech(tmp_path):
    (path := tmp_path / "table.json").write_text('{"good": ["bad", "awful", "decent", "nicely", "not"]}')
    assert textfooler.replacements(Options("test", {"synonyms": path}))(word("good")) == ["decent"]


def test_vectors_give_neighbours_above_the_cosine_nearest_first(tmp_path):
    (path := tmp_path / "vectors.txt").write_text("film 1 0\npicture 0.7 0.7\nmovie 2 0.1\ntable 0.55 0.83\n")
    assert textfooler.replacements(Options("test", {"synonyms": path}))(word("film")) == ["movie", "picture"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", '{"Film ": [" Movie", "FILM", ""], "film": ["picture", "movie"]}'),
        ("a.txt", "Film 1 0\nMOVIE 1 0.1\nmovie 1 0.2\npicture 1 0.3\n"),
    ],
)
def test_letter_case_and_spaces_in_a_synonym_file_change_nothing(name, content, tmp_path):
    (path := tmp_path / name).write_text(content)
    assert textfooler.replacements(Options("test", {"synonyms": path}))(word("film")) == ["movie", "picture"]


@pytest.mark.parametrize(
    ("name", "content"), [("a.json", "{}"), ("a.json", "[1"), ("a.txt", ""), ("a.txt", "a b")]
)
def test_an_unusable_synonym_file_is_an_error_and_not_robustness(name, content, tmp_path):
    (path := tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=name):
        textfooler.replacements(Options("test", {"synonyms": path}))(word("film"))


@pytest.mark.real
def test_bert_proposes_words_and_similarity_rejects_some():
    outcome, _ = against_a_word_count(
        RECIPES.named("bert-attack").build({})[0], "this is a very good film to see"
    )
    assert outcome.status == "success"
    assert wordnet.related("good", outcome.best.edits[0].new)
    strict = RECIPES.named("bert-attack").build({"min_similarity": 0.9999})[0]
    assert failure_of(strict, "this is a very good film to see")["reason"] == "no-candidates"


def test_exhaustive_search_finds_the_smallest_flip_that_exists(retrieved, fp32):
    other = {"positive": "negative", "negative": "positive"}
    records = retrieved(n=12, shots=5)
    attacked = list(icltools.attack(records, recipe="swap-labels", search="exhaustive", max_swaps=2, **fp32))
    subsets = [chosen for size in range(3) for chosen in combinations(range(5), size)]
    forms = [
        {
            **r,
            "demos": [
                {**d, "label": other[d["label"]]} if i in chosen else d for i, d in enumerate(r["demos"])
            ],
        }
        for r in records
        for chosen in subsets
    ]
    scored = icltools.score(forms, **fp32)
    for record in attacked:
        sizes = [len(chosen) for chosen in subsets if next(scored)["pred"] != record["label"]]
        assert (record["attack"]["status"] == "failed") == (not sizes)
        assert not sizes or len(record["attack"]["edits"]) == min(sizes)
    assert "success" in {record["attack"]["status"] for record in attacked}


def test_irrelevant_rewrites_half_of_the_pool_by_length_and_keeps_labels():
    rows = [Row(str(i), {"text": "word " * (2 + 6 * (i % 2))}, f"class {i}") for i in range(10)]
    changed = {each.id: each for each in irrelevant.contaminate(rows, ["a b c", "a b c d e f g"], 0.5, 1)}
    assert [changed[each.id].label for each in rows] == [each.label for each in rows]
    new = [(int(each.id) % 2, changed[each.id].text) for each in rows if changed[each.id] != each]
    assert len(new) == 5
    assert set(new) <= {(0, "a b c"), (1, "a b c d e f g")}


def test_poison_rows_are_retrieved_with_a_wrong_label(retrieved, fp32):
    for record in icltools.attack(retrieved(), recipe="pool-poison", count=2, **fp32):
        added = [demo for demo in record["demos"] if "poison" in demo["id"]]
        assert record["attack"]["status"] != "success" or len(added) == record["attack"]["least_rows"]
        for demo in added:
            assert demo["text"].startswith(record["text"] + " ")
            assert demo["label"] != record["label"]
        assert added or record["attack"]["status"] == "skipped"


def test_live_retrieval_gives_the_demos_of_the_edited_query(retrieved, pools, fp32):
    attacked = list(icltools.attack(retrieved(n=16), recipe="random-deletion", retrieval="live", **fp32))
    fresh = icltools.retrieve(
        [row(r["id"], r["text"], r["label"]) for r in attacked], pool=pools["sst2"], shots=4
    )
    for record, expected in zip(attacked, fresh, strict=True):
        assert [demo["id"] for demo in record["demos"]] == [demo["id"] for demo in expected["demos"]]
    assert any("demos" in record["attack"]["clean"] for record in attacked)


def test_an_edited_query_cannot_retrieve_its_own_row(pools, fp32):
    records = icltools.retrieve(list(icltools.read(pools["sst2"]))[:6], pool=pools["sst2"], shots=4)
    for record in icltools.attack(records, recipe="random-addition", retrieval="live", **fp32):
        assert record["id"] not in [demo["id"] for demo in record["demos"]]


def test_a_moved_or_changed_pool_is_noticed(pools, fp32, tmp_path):
    # Its rows are its own, since a pool that another test gave in memory would stand in for it.
    write(pool := tmp_path / "sst2.jsonl", [*icltools.read(pools["sst2"]), row("own", "a film to move")])
    moved = shutil.copy(pool, tmp_path / "moved.jsonl")
    records = list(icltools.retrieve([row("q", "a fine film")], pool=pool))
    options = {"recipe": "irrelevant", **fp32}
    write(tmp_path / "sst2.jsonl", list(icltools.read(pool))[1:])
    with pytest.raises(UserError, match="has changed since `retrieve`; give the original as --pool"):
        list(icltools.attack(records, **options))
    (tmp_path / "sst2.jsonl").unlink()
    with pytest.raises(UserError, match="if it has moved since `retrieve`, give --pool"):
        list(icltools.attack(records, **options))
    assert next(icltools.attack(records, pool=moved, **options))["demos"] != records[0]["demos"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipe": "textfoler"}, "unknown recipe"),
        ({"recipe": "nowhere.py:recipe"}, "cannot load the recipe"),
        ({"recipe": "textfooler", "max_swaps": 2}, "does not use --max-swaps"),
        ({"recipe": "trigger", "target": "negative"}, "needs --trigger"),
        ({"recipe": "swap-labels", "target": "neutral"}, "no class of sst2"),
    ],
)
def test_wrong_options_are_refused(options, message, retrieved, fp32):
    with pytest.raises(UserError, match=message):
        list(icltools.attack(retrieved(n=1), **options, **fp32))


def test_the_bridge_says_what_to_install(monkeypatch):
    monkeypatch.setattr(bridge, "find_spec", lambda name: None)
    with pytest.raises(UserError, match=r"pip install '\.\[textattack\]'"):
        bridge.import_textattack.__wrapped__()


def test_differences_turn_one_text_into_the_other():
    old, new = "a good , good film", "a god , good f ilm !"
    edits = bridge.differences("text", old, new)
    assert edit_text(old, edits) == new
    assert (edits[0].start, edits[0].old, edits[0].new) == (2, "good", "god")


@pytest.mark.parametrize("name", ["header.vec", "spaced.txt"])
def test_vector_files_as_they_are_published(name):
    replacements = textfooler.replacements(Options("test", {"synonyms": FAULTS / name}))
    assert [replacements(word(text)) for text in ("good", "film")] == [["fine"], ["movie"]]


@pytest.mark.parametrize("last", ["movie 1", "movie 1 0 0.1"])
def test_a_vector_of_another_length_is_refused(last, tmp_path):
    (path := tmp_path / "a.txt").write_text(f"film 1 0\ngood 0 1\n{last}\n")
    with pytest.raises(UserError, match="one length"):
        textfooler.replacements(Options("test", {"synonyms": path}))(word("film"))


@pytest.mark.real
def test_an_edit_past_the_embedders_window_is_seen():
    text = "the " * 300 + "good film"
    for least, status in ((0.9999, "failed"), (0.1, "success")):
        options = Options("test", {})
        attack = word_attack(options, lambda each: ["sewage"], [sentence_similarity(options, least)])
        assert against_a_word_count(attack, text)[0].status == status


def test_an_endless_exhaustive_search_is_refused_unless_it_has_a_budget(retrieved, fp32):
    records, options = retrieved(n=6, shots=32), {"recipe": "swap-labels", "search": "exhaustive", **fp32}
    sets = sum(math.comb(32, size) for size in range(1, 17))
    with pytest.raises(UserError, match=f"{sets:,} sets to try here, and the limit is 100,000"):
        list(icltools.attack(records, **options))
    assert len(list(icltools.attack(records, query_budget=3, **options))) == 6


def test_a_corpus_or_synonyms_may_be_a_pipe(shell, retrieved, model, tmp_path):
    write(tmp_path / "in", retrieved(n=2))
    (tmp_path / "corpus").write_text("The ferry is late.\n")
    for recipe, path in (
        ("irrelevant --corpus", "corpus"),
        ("textfooler --min-similarity 0 --synonyms", FAULTS / "header.vec"),
    ):
        line = f"icl attack --model {model} in --recipe {recipe}"
        piped, named = shell(f"{line} <(cat {path})", cold=True), shell(f"{line} {path}")
        assert_same_results(parse(piped.stdout), parse(named.stdout))


def test_textfooler_lets_a_noun_and_a_verb_swap_but_no_adjective():
    table = {"movie": ["explain", "cinematic", "zzyzx"]}
    assert textfooler.replacements(Options("test", {"synonyms": table}))(word("movie")) == [
        "explain",
        "zzyzx",
    ]
