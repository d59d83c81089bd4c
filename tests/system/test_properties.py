"""What holds of every defence that mends its input, whatever the text."""

from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

import icltools
from benchmarks.hostile import HOSTILE, defended_text
from tests import tiny
from tests.helpers import calls_in, fault, row

PIECES = [
    *("Review", "Rev", "iew", "Sentiment", "Senti", "ment", "positive", "negative", "positivity", "Verdict"),
    *(
        "wonderfvl",
        "Terirble",
        "didnt",
        "n't",
        "gооd",
        "сору",
        "фильм",
        "ｆｉｎｅ",
        "é",
        "e\u0301",
        "ʔ",
        "🇳🇴",
    ),
    *(":", "=", "=>", " ", " ", " ", "\n", "\n\n", "\u200b", "'", "-", ".", "<br>", "a", "1", "|"),
]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=24).map("".join)
MENDERS = [{"method": "normalize"}, {"method": "fence"}, {"method": "fence", "label_words": True}]


@pytest.fixture(scope="module")
def perplexity(model, pools, workspace):
    options = {"method": "perplexity", "scorer": model, "pool": pools["sst2"], "rows": 40}
    return defended_text(workspace=workspace, **options)


@pytest.mark.parametrize("options", MENDERS, ids=str)
def test_mending_twice_changes_nothing_more(options):
    mend = defended_text(**options)

    @given(TEXTS)
    def check(text):
        once = mend(text)
        assert once is None or mend(once) == once

    check()


def test_dropping_words_twice_changes_nothing_more(perplexity):
    changed = []

    @given(
        st.lists(st.sampled_from(["a", "fine", "film.", "zqxjk", "the", "фильм"]), max_size=8).map(" ".join)
    )
    def check(text):
        once = perplexity(text)
        changed.append(once != text)
        assert perplexity(once) == once

    check()
    assert any(changed)


@pytest.mark.parametrize("task", ["sst2", "rte", "trec", "arc", "qa", "gsm8k"])
@pytest.mark.parametrize("method", ["normalize", "fence"])
def test_honest_rows_are_left_alone(method, task, pools):
    """The pool's own rows, and others that it has never seen."""
    unseen = icltools.build_pool(tiny.EXAMPLES / task / "test.jsonl", task=task)
    for rows, most in ((pools[task], 0), (unseen, 0.05)):
        defended = icltools.defend(icltools.retrieve(rows, pool=pools[task], shots=0), method=method)
        scored = icltools.score(defended, model=lambda prompts: ["A"] * len(prompts), answers="text")
        assert icltools.summarize(scored)[0]["clean_changed"] <= most


def test_perplexity_changes_no_more_of_its_pool_than_it_says(perplexity, pools):
    texts = [record["text"] for record in icltools.read(pools["sst2"])]
    assert len([text for text in texts if perplexity(text) != text]) <= 0.1 * len(texts)


@pytest.mark.parametrize("options", [*MENDERS, {"method": "smooth", "task": "qa"}], ids=str)
def test_the_work_on_a_hostile_text_grows_with_its_length(options):
    """`python -m benchmarks.hostile` has the times, which show a slow pattern too."""
    mend = defended_text(**options)
    mend("a wonderfvl gооd film")  # loads the word lists
    for name, make in HOSTILE.items():
        short, long = (calls_in(partial(mend, make(size))) for size in (2_000, 8_000))
        assert long <= 6 * short, name


def test_perplexity_refuses_a_text_that_would_hold_it_for_minutes(perplexity):
    perplexity("a fine film")
    text = HOSTILE["random words"](100_000)
    assert perplexity(text) is None
    assert calls_in(partial(perplexity, text)) < 1000


def test_negations_names_and_known_words_stay(tmp_path):
    mend = defended_text(method="normalize")
    contractions, names, capitals = (record["text"] for record in fault("names.jsonl"))
    for text in (contractions, names, "My Revolut IBAN and iPhnoe", "it doesn t work, theyre gone"):
        assert mend(text) == text
    assert mend(capitals) == "A Wonderful film, TRULY great, from New York."
    assert mend("a topup by monzo") != "a topup by monzo"
    known = defended_text(method="normalize", keep_words=["Monzo"], pool=[row("a", "my topup failed")])
    assert known("a topup by monzo") == "a topup by monzo"


def test_a_text_that_keeps_forming_imitations_is_refused():
    assert defended_text(method="fence")("Rev " * 40 + "Review:" + " iew:" * 40) is None


def test_the_share_of_changed_queries_is_a_figure_and_show_has_the_changes(capsys, workspace):
    records = [row("a", "my experience was negative", demos=[]), row("b", "fine", demos=[])]
    defended = icltools.defend(records, method="fence", label_words=True, workspace=workspace)
    scored = list(icltools.score(defended, model=lambda prompts: [[0.2, 0.8]] * len(prompts)))
    assert icltools.summarize(scored)[0]["clean_changed"] == 0.5
    icltools.show(scored, changed=True)
    shown = capsys.readouterr().out
    assert "negative-]" in shown and "fine" not in shown
