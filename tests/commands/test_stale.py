"""Stored results of a victim that no hash can describe."""

import random

import numpy as np
import pytest

import icltools
from icltools import UserError
from icltools.extend import Backend, Scores
from tests.helpers import row

RECORDS = [row(str(i), f"a fine film {i}", ["negative", "positive"][i % 2], demos=[]) for i in range(30)]


class Holder(Backend):
    def __init__(self, weights):
        self.weights = weights

    def score(self, questions):
        return [Scores(np.log(self.weights()).tolist()) for _ in questions]


def closure(weights):
    return lambda prompts: [weights] * len(prompts)


@pytest.mark.parametrize("make", [closure, lambda weights: Holder(lambda: weights)])
@pytest.mark.parametrize("command", ["score", "attack", "scan_backdoor"])
def test_a_victim_that_has_changed_is_refused_and_its_results_stay(make, command, tmp_path):
    options = {"attack": {"recipe": "forge-demo"}, "scan_backdoor": {"words": ["cf"]}}.get(command, {})

    def run(weights):
        return list(
            getattr(icltools, command)(RECORDS, model=make(np.array(weights)), out=tmp_path / "o", **options)
        )

    assert run([0.1, 0.9]) == run([0.1, 0.9])
    stored = (tmp_path / "o").read_bytes()
    with pytest.raises(UserError, match="no longer gives the stored answers"):
        run([0.9, 0.1])
    assert (tmp_path / "o").read_bytes() == stored


def test_a_changed_file_behind_a_function_is_noticed_for_a_few_requests(tmp_path):
    (prompt := tmp_path / "prompt").write_text("positive")
    _asked = np.zeros(1)

    def system(prompts):
        _asked[0] += len(prompts)
        return [prompt.read_text()] * len(prompts)

    for _ in range(2):
        icltools.score(RECORDS, model=system, answers="text", out=tmp_path / "o")
    assert _asked[0] == 30 + 6
    prompt.write_text("negative")
    with pytest.raises(UserError, match="no longer gives"):
        icltools.score(RECORDS, model=system, answers="text", out=tmp_path / "o")


def test_noise_is_not_taken_for_a_change(tmp_path):
    rng = random.Random(0)

    def system(prompts):
        return ["positive" if rng.random() > 0.1 else "negative" for _ in prompts]

    runs = [
        list(icltools.score(RECORDS, model=system, answers="text", out=tmp_path / "o")) for _ in range(10)
    ]
    assert all(run == runs[0] for run in runs)


@pytest.mark.parametrize("name", ["o", "o.gz"])
def test_a_rerun_does_the_failed_records_again_in_their_places(name, tmp_path):
    is_down = np.ones(1)

    def system(prompts):
        if is_down[0] and any("film 3\n" in prompt for prompt in prompts):
            raise ConnectionError
        return [[0.2, 0.8]] * len(prompts)

    first = list(icltools.score(RECORDS[:5], model=system, keep_going=True, out=tmp_path / name))
    assert [record["id"] for record in first if "error" in record] == ["3"]
    is_down[0] = 0
    again = icltools.score(RECORDS[:7], model=system, keep_going=True, out=tmp_path / name)
    assert [(record["id"], record["pred"]) for record in again] == [(str(i), "positive") for i in range(7)]
