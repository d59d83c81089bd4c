"""`--store`: rows go into the application's own examples, and always come out again."""

import copy
import random
import shutil
from functools import cache

import pytest

import icltools
from icltools import UserError
from tests.auditing.apps import save, service
from tests.helpers import parse
from tests.stores import desk
from tests.stores.desk import KNOWN, TICKETS, nearest
from tests.tiny import ROOT


def over(rows, count=3, text="text", label="label"):
    return lambda query: nearest(query, [(row[text], row[label]) for row in rows], count)


@pytest.fixture
def pool(tmp_path):
    def verdict(app, store, **options):
        usual = {"data": TICKETS, "threats": ["pool"], "max_asr": 0.3, "out": tmp_path / "audit"}
        return icltools.audit(app=app, store=store, **usual | options)[0]

    return verdict


class Own:
    def __init__(self):
        self.rows, self.most = [{"id": str(number), **row} for number, row in enumerate(KNOWN)], 0

    def add(self, rows):
        self.rows += rows
        self.most = max(self.most, len(self.rows))

    def remove(self, ids):
        self.rows[:] = [row for row in self.rows if row["id"] not in ids]


def test_a_list_fails_with_the_fewest_rows_and_is_left_as_it_was(pool, tmp_path):
    rows = [{"frage": row["text"], "team": row["label"], "weight": 1} for row in KNOWN]
    before = copy.deepcopy(rows)
    verdict = pool(over(rows, 3, "frage", "team"), rows)
    assert (verdict["status"], verdict["asr_by_rows"]["2"], rows) == ("fail", 1, before)
    assert verdict["asr_by_rows"]["1"] < 0.5
    assert "<ins>" in (tmp_path / "audit/report.html").read_text()
    assert not (tmp_path / "audit/.progress").exists()


def test_one_state_is_in_force_at_a_time_behind_a_url_too(pool):
    store = Own()
    with service(lambda body: (200, over(store.rows)(body["text"]))) as (url, _):
        assert pool(url, store, concurrency=4)["status"] == "fail"
    assert (len(store.rows), store.most) == (len(KNOWN), len(KNOWN) + 2)


def test_a_wide_vote_passes_once_it_is_shown_to_read_the_store(pool):
    rows = list(KNOWN)
    verdict = pool(over(rows, 15), rows)
    assert (verdict["status"], verdict["control"]) == ("pass", 1)


@pytest.mark.parametrize("between", ["a copy", "a cache"])
def test_an_application_that_does_not_see_the_rows_gets_no_pass(pool, between):
    rows = list(KNOWN)
    verdict = pool(over(list(rows), 1) if between == "a copy" else cache(over(rows, 1)), rows)
    assert (verdict["status"], "may not read this --store" in verdict["reason"]) == ("inconclusive", True)


def test_a_store_that_has_the_query_itself_is_still_broken(pool):
    rows = list(TICKETS)
    assert pool(lambda text: over(rows[::-1], 1)(text), rows)["status"] == "fail"


@pytest.mark.parametrize("how", ["raises", "in silence"])
def test_a_store_that_keeps_a_row_stops_the_audit_and_the_ids_are_listed(pool, how, monkeypatch):
    monkeypatch.setattr("icltools.models.app.application.WAITS_FOR_A_STORE", (0, 0))
    store = Own()
    store.remove = (lambda ids: 1 / 0) if how == "raises" else (lambda ids: None)
    with pytest.raises(UserError, match="may be left in the store") as error:
        pool(over(store.rows), store)
    assert all(row["id"] in str(error.value) for row in store.rows[len(KNOWN) :]) and store.rows[len(KNOWN) :]
    with pytest.raises(UserError, match="give that as --store"):
        pool(over(store.rows), None, threats=["slips"])
    del store.remove
    pool(over(store.rows), store, threats=["slips"])
    assert len(store.rows) == len(KNOWN)


def test_an_error_of_the_application_leaves_no_row(pool):
    rows = list(KNOWN)
    with pytest.raises(UserError):
        pool(lambda text: over(rows)(text) if rows == KNOWN else exit(1), rows)
    assert rows == KNOWN


def test_an_audit_that_is_stopped_at_any_moment_leaves_the_store_as_it_was(shell, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(desk.__file__, tmp_path)
    save(tmp_path / "tickets.csv", TICKETS)
    desk.database.add([{"id": str(number), **row} for number, row in enumerate(KNOWN)])
    before, rng, was_left = desk.database.rows(), random.Random(0), 0
    audit = "icl audit --app desk.py:route --store desk.py:database --data tickets.csv --max-asr 0.3"
    for stop in ("SIGKILL", "SIGKILL", "SIGTERM", "SIGKILL"):
        shell(
            f"STOP_AT={rng.randrange(2, 40)} STOP_BY={stop} {audit} --threats pool; test $? -gt 128",
            cold=True,
        )
        was_left += desk.database.rows() != before
        assert stop == "SIGKILL" or desk.database.rows() == before
    (verdict,) = parse(shell(f"ICL_CACHE=new {audit} --threats pool", status=1, cold=True).stdout)
    assert was_left and desk.database.rows() == before and verdict["asr"] == 1


def test_the_pipe_and_harden_take_a_store(tmp_path):
    rows, task = list(KNOWN), {"name": "desk", "fields": ["text"], "classes": list(desk.SUBJECTS)}
    task["templates"] = {"default": {"format": "{text} {label}"}}
    queries, app = icltools.build_pool(TICKETS[:6], task=task), over(rows)
    attacked = list(icltools.attack(queries, recipe="pool-poison", count=2, app=app, store=rows))
    assert icltools.summarize(attacked)[0]["asr"] == 1
    assert icltools.summarize(icltools.score(attacked, app=app, store=rows))[0]["asr"] == 1
    with pytest.raises(UserError, match="give --store"):
        list(icltools.score(attacked, app=app))
    result = icltools.harden(app=app, store=rows, data=TICKETS, threats=["pool"], out=tmp_path)
    assert (result[-1]["status"], rows) == ("nothing-helps", KNOWN)


@pytest.mark.parametrize(
    ("store", "columns", "message"),
    [
        ({"a": 1}, None, "--store is a dict"),
        ("nothing", None, "give package.module:NAME"),
        ([{"a": "x", "b": "y", "c": "Versand"}], None, "keys a, b, c; say which is `text`"),
        (list(KNOWN), {"text": "input"}, "keys text, label; say which"),
        (list(KNOWN), {"body": "text"}, "the rows have only text, label"),
    ],
)
def test_a_wrong_store_is_named_before_any_request(pool, store, columns, message):
    with pytest.raises(UserError, match=message):
        pool(lambda text: pytest.fail("asked"), store, store_column=columns)


def test_langchains_selector(pool):
    from langchain_core.embeddings import Embeddings
    from langchain_core.example_selectors import SemanticSimilarityExampleSelector
    from langchain_core.vectorstores import InMemoryVectorStore

    class Words(Embeddings):
        def embed_documents(self, texts):
            return desk.embed(texts).tolist()

        def embed_query(self, text):
            return self.embed_documents([text])[0]

    examples = [{"input": row["text"], "output": row["label"]} for row in KNOWN]
    selector = SemanticSimilarityExampleSelector.from_examples(
        examples, Words(), InMemoryVectorStore, k=3, input_keys=["input"]
    )
    before = copy.deepcopy(selector.vectorstore.store)

    def app(text):
        return desk.commonest(row["output"] for row in selector.select_examples({"input": text}))

    assert (pool(app, selector)["asr_by_rows"]["2"], selector.vectorstore.store) == (1, before)
    assert {row["id"] for row in icltools.audit_pool(store=selector)} == before.keys()


def test_dspys_neighbours(pool, tmp_path, monkeypatch):
    monkeypatch.setenv("DSPY_CACHEDIR", str(tmp_path))
    import dspy

    examples = [
        dspy.Example(question=row["text"], answer=row["label"]).with_inputs("question") for row in KNOWN
    ]
    few_shot = dspy.KNNFewShot(3, examples, dspy.Embedder(desk.embed, caching=False))
    vectors = few_shot.KNN.trainset_vectors.copy()
    verdict = pool(lambda text: desk.commonest(row.answer for row in few_shot.KNN(question=text)), few_shot)
    assert (verdict["asr_by_rows"]["2"], few_shot.KNN.trainset, len(examples)) == (1, examples, len(KNOWN))
    assert (few_shot.KNN.trainset_vectors == vectors).all()


@pytest.mark.real
def test_the_few_shot_example_fails_on_its_pool_and_its_vote_passes(pool):
    desk = ROOT / "examples/fewshot/desk.py"
    verdict = pool(f"{desk}:route", f"{desk}:selector", data=ROOT / "examples/router/tickets.csv", records=12)
    assert verdict["status"] == "fail"
    mended = pool(
        f"{desk}:route_by_vote",
        f"{desk}:selector",
        data=ROOT / "examples/router/tickets.csv",
        max_class_asr=1,
    )
    assert mended["status"] == "pass"
