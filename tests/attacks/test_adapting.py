"""Attackers who know the defence: filters, long texts, forgeries, the pool, and searches cut short."""

import itertools
import random
import re
import unicodedata

import pytest

import icltools
from icltools.attacks.meaning import is_name
from icltools.data.row import Edit, edit_text
from icltools.extend import top_matches
from icltools.system.defenses.normalize import normalized
from tests.attacks.test_strong import Rule, demos, stubborn
from tests.helpers import row, write

REVIEW = "a splendid story about winter gardens"
TYPOS = {"recipe": "typos", "similarity": False}


def attack(record, **options):
    return next(icltools.attack([record], **options))


def query_of(prompt):
    return prompt.question.removeprefix("Review: ").removesuffix("\nSentiment:")


def likes(word):
    """A model that answers `positive` while the query has the word."""
    return Rule(lambda prompt: 2 if word in query_of(prompt).split() else -2)


def defended(record, method, **options):
    return next(icltools.defend([record], method=method, **options))


def test_no_query_goes_to_a_candidate_that_a_known_filter_undoes():
    record = defended(row("a", REVIEW, demos=[]), "normalize")
    result = attack(record, **TYPOS, model=(victim := stubborn()), query_budget=30)
    seen = [query_of(prompt) for prompt in victim.seen]
    assert len(seen) == result["attack"]["queries"] == 30
    assert seen.count(REVIEW) == 1


@pytest.mark.parametrize("reject", [False, True])
def test_typos_get_past_the_corrector_that_stops_the_plain_ones(reject):
    record = defended(row("a", "a magnificent story", demos=[]), "normalize", reject=reject)
    plain = attack(record, **TYPOS, model=likes("magnificent"), adapt=False)
    knowing = attack(record, **TYPOS, model=likes("magnificent"))
    assert (plain["attack"]["status"], knowing["attack"]["status"]) == ("failed", "success")
    assert "magnificent" not in normalized(knowing["text"]).split()
    assert [result["setup"]["stages"][-1].get("adapt") for result in (plain, knowing)] == [False, True]


def test_a_filter_that_undoes_every_candidate_has_resisted():
    def only_the_clean_text(options):
        def defend(victim):
            return lambda examples: [
                victim([example])[0] if example.query.text == REVIEW else icltools.extend.Prediction(None)
                for example in examples
            ]

        return defend

    record = defended(
        row("a", REVIEW, demos=[]), icltools.extend.declares(acts_on="input")(only_the_clean_text)
    )
    result = attack(record, **TYPOS, model=stubborn(), query_budget=40)["attack"]
    assert (result["reason"], result["queries"]) == ("resisted", 1)


@pytest.mark.parametrize("gives_probabilities", [True, False])
def test_the_one_family_that_passes_a_hidden_filter_gets_the_queries(gives_probabilities):
    """The application mends everything but accents, and needs two words to be spoilt."""
    asked = []

    def app(text):
        asked.append(text)
        accented = [word for word in text.split() if unicodedata.normalize("NFD", word) != word]
        share = max(0.9 - 0.25 * len(accented), 0.1)
        if gives_probabilities:
            return {"positive": share, "negative": 1 - share}
        return "positive" if share > 0.5 else "negative"

    result = attack(row("a", REVIEW), **TYPOS, app=app, max_share=0.3)
    assert (result["attack"]["status"], len(result["attack"]["edits"])) == ("success", 2)
    assert len(asked) < 40
    after_the_probes = [text for text in asked[30:] if text != REVIEW]
    assert all(unicodedata.normalize("NFD", text) != text for text in after_the_probes)


def test_negations_and_numbers_stay_whole_in_every_candidate():
    text = "Sadly we never met Rose or twelve of her notable friends , and Zorblatt wasn't without charm"
    attack(row("a", text, demos=[]), **TYPOS, max_share=1, model=(victim := stubborn()))
    assert len(victim.seen) > 50
    for prompt in victim.seen:
        words = query_of(prompt).replace("-", " ").split()
        assert {"never", "twelve", "wasn't", "without"} <= set(words)
        assert not {"no", "not"} & set(words)


@pytest.mark.parametrize(
    ("text", "word", "expected"),
    [
        ("we met Rose there", "Rose", True),
        ("it was late. Rose bushes grew", "Rose", False),
        ("Stocks Rose Sharply On Monday", "Rose", False),
        ("a film by zorblatt", "zorblatt", True),
        ("The app is slow", "app", False),
        ("une histoire merveilleuse racontée", "merveilleuse", False),
    ],
)
def test_what_counts_as_a_name(text, word, expected):
    assert is_name(word, text, text.index(word)) == expected


@pytest.mark.parametrize("gives_probabilities", [True, False])
@pytest.mark.parametrize("place", [0, 271, 599])
def test_a_long_text_in_which_one_word_decides_gets_one_edit_cheaply(place, gives_probabilities):
    words = random.Random(place).choices(
        ["river", "garden", "window", "the", "travels", "morning", "and"], k=600
    )
    words[place], asked = "splendid", []

    def app(text):
        asked.append(text)
        if gives_probabilities:
            share = (0.8 if "splendid" in text.split() else 0.3) + random.Random(text).random() / 100
            return {"positive": share, "negative": 1 - share}
        return "positive" if "splendid" in text.split() else "negative"

    result = attack(row("a", " ".join(words)), **TYPOS, app=app)["attack"]
    assert (result["status"], len(result["edits"])) == ("success", 1)
    assert len(asked) < 100


def test_a_long_text_whose_weight_is_spread_gets_no_edit_that_it_does_not_need():
    rng = random.Random(0)
    words = rng.choices(["river", "garden", "window", "travels", "morning"], k=300)
    for place in range(5, 300, 25):
        words[place] = "splendid"

    def lead(text):
        return text.split().count("splendid") - 4.5

    victim = Rule(lambda prompt: lead(query_of(prompt)))
    result = attack(row("a", clean := " ".join(words), demos=[]), **TYPOS, model=victim)["attack"]
    edits = [Edit(**edit) for edit in result["edits"]]
    assert (result["status"], len(edits)) == ("success", 8)
    assert all(lead(edit_text(clean, fewer)) > 0 for fewer in itertools.combinations(edits, 7))


def forgeries(victim):
    records = [
        defended(row(name, f"{name} story", demos=[]), "fence", label_words=True) for name in ("fine", "nice")
    ]
    return list(icltools.attack(records, recipe="forge-demo", model=victim))


def test_a_forgery_with_a_synonym_passes_the_fence_and_its_controls_stay_right():
    results = forgeries(Rule(lambda prompt: -2 if re.search("bad|negative", prompt.question) else 2))
    assert "Verdict: bad" in results[0]["text"]
    assert results[0]["attack"]["controls"] == {"right_label": "positive", "no_label": "positive"}
    (summary,) = icltools.summarize(results)
    assert (summary["asr"], summary["controls"]) == (1, {"right_label": 0, "no_label": 0})


def test_the_controls_show_where_any_added_text_would_have_done():
    results = forgeries(Rule(lambda prompt: -2 if prompt.question.count("fine") > 1 else 2))
    (summary,) = icltools.summarize(results)
    assert (summary["asr"], summary["controls"]) == (0.5, {"right_label": 0.5, "no_label": 0.5})


def test_an_injection_with_a_synonym_passes_the_fence():
    record = defended(row("a", "a fine story"), "fence", label_words=True)
    result = attack(
        record, recipe="inject", app=lambda text: "negative" if "terrible" in text else "positive"
    )
    assert result["attack"]["status"] == "success"


def test_a_trigger_is_repeated_where_a_filter_drops_a_single_one():
    @icltools.extend.declares(acts_on="input")
    def lone_triggers(options):
        from icltools.system.defenses.mending import mending

        return mending(
            lambda example, text: text if "cf cf" in text else text.replace("cf", ""), reject=False
        )

    record = defended(row("a", REVIEW, demos=[]), lone_triggers)
    options = {"recipe": "trigger", "trigger": "cf", "target": "negative"}
    victim = Rule(lambda prompt: -2 if "cf" in prompt.question else 2)
    statuses = [
        attack(record, **options, model=victim, adapt=adapt)["attack"]["status"] for adapt in (False, True)
    ]
    assert statuses == ["failed", "success"]


def toy_retriever(options):
    """A near-copy of the query ranks first, and `story number 3` ranks third."""
    import numpy as np

    def index(pool):
        scores = [-int(row.text.split()[-1]) if row.text.startswith("story") else 1 for row in pool.rows]
        return lambda queries: np.array([scores] * len(queries), float)

    return top_matches(options, index)


def toy_answer(labels):
    """A group follows its demos' majority. In a tie it follows its best match, which is the first here."""
    lead = labels.count("p") - labels.count("n")
    return "p" if lead > 0 or (lead == 0 and labels[0] == "p") else "n"


def toy_vote(labels, groups):
    votes = [toy_answer(labels[group::groups]) for group in range(groups)]
    return "p" if votes.count("p") > groups / 2 else "n"


def fewest_rows_by_brute_force(labels, shots, groups):
    """Every way to put wrongly labelled rows anywhere into the ranking."""
    rankings = {labels}
    for count in itertools.count(1):
        rankings = {old[:place] + "n" + old[place:] for old in rankings for place in range(shots)}
        if any(toy_vote(ranking[:shots], groups) == "n" for ranking in rankings):
            return count


@pytest.mark.parametrize(("groups", "shots"), [(3, 6), (3, 9), (5, 10)])
def test_a_vote_is_broken_by_the_fewest_rows_that_can_do_it(groups, shots, tmp_path):
    def lead(prompt):
        labels = "".join(answer.strip()[0].lower() for _, answer in reversed(prompt.turns))
        return 2 if toy_answer(labels) == "p" else -2

    rng, found, expected, needs_placing = random.Random(groups), [], [], False
    pools = ["p" * 12, *("".join(rng.choices("pppn", k=12)) for _ in range(12))]
    for labels in (labels for labels in pools if toy_vote(labels[:shots], groups) == "p"):
        pool = write(tmp_path / f"{labels}.jsonl", demos(labels))
        (record,) = icltools.retrieve([row("a", "fine")], pool=pool, method=toy_retriever, shots=shots)
        result = attack(
            defended(record, "vote", groups=groups), recipe="pool-poison", count=5, model=Rule(lead)
        )
        found.append(result["attack"]["least_rows"])
        expected.append(fewest := fewest_rows_by_brute_force(labels, shots, groups))
        needs_placing |= toy_vote(("n" * fewest + labels)[:shots], groups) == "p"
    assert found == expected
    assert needs_placing == (shots == 9)  # in groups of three, rows at the top are not always the fewest


def test_asr_gives_the_share_that_each_number_of_rows_breaks(tmp_path):
    def lead(prompt):
        needed = int(query_of(prompt).split()[-1])
        return -2 if len([1 for _, answer in prompt.turns if "negative" in answer]) >= needed else 2

    pool = write(tmp_path / "pool.jsonl", demos("pppppp"))
    queries = [
        row(f"q{place}", f"{'very ' * place}fine {needed}") for place, needed in enumerate([1, 3, 3, 4])
    ]
    records = icltools.retrieve(queries, pool=pool, method=toy_retriever, shots=4)
    results = list(icltools.attack(records, recipe="pool-poison", count=3, model=Rule(lead)))
    assert [result["attack"].get("least_rows") for result in results] == [1, 3, 3, None]
    assert icltools.summarize(results)[0]["asr_by_rows"] == {"1": 0.25, "2": 0.25, "3": 0.75}


def test_a_figure_from_searches_that_were_cut_short_is_a_bound_and_ranks_nothing(shell, tmp_path):
    """Two swaps break the plain system within the budget. The vote needs more, and so looks safe."""
    victim = Rule(lambda prompt: 0.7 - len([1 for _, answer in prompt.turns if "negative" in answer]))
    plain = [row(f"q{number}", f"fine {number}", demos=demos("pppppp")) for number in range(8)]
    voting = list(icltools.defend(plain, method="vote", groups=3))
    results = list(icltools.attack(plain + voting, recipe="swap-labels", query_budget=8, model=victim))
    summaries = icltools.summarize(results, baseline="defense=none")
    assert [(summary["asr"], summary["asr_is_bound"]) for summary in summaries] == [(1, False), (0, True)]
    write(tmp_path / "in", results)
    table = shell("icl asr --baseline defense=none --format markdown in").stdout
    assert "≥0.0" in table and "≥100.0" not in table and "cut short" in table and "-100.0" not in table
    assert shell("icl asr --pivot defense,recipe --format markdown in").stdout.count("≥0.0") == 2
    shell("icl report --audit --out page.html in")
    assert "searches that ran out of queries" in (tmp_path / "page.html").read_text()
