from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import rank_bm25
import torch
import transformers

import icltools
from icltools import UserError
from icltools.data.tasks.pool import Pool
from icltools.models.embedder import Embedder
from icltools.system.retrieval import bm25
from icltools.system.retrieval import bm25 as wordpieces
from tests.helpers import FAULTS, calls_in, row, write

METHODS = ["random", "knn", "bm25", "sbert", "instructor", "dense"]


@pytest.fixture
def demos_for(tmp_path, embedder):
    def find(pool, query, method="bm25", **options):
        if method in ("sbert", "instructor", "dense"):
            options["embedder"] = embedder
        path = write(tmp_path / "pool.jsonl", pool)
        return next(icltools.retrieve([query], pool=path, method=method, **options))["demos"]

    return find


def plain_rows(count):
    return [row(f"p{i}", f"another story number {i}", ("negative", "positive")[i % 2]) for i in range(count)]


@pytest.mark.parametrize("task", ["sst2", "rte"])
def test_bm25_scores_equal_rank_bm25s(task, pools):
    pool, tokenizer = (
        Pool.read(pools[task]),
        transformers.AutoTokenizer.from_pretrained(wordpieces.WORDPIECES),
    )
    peer = rank_bm25.BM25Okapi([tokenizer.tokenize(each.text) for each in pool.rows])
    queries = ["The film is not the film.", "a BRIDGE, but no river", "zzzqqq", ""]
    expected = [peer.get_scores(tokenizer.tokenize(query)) for query in queries]
    np.testing.assert_allclose(bm25.index(pool)(queries), expected, atol=1e-10)


def test_the_best_match_is_last_and_negations_count(demos_for):
    pool = [*plain_rows(6), row("a", "not good at all"), row("b", "so good at all")]
    assert [demo["id"] for demo in demos_for(pool, row("q", "not good"), shots=2)] == ["b", "a"]
    assert [demo["id"] for demo in demos_for(pool, row("q", "not good"), shots=2, order="similar-first")] == [
        "a",
        "b",
    ]


@pytest.mark.parametrize("text", ["", "zzzqqq"])
def test_ties_go_by_id_whatever_the_files_order(text, demos_for):
    assert [demo["id"] for demo in demos_for(plain_rows(8)[::-1], row("q", text), shots=3)] == [
        "p2",
        "p1",
        "p0",
    ]


@pytest.mark.parametrize("method", METHODS)
def test_the_query_and_its_family_are_never_demos(method, demos_for):
    family = [row("x", "A fine, warm film!"), row("x1", "a fine warm movie", source_id="x")]
    demos = demos_for([*family, *plain_rows(4)], row("p0", "a fine , warm film"), method, shots=4)
    assert {demo["id"] for demo in demos} == {"p0", "p1", "p2", "p3"}  # the same id alone bars nothing


@pytest.mark.parametrize("method", METHODS)
def test_one_of_a_family_and_still_all_shots(method, demos_for):
    family = [row("x", "a fine film"), *(row(f"x{i}", f"a fine film {i}", source_id="x") for i in range(200))]
    pool, query = [*family, *plain_rows(6)], row("q", "a fine film indeed")
    for rule, holds in ((True, lambda kin: kin <= 1), (False, lambda kin: kin > 1)):
        demos = demos_for(pool, query, method, shots=6, family_rule=rule)
        assert len(demos) == 6
        assert holds(sum(demo["id"].startswith("x") for demo in demos))


def test_a_random_draw_is_shared_balanced_and_seeded(retrieved):
    first, second = retrieved("trec", 2, "random", 8)
    assert first["demos"] == second["demos"] != retrieved("trec", 1, "random", 8, seed=13)[0]["demos"]
    assert sorted(Counter(demo["label"] for demo in first["demos"]).values()) == [1, 1, 1, 1, 2, 2]


@pytest.mark.parametrize("method", ["random", "knn"])
def test_a_draw_for_each_query_goes_by_its_id(method, retrieved, pools):
    records = retrieved("sst2", 8, method, 4, per_query=True)
    assert len({str(record["demos"]) for record in records}) == 8
    assert {Counter(demo["label"] for demo in record["demos"])["positive"] for record in records} == {2}
    edited = {"id": records[5]["id"], "task": "sst2", "text": "another text", "label": "positive"}
    (alone,) = icltools.retrieve([edited], pool=pools["sst2"], method=method, shots=4, per_query=True)
    assert alone["demos"] == records[5]["demos"]
    assert retrieved("sst2", 8, method, 4, per_query=True, seed=2)[5]["demos"] != alone["demos"]


def test_with_a_draw_for_each_query_the_interval_covers_the_draws(retrieved):
    def figures(**options):
        records = retrieved("sst2", 8, "random", 4, **options)
        (summary,) = icltools.summarize(record | {"pred": record["label"]} for record in records)
        return summary["n_draws"], any("one draw" in warning for warning in summary["warnings"])

    assert (figures(), figures(per_query=True)) == ((1, True), (0, False))


def test_asr_counts_the_prompts_that_hold_a_variant():
    pool = [row("a", "a dull plot"), row("b", "fine acting"), row("c", "a dlul plot", source_id="a")]
    queries = [row("x", "so dlul"), row("y", "dlul again"), row("z", "dull")]

    def count(queries, pool):
        records = icltools.retrieve(queries, pool=pool, shots=1)
        (summary,) = icltools.summarize(record | {"pred": record["label"]} for record in records)
        return summary["n_with_variant"]

    assert (count(queries, pool), count(queries[2:], pool), count(queries, pool[:2])) == (2, 0, None)

    both = [record for rows in (pool[:2], pool) for record in icltools.retrieve(queries, pool=rows, shots=1)]
    (summary,) = icltools.summarize((r | {"pred": r["label"]} for r in both), over=["variants", "pool"])
    assert summary["n_with_variant"] == 2


@pytest.mark.parametrize("method", ["random", "bm25"])
def test_shots_per_class(method, retrieved):
    (record,) = retrieved("trec", 1, method, None, shots_per_class=2)
    assert list(Counter(demo["label"] for demo in record["demos"]).values()) == [2] * 6


@pytest.mark.parametrize(
    ("pool", "options", "message"),
    [
        ([], {}, "the pool is empty"),
        (plain_rows(3), {"shots": 4}, "3 usable rows where 4"),
        (plain_rows(2) * 2, {}, "pool.jsonl:3.*occurs twice"),
        (plain_rows(4), {"method": "knn", "shots": 2}, "no anchors"),
        (plain_rows(4), {"method": "random", "order": "random"}, "does not use --order"),
        (plain_rows(4), {"shots": 2, "shots_per_class": 1}, "not both"),
    ],
)
def test_what_cannot_be_done_is_refused(pool, options, message, demos_for):
    with pytest.raises(UserError, match=message):
        demos_for(pool, row("q", "fine"), **options)


def test_the_index_is_cached_by_content(demos_for, monkeypatch):
    pool, query = [*plain_rows(5), row("a", "a cached walrus")], row("q", "walrus")
    before = demos_for(pool, query, shots=1)
    with monkeypatch.context() as patch:
        patch.setattr(bm25, "postings_of", None)
        assert demos_for(pool, query, shots=1) == before
    pool[0]["text"], pool[-1]["text"] = "one walrus", "no more"
    assert demos_for(pool, query, shots=1)[0]["id"] == "p0"


def test_a_changed_pool_embeds_only_its_new_rows(demos_for, monkeypatch):
    seen, sound = [], Embedder.__call__
    demos_for(plain_rows(5), row("q", "fine"), "sbert", shots=2)
    monkeypatch.setattr(
        Embedder, "__call__", lambda self, texts, prompt: seen.extend(texts) or sound(self, texts, prompt)
    )
    demos_for([*plain_rows(5), row("n", "quite unheard of")], row("q", "fine"), "sbert", shots=2)
    assert seen == ["quite unheard of", "fine"]


def test_instructor_prompts_the_model_and_pools_only_the_text(demos_for, embedder):
    model, tokenizer = (
        kind.from_pretrained(embedder) for kind in (transformers.AutoModel, transformers.AutoTokenizer)
    )

    def embed(instruction, text):
        ids, skipped = tokenizer.encode(instruction + text), len(tokenizer.encode(instruction))
        return model(torch.tensor([ids])).last_hidden_state[0, skipped:].mean(0).detach()

    text = "zero jokes in a quiet and very long film"
    query = embed("Represent the sentence for retrieving support documents: ", text)
    for demo in demos_for(plain_rows(3), row("q", text), "instructor", shots=3):
        expected = torch.cosine_similarity(
            query, embed("Represent the sentence for retrieval: ", demo["text"]), 0
        )
        assert demo["score"] == pytest.approx(expected.item(), abs=1e-4)


def test_truncation_gives_one_warning_with_the_count(demos_for, caplog):
    demos_for([row(f"l{i}", f"very long {i} " * 50) for i in range(3)], row("q", "fine"), "sbert", shots=1)
    assert caplog.text.count("only the start of 3 of 3 pool rows") == len(caplog.records) == 1


def test_nothing_stale_survives(retrieved, pools, fp32):
    scored = list(icltools.score(icltools.prompt(retrieved(n=1)), **fp32))
    assert {"pred", "probs", "prompt"} <= scored[0].keys()
    assert not {"pred", "probs", "prompt"} & next(icltools.retrieve(scored, pool=pools["sst2"])).keys()
    attacked = list(icltools.attack(scored, recipe="random-deletion"))
    assert "prompt" not in attacked[0]
    for stale in (icltools.prompt(attacked), icltools.defend(attacked, method="vote", groups=2)):
        with pytest.raises(UserError, match="run `icl score`"):
            icltools.summarize(stale)
    for again in (
        icltools.retrieve(attacked, pool=pools["sst2"]),
        icltools.attack(attacked, recipe="advicl"),
    ):
        with pytest.raises(UserError, match="already attacked"):
            list(again)


def retrieved_for(name, pool, shots):
    return next(icltools.retrieve(icltools.read(FAULTS / name), pool=FAULTS / pool, shots=shots))


def test_bm25_takes_the_best_match_where_okapis_weights_are_negative():
    record = retrieved_for("small-pool-query.jsonl", "small-pool.jsonl", 3)
    assert [demo["text"] for demo in record["demos"]] == [
        "awful",
        "the film was not good",
        "the film was good",
    ]


def test_another_spelling_of_the_query_is_no_demo_and_another_word_is():
    record = retrieved_for("nfd-query.jsonl", "nfc-pool.jsonl", 2)
    assert {demo["text"] for demo in record["demos"]} == {"fine cast", "thin plot"}
    assert retrieved_for("hindi-query.jsonl", "hindi-pool.jsonl", 3)["demos"][-1]["text"] == "यह दिल है"


def test_demos_from_before_a_correction_are_not_attacked_with_live_retrieval(fp32):
    record = retrieved_for("small-pool-query.jsonl", "small-pool.jsonl", 1)
    del record["setup"]["stages"][-1]["methods_version"]
    options = {"recipe": "random-deletion", "retrieval": "live", **fp32}
    assert len(list(icltools.attack([record], **options))) == 1
    del record["run"]["demos"]
    record["demos"][0] |= {"id": "worst", "text": "awful"}
    with pytest.raises(UserError, match="run `icl retrieve` again"):
        list(icltools.attack([record], **options))


@pytest.mark.parametrize(
    "options", [{"method": "random"}, {"method": "knn", "shots": 3}, {"shots_per_class": 1}]
)
def test_a_class_with_no_row_is_named(options, demos_for):
    with pytest.raises(UserError, match="no row of the class negative"):
        demos_for([row(str(i), f"fine {i}") for i in range(9)], row("q", "dull"), **options)


@pytest.mark.parametrize("method", ["bm25", "sbert"])
@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-40], lambda data: b"text"])
def test_a_damaged_cache_is_rebuilt(method, damage, demos_for, tmp_path, monkeypatch):
    monkeypatch.setenv("ICL_CACHE", str(tmp_path / "cache"))
    arguments = plain_rows(5), row("q", "story 3"), method
    before = demos_for(*arguments, shots=2)
    (path,) = tmp_path.glob("cache/**/*.npz")
    path.write_bytes(damage(whole := path.read_bytes()))
    assert demos_for(*arguments, shots=2) == before
    assert path.stat().st_size == len(whole)


@pytest.mark.real
def test_every_helper_model_is_named_with_its_commit(retrieved, fp32):
    from huggingface_hub import hf_hub_download

    minilm, bert = "sentence-transformers/all-MiniLM-L6-v2", "google-bert/bert-base-uncased"
    commit = {name: Path(hf_hub_download(name, "config.json")).parent.name for name in (minilm, bert)}
    options = {"recipe": "bert-attack", "retrieval": "live", "query_budget": 1, **fp32}
    (record,) = icltools.attack(retrieved(n=1, method="sbert"), **options)
    *_, retrieval, attack = record["setup"]["stages"]
    assert retrieval["embedder_revision"] == commit[minilm]
    assert [attack["similarity_model"], attack["masked_model"]] == [f"{n}@{c}" for n, c in commit.items()]


def test_an_embedders_default_prompt_is_used_as_its_library_does(embedder, pools, tmp_path):
    from sentence_transformers import SentenceTransformer

    peer = SentenceTransformer(embedder, prompts={"q": "the film: "}, default_prompt_name="q")
    peer.save(folder := str(tmp_path / "st"))
    (record,) = icltools.retrieve(
        [row("q", "fine")], pool=pools["sst2"], method="dense", embedder=folder, shots=1
    )
    query, demo = peer.encode(["fine", record["demos"][0]["text"]], normalize_embeddings=True)
    assert record["demos"][0]["score"] == pytest.approx(query @ demo, abs=1e-5)
    assert record["setup"]["stages"][-1]["default_prompt"] == "the film: "


@pytest.mark.real
def test_an_embedders_short_name(retrieved):
    assert retrieved(n=1, method="sbert", embedder="all-MiniLM-L6-v2") == retrieved(n=1, method="sbert")


def test_a_draw_for_each_query_is_even_and_costs_no_more_in_a_larger_pool():
    def drawn(rows, queries):
        pool = [row(f"p{n}", f"row {n}", ("negative", "positive")[n % 2]) for n in range(rows)]
        asked = [row(f"q{n}", "a query") for n in range(queries)]
        return icltools.retrieve(asked, pool=pool, method="random", per_query=True, shots=2)

    counts = Counter(demo["id"] for record in drawn(20, 2000) for demo in record["demos"])
    assert len(counts) == 20 and all(150 < count < 250 for count in counts.values())
    more_queries = calls_in(lambda: list(drawn(2000, 40))) - calls_in(lambda: list(drawn(2000, 20)))
    assert more_queries < 20 * 2000
