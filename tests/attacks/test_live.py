"""By default an edited query gets the demos that a deployed system would retrieve for it."""

import pytest

import icltools
from icltools import UserError
from tests.guard.victims import follower, reviews
from tests.helpers import write

POOL = icltools.build_pool(reviews(), task="sst2")
QUERIES = icltools.build_pool([{"text": "a warm film", "label": "positive"}], task="sst2")
TYPOS = {"recipe": "typos", "similarity": False, "model": follower}


def copies_the_last_demo(prompts):
    return [[0.1, 0.9] if prompt.split("\n\n")[-2].endswith("positive") else [0.9, 0.1] for prompt in prompts]


def test_a_typo_that_changes_the_demos_breaks_the_system_by_default(tmp_path):
    options = {"task": "sst2", "data": reviews(), "threats": ["query"], "records": 20, "shots": 1}
    live, frozen = (
        icltools.audit(model=copies_the_last_demo, retrieval=retrieval, out=tmp_path, **options)[0]["asr"]
        for retrieval in (None, "frozen")
    )
    assert frozen == 0 < live


def test_a_pool_in_memory_is_found_again():
    (attacked,) = icltools.attack(list(icltools.retrieve(QUERIES, pool=POOL, shots=2)), **TYPOS)
    assert attacked["setup"]["stages"][-1]["retrieval"] == "live"
    assert attacked["demos"] != attacked["attack"]["clean"]["demos"]


def test_a_pool_that_is_gone_gets_both_remedies_and_only_where_it_is_needed(tmp_path):
    path = write(tmp_path / "pool.jsonl", POOL[1:])
    ranked, fixed = (list(icltools.retrieve(QUERIES, pool=path, method=name)) for name in ("bm25", "random"))
    path.unlink()
    with pytest.raises(UserError, match=r"give --pool.*--retrieval frozen"):
        list(icltools.attack(ranked, **TYPOS))
    attacked = [
        *icltools.attack(ranked, retrieval="frozen", **TYPOS),
        *icltools.attack(ranked, recipe="swap-labels", model=follower),
        *icltools.attack(fixed, **TYPOS),
    ]
    assert [record["setup"]["stages"][-1]["retrieval"] for record in attacked] == ["frozen", "live", "live"]


@pytest.mark.parametrize("edit", [lambda demos: demos[:1], lambda demos: demos[::-1]])
def test_demos_that_were_edited_are_not_retrieved_over_and_change_the_signature(edit):
    records = list(icltools.retrieve(QUERIES, pool=POOL, shots=4))
    edited = [{**record, "demos": edit(record["demos"])} for record in records]
    with pytest.raises(UserError, match=r"not those that .* --retrieval frozen"):
        list(icltools.attack(edited, **TYPOS))
    plain, changed = (
        icltools.summarize(icltools.score(form, model=follower))[0] for form in (records, edited)
    )
    assert "shots:4" in plain["signature"] and "edited" not in plain["signature"]
    assert "demos:edited" in changed["signature"] and "shots:4" not in changed["signature"]
    assert plain["signature"][-8:] != changed["signature"][-8:]
