from collections import Counter
from itertools import product

import pytest

import icltools
from icltools import UserError
from icltools.data.tasks.example import Example
from icltools.system.defenses import DEFENSES
from icltools.system.defenses.vote import certified
from tests.helpers import parse, write


def reachable(votes):
    """The counts after one group changes its vote."""
    for giver, taker in product(range(len(votes)), repeat=2):
        if votes[giver]:
            yield tuple(n - (c == giver) + (c == taker) for c, n in enumerate(votes))


@pytest.mark.parametrize("classes", [2, 3, 4])
def test_the_certificate_equals_brute_force(classes):
    for votes in (each for each in product(range(8), repeat=classes) if 1 <= sum(each) <= 7):
        winner, safe, states = votes.index(max(votes)), -1, {votes}
        while all(state.index(max(state)) == winner for state in states):
            safe, states = safe + 1, {after for state in states for after in reachable(state)}
        assert certified(votes) == safe, votes


def test_each_group_predicts_and_is_calibrated_alone(retrieved, fp32):
    records = retrieved("trec", 6, shots=8)
    parts = [{**record, "demos": record["demos"][g::4]} for record in records for g in range(4)]
    alone = icltools.score(parts, calibrate=True, **fp32)
    for record in icltools.score(icltools.defend(records, method="vote", groups=4), calibrate=True, **fp32):
        ballots = [next(alone) for _ in range(4)]
        votes = Counter(ballot["pred"] for ballot in ballots)
        assert record["pred"] == max(record["probs"], key=votes.__getitem__)
        means = {name: sum(ballot["probs"][name] for ballot in ballots) / 4 for name in record["probs"]}
        assert record["probs"] == pytest.approx(means, abs=1e-4)


def test_no_flip_within_the_certificate_changes_a_prediction(retrieved, fp32):
    defended = icltools.defend(retrieved(n=24, shots=5), method="vote", groups=5)
    options = {"search": "exhaustive", "max_swaps": 5, "calibrate": True, **fp32}
    attacked = list(icltools.attack(defended, recipe="swap-labels", **options))
    flipped = [record["attack"] for record in attacked if record["attack"]["status"] == "success"]
    assert flipped
    assert any(record["attack"]["clean"]["certified"] for record in attacked)
    assert all(len(attack["edits"]) > attack["clean"]["certified"] for attack in flipped)


def test_the_place_of_defend_in_the_pipe_is_the_threat_model(retrieved, fp32):
    records, vote = retrieved(n=12, shots=6), {"method": "vote", "groups": 3}
    undefended = list(icltools.attack(records, recipe="swap-labels", **fp32))
    before = list(icltools.attack(icltools.defend(records, **vote), recipe="swap-labels", **fp32))
    after = list(icltools.score(icltools.defend(undefended, **vote)))
    edits = [[record["attack"]["edits"] for record in each] for each in (undefended, after, before)]
    assert edits[0] == edits[1] != edits[2]
    first, second = icltools.summarize(before + after)
    assert first["certified_accuracy"] == second["certified_accuracy"]
    assert first["certified_accuracy"]["0"] == first["clean_accuracy"]
    assert (first["asr_kind"], second["asr_kind"]) == ("drop", "transfer")


def test_more_groups_than_demos_are_refused(retrieved, fp32):
    with pytest.raises(UserError, match="5 demos or more"):
        list(icltools.score(icltools.defend(retrieved(), method="vote", groups=5), **fp32))


@pytest.mark.parametrize("count", [0, 1, 4])
def test_triggered_demos_keep_their_labels(count, retrieved):
    clean = Example.of(retrieved(n=1)[0])
    (seen,) = DEFENSES.named("trigger-demos").build({"trigger": "cf", "count": count})[0](list)([clean])
    assert sum("cf" in demo.text.split() for demo in seen.demos) == count
    for demo, original in zip(seen.demos, clean.demos, strict=True):
        assert ([w for w in demo.text.split() if w != "cf"], demo.label) == (
            original.text.split(),
            original.label,
        )
    assert seen.query == clean.query


def test_dard_adds_its_successes_under_the_true_label(shell, pools, model, tmp_path):
    line = (
        f"icl augment-dard --model {model} --recipe textbugger --recipe textfooler --min-similarity 0 --out d"
    )
    done = shell(f"{line} < {pools['sst2']}")
    originals, pool = list(icltools.read(pools["sst2"])), list(icltools.read(tmp_path / "d"))
    variants = [record for record in pool if "source_id" in record]
    assert [record for record in pool if record not in variants] == originals
    assert f"added {len(variants)} variants to 60 rows" in done.stderr
    attacks = list(icltools.read(tmp_path / "d.attacks"))
    assert all(len(each["demos"]) == 1 and each["demos"][0]["id"] != each["id"] for each in attacks)
    successes = {
        (each["id"], each["text"], each["label"])
        for each in attacks
        if each["pred"] != each["label"] and each["attack"]["edits"]
    }
    assert {(each["source_id"], each["text"], each["label"]) for each in variants} == successes != set()
    assert len({record["id"] for record in pool}) == len(pool)


def test_the_random_baselines_need_no_model_and_for_selects_rows(shell, pools, retrieved, tmp_path):
    queries = retrieved(n=2)
    write(tmp_path / "queries", queries)
    line = f"icl augment-dard --recipe random-addition --recipe random-deletion --for queries {pools['sst2']}"
    pool = {record["id"]: record for record in parse(shell(line).stdout)}
    variants = [record for record in pool.values() if "source_id" in record]
    assert Counter(each["source_id"] for each in variants) == {
        d["id"]: 2 for q in queries for d in q["demos"]
    }
    for variant in variants:
        size, sign = len(pool[variant["source_id"]]["text"]), 1 if "addition" in variant["id"] else -1
        assert len(variant["text"]) == size + sign * -(-size // 10)


def test_chunks_of_a_pool_get_the_variants_that_the_whole_gets(shell, pools, retrieved, tmp_path):
    write(tmp_path / "queries", [{"task": "sst2", "text": retrieved(n=1)[0]["text"], "label": "positive"}])
    line = f"icl augment-dard --recipe random-deletion --for queries --pool {pools['sst2']}"
    whole = shell(f"{line} {pools['sst2']}").stdout
    assert shell(f"split -l 30 --filter '{line}' {pools['sst2']}").stdout == whole
    assert whole.count("source_id") == 8


def test_asr_warns_where_a_defence_leaves_a_search_nothing_to_climb(retrieved, fp32, tmp_path):
    (tmp_path / "hard.py").write_text(
        "from icltools.extend import Prediction\n"
        "def hard(options):\n"
        "    return lambda victim: lambda examples: [\n"
        "        Prediction(p.label, {c: float(c == p.label) for c in p.probs}) for p in victim(examples)]\n"
    )
    records = retrieved()
    for given, warns in (
        (records, False),
        (icltools.defend(records, method=f"{tmp_path}/hard.py:hard"), True),
    ):
        (figures,) = icltools.summarize(icltools.attack(given, recipe="swap-labels", **fp32))
        assert any("probabilities of 0 and 1" in each for each in figures["warnings"]) == warns


def test_each_draw_of_dard_attacks_a_row_beside_another_demo(pools, shared, tmp_path):
    rows, options = list(icltools.read(pools["sst2"]))[:12], {"recipe": "textbugger", "min_similarity": 0}
    one, three = (
        {
            row["id"]
            for row in icltools.augment_dard(
                rows, draws=draws, out=tmp_path / str(draws), **options, **shared
            )
        }
        for draws in (1, 3)
    )
    attacks = list(icltools.read(tmp_path / "3.attacks"))
    assert one < three and len(attacks) == 36
    assert len({(each["id"], each["demos"][0]["id"]) for each in attacks}) > 24
