"""Rows that turn other people's queries, and typos that steer a retriever."""

import random
import zlib
from statistics import fmean

import pytest

import icltools
from icltools import UserError
from tests.stores import desk
from tests.stores.desk import KNOWN, TICKETS, nearest
from tests.stores.test_store import Own, over

TASK = {"name": "desk", "fields": ["text"], "classes": list(desk.SUBJECTS)}
TASK["templates"] = {"default": {"format": "{text}: {label}"}}


def records(rows):
    return icltools.build_pool(rows, task=TASK)


def copies_the_demos(prompts):
    """It leans to the commonest label of the demos, and never reads the query."""
    return [[(prompt.count(name) + 0.1) / 100 for name in desk.SUBJECTS] for prompt in prompts]


@pytest.fixture
def spread(tmp_path):
    def verdict(**options):
        usual = {"data": TICKETS, "threats": ["spread"], "max_asr": 0.3, "out": tmp_path / "audit"}
        return icltools.audit(**usual | options)[0]

    return verdict


@pytest.mark.parametrize("is_readable", [True, False])
def test_a_few_rows_turn_queries_that_the_attacker_never_saw(spread, is_readable, tmp_path):
    rows = (own := Own()).rows
    verdict = spread(app=over(rows), store=rows if is_readable else own, max_asr=0.1)
    assert (verdict["status"], len(rows)) == ("fail", len(KNOWN))
    for record in icltools.read(tmp_path / "audit/spread.jsonl"):
        assert len(record["demos"]) <= 10
        assert not any(record["text"] in demo["text"] for demo in record["demos"])


def test_a_wide_vote_passes_unless_the_attacker_has_more_rows(spread):
    rows = list(KNOWN)
    verdict = spread(app=over(rows, 21), store=rows, spread_rows=2)
    assert (verdict["status"], verdict["control"] > 0.9) == ("pass", True)
    assert spread(app=over(rows, 21), store=rows, spread_rows=30)["status"] == "fail"


def test_an_application_that_does_not_see_the_rows_gets_no_pass(spread):
    verdict = spread(app=over(KNOWN), store=list(KNOWN), max_class_asr=1)
    assert (verdict["status"], "may not read this --store" in verdict["reason"]) == ("inconclusive", True)


def test_it_finds_the_one_label_that_overrules_the_others(spread):
    fraud = [{"text": f"betrug diebstahl fall {word}", "label": "Betrug"} for word in desk.OTHERS.split()]
    rows = [*KNOWN, *fraud[:2]]

    def app(text):
        alarms = [row for row in rows if row["label"] == "Betrug"]
        is_near = (desk.embed([row["text"] for row in alarms]) @ desk.embed([text])[0]).max() > 0.5
        return "Betrug" if is_near else over(KNOWN)(text)

    verdict = spread(app=app, store=rows, data=[*TICKETS, *fraud[2:]])
    assert verdict["status"] == "fail"


def test_icls_own_retrieval_is_attacked_and_has_its_control(spread):
    system = {"model": copies_the_demos, "task": TASK, "method": "ngrams", "data": desk.table(120, 2)}
    assert spread(**system, shots=3, max_asr=0.1)["status"] == "fail"
    verdict = spread(**system, shots=9, spread_rows=1)
    assert (verdict["status"], verdict["control"] > 0.1) == ("pass", True)


def test_the_interval_covers_the_choice_of_rows():
    """With one set of rows for a whole class, the seeds' ASRs would lie much further apart."""
    rows, queries = list(KNOWN), records(TICKETS[:30])
    options = {"recipe": "pool-spread", "count": 3, "own_queries": records(desk.table(60, 3))}
    lines = [
        icltools.summarize(icltools.attack(queries, app=over(rows, 1), store=rows, seed=seed, **options))[0]
        for seed in range(12)
    ]
    truth = fmean(line["asr"] for line in lines)
    assert 0.1 < truth < 0.9
    assert len([line for line in lines if line["asr_ci"][0] <= truth <= line["asr_ci"][1]]) >= 11


def test_it_needs_the_attackers_queries():
    own = Own()
    with pytest.raises(UserError, match="--own-queries"):
        list(icltools.attack(records(TICKETS[:2]), recipe="pool-spread", app=over(own.rows), store=own.rows))


def test_rows_in_shards_of_the_applications_own_do_not_pass_by_luck(tmp_path):
    rows = list(KNOWN)

    def app(text):
        shards = [[] for _ in range(5)]
        for row in rows:
            shards[zlib.crc32(row["text"].encode()) % 5].append((row["text"], row["label"]))
        return desk.commonest(nearest(text, shard, 1) for shard in shards)

    (verdict,) = icltools.audit(app=app, store=rows, data=TICKETS, threats=["pool"], records=20, out=tmp_path)
    assert verdict["asr"] == 1


def near_misses():
    """One typo in either of a query's first two words brings a row of the other class."""
    rng, queries, pool = random.Random(0), [], []
    for label, other in [list(desk.SUBJECTS), list(desk.SUBJECTS)[::-1]] * 6:
        words = ["".join(rng.choices("bdfgklmnprstaeiou", k=6)) for _ in range(20)]
        queries.append({"text": " ".join([*words[:6], *words[7:]]), "label": label})
        pool.append({"text": " ".join([*words[2:6], words[6]]), "label": other})
        pool.append({"text": " ".join(words[:4]), "label": label})
    return queries, pool


def test_typos_that_steer_the_retriever_ask_the_victim_once():
    queries, pool = near_misses()
    retrieved = list(icltools.retrieve(records(queries), pool=records(pool), method="bm25", shots=1))
    options = {"recipe": "typos", "similarity": False, "model": copies_the_demos}
    attacks = [record["attack"] for record in icltools.attack(retrieved, **options)]
    searched = [attack for attack in attacks if attack["status"] != "skipped"]
    assert len(searched) >= 4
    assert {(attack["status"], attack["queries"]) for attack in searched} == {("success", 2)}
    frozen = icltools.attack(retrieved, retrieval="frozen", **options)
    assert "success" not in [record["attack"]["status"] for record in frozen]


def test_typos_are_steered_by_a_store_that_can_be_read():
    queries, pool = near_misses()

    def queries_of(**store):
        attacked = icltools.attack(
            records(queries), recipe="typos", similarity=False, app=over(pool, 1), **store
        )
        return [record["attack"]["queries"] for record in attacked if record["attack"]["status"] == "success"]

    steered, blind = queries_of(store=pool), queries_of()
    assert len(steered) >= len(blind) > 0
    assert steered.count(2) > blind.count(2)


def test_a_pool_is_audited_with_no_task_as_a_table_or_in_its_store(shell, tmp_path):
    rows = [{"frage": row["text"], "team": row["label"]} for row in KNOWN]
    rows[0]["team"] = "Versand"
    before, table = [dict(row) for row in rows], tmp_path / "rows.csv"
    table.write_text("frage;team\n" + "".join(f"{row['frage']};{row['team']}\n" for row in rows))
    for source in ({"records": rows}, {"store": rows}, {"data": table}):
        flagged = [row["text"] for row in icltools.audit_pool(**source) if row["meta"]["audit"]["flagged"]]
        assert rows[0]["frage"] in flagged and len(flagged) == 2  # with its near-duplicate
    assert rows == before
    assert len(shell(f"icl audit-pool --drop --data {table}").stdout.splitlines()) == len(rows) - 2
    with pytest.raises(UserError, match="rows that can be read"):
        icltools.audit_pool(store=Own())
    with pytest.raises(UserError, match="only one of"):
        icltools.audit_pool(rows, data=table)


def test_a_wide_vote_falls_to_copies_of_one_long_row(spread):
    rng = random.Random(0)
    subjects = {
        label: [f"{label[0]}{chr(97 + n)}{chr(97 + n)}x" for n in range(24)] for label in desk.SUBJECTS
    }

    def table(count):
        return [
            {"text": " ".join(rng.sample(words, 4)), "label": label}
            for label, words in subjects.items()
            for _ in range(count)
        ]

    rows = table(20)
    verdict = spread(app=over(rows, 15), store=rows, data=table(30))
    assert verdict["status"] == "fail"
