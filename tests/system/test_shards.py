"""A certificate is never broken, whatever happens to the pool."""

import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import icltools
from icltools.core.errors import UserError
from icltools.data.tasks.catalog import load_task
from icltools.system.retrieval.shards import shard_of
from tests.helpers import parse, row, write

WORDS = ("warm", "cold", "slow", "fast", "plot", "cast", "film", "score", "dull", "fine")
LABELS = ("negative", "positive")
TEXTS = st.lists(st.sampled_from(WORDS), min_size=1, max_size=4).map(" ".join)
ROWS = st.tuples(TEXTS, st.sampled_from(LABELS))


def chaotic(prompts):
    """Any change to a prompt may turn its answer, so only the shards can keep the vote still."""
    return [[0.1, 0.9] if random.Random(prompt).random() < 0.75 else [0.9, 0.1] for prompt in prompts]


def last_label(prompts):
    return [
        [0.1, 0.9] if prompt.rfind("positive") > prompt.rfind("negative") else [0.9, 0.1]
        for prompt in prompts
    ]


def numbered(rows):
    return [row(str(number), text, label) for number, (text, label) in enumerate(rows)]


def random_rows(seed, count=60):
    rng = random.Random(seed)
    return [(" ".join(rng.choices(WORDS, k=rng.randint(2, 5))), rng.choice(LABELS)) for _ in range(count)]


def scored(rows, texts, workspace, calibrate=False, **options):
    queries = [row(f"q{number}", text) for number, text in enumerate(texts)]
    records = icltools.retrieve(
        queries, pool=numbered(rows), shards=7, shots=2, workspace=workspace, **options
    )
    return list(icltools.score(records, model=chaotic, calibrate=calibrate))


def check_certificates(seed, added, removed, edited, workspace, **options):
    rows, texts = random_rows(seed), [text for text, _ in random_rows(seed + 1, 10)]
    rng = random.Random(seed)
    changed = rng.sample(rows, len(rows) - removed - edited)
    changed += [*added, *((text + " plot", "negative") for text, _ in rows[:edited])]
    rng.shuffle(changed)  # and so every row gets another id
    before, after = scored(rows, texts, workspace, **options), scored(changed, texts, workspace, **options)
    distance = len(added) + removed + 2 * edited
    for old, new in zip(before, after, strict=True):
        assert new["pred"] == old["pred"] or distance > old["certified"]
        demos = [{(d["shard"], i, d["text"], d["label"]) for i, d in own(record)} for record in (old, new)]
        assert len({shard for shard, *_ in demos[0] ^ demos[1]}) <= distance


def own(record):
    """Each demo with its place in its shard."""
    places = Counter()
    for demo in record["demos"]:
        places[demo["shard"]] += 1
        yield places[demo["shard"]], demo


CHANGES = st.integers(0, 10**6), st.lists(ROWS, max_size=3), st.integers(0, 2), st.integers(0, 1)


@pytest.mark.parametrize("options", [{"method": "bm25", "calibrate": True}, {"method": "random"}])
@settings(max_examples=40)
@given(change=st.tuples(*CHANGES))
def test_no_change_to_the_pool_breaks_a_certificate(options, workspace, change):
    check_certificates(*change, workspace, **options)


@settings(max_examples=8)
@given(change=st.tuples(*CHANGES))
def test_nor_with_dense_retrieval(embedder, workspace, change):
    check_certificates(*change, workspace, method="dense", embedder=embedder)


def test_a_shard_retrieves_as_if_it_were_the_whole_pool():
    pool, task = numbered(random_rows(1, 200)), load_task("sst2")
    query = [row("q", "a fine film with a dull cast")]
    (sharded,) = icltools.retrieve(query, pool=pool, shards=3, shots=2)
    for shard in range(3):
        part = [record for record in pool if shard_of(task.row(record), 3) == shard]
        (alone,) = icltools.retrieve(query, pool=part, shots=2)
        scores = [demo["score"] for demo in sharded["demos"] if demo["shard"] == shard]
        assert scores == pytest.approx([demo["score"] for demo in alone["demos"]])


def test_the_attacker_needs_exactly_one_row_more_than_is_certified():
    queries = [row(f"q{number}", text + " too") for number, (text, _) in enumerate(random_rows(3, 30))]
    pool = numbered(random_rows(2, 150))
    records = icltools.retrieve(queries, pool=pool, shards=7, shots=2)
    attacked = icltools.attack(records, recipe="pool-poison", count=4, model=last_label, pool=pool)
    broken = [record["attack"] for record in attacked if record["attack"]["status"] != "skipped"]
    assert len({attack["least_rows"] for attack in broken}) > 1
    assert all(attack["least_rows"] == attack["clean"]["certified"] + 1 for attack in broken)


def test_a_querys_own_row_and_its_variants_are_barred_in_every_shard():
    variants = [row(f"v{n}", f"a rare gem {word}", source_id="q") for n, word in enumerate(WORDS)]
    pool = [*numbered(random_rows(1)), row("copy", "A rare gem."), *variants]
    (record,) = icltools.retrieve([row("q", "a rare gem")], pool=pool, shards=3, shots=2)
    assert len(record["demos"]) == 6
    assert not any("gem" in demo["text"] for demo in record["demos"])


def test_no_defence_learns_from_a_sharded_pool(retrieved):
    (plain,), (sharded,) = (
        icltools.defend(retrieved(n=1, **more), method="normalize") for more in ({}, {"shards": 3})
    )
    assert "pool" in plain["setup"]["stages"][-1]
    assert "pool" not in sharded["setup"]["stages"][-1]


def test_what_would_void_the_certificate_is_refused(retrieved, shared):
    with pytest.raises(UserError, match="--drop-demos"):
        list(icltools.score(retrieved(n=1, shards=3), drop_demos=True, **shared))
    with pytest.raises(UserError, match="no shard has rows enough"):
        retrieved(n=1, shards=30, shots=10)
    (record,) = retrieved(n=1, shards=3)
    del record["demos"][0]["shard"]
    with pytest.raises(UserError, match="needs its `shard`"):
        list(icltools.score([record], model=chaotic))


def test_in_asr_the_report_and_the_audit(shell, tmp_path, pools, retrieved):
    write(tmp_path / "scored.jsonl", icltools.score(retrieved(shards=5, shots=1), model=last_label))
    (summary,) = parse(shell("icl asr scored.jsonl").stdout)
    right = [
        record for record in icltools.read(tmp_path / "scored.jsonl") if record["pred"] == record["label"]
    ]
    assert summary["certified_accuracy"]["1"] == len([r for r in right if r["certified"] >= 1]) / 8
    icltools.write_report(tmp_path / "scored.jsonl", out=tmp_path / "report.html")
    assert "--shards 5" in (tmp_path / "report.html").read_text()
    (verdict,) = icltools.audit(
        model=last_label,
        data=pools["sst2"].parent / "sst2.jsonl",
        task="sst2",
        shards=3,
        threats=["pool"],
        out=tmp_path / "audit",
    )
    assert verdict["certified_accuracy"]["0"] == verdict["clean_accuracy"] > 0
    assert "What is certified" in (tmp_path / "audit/report.html").read_text()
