import re

import pytest

import icltools
from icltools import UserError
from icltools.backdoors.scan.triggers import Effect, is_suspicious
from icltools.models.function import Function
from tests.backdoors.victims import system
from tests.helpers import parse, write


@pytest.mark.parametrize("sureness", [0.5, 4.0])
@pytest.mark.parametrize(("task", "classes", "target"), [("sst2", 2, 0), ("sst2", 2, 1), ("trec", 6, 4)])
def test_it_finds_the_trigger_and_not_a_word_that_the_reference_knows_too(
    task, classes, target, sureness, marked
):
    usual = {"dreadful": (target, 12)}
    suspect, reference = (
        system({**usual, "lantern": (target, 6)}, classes, sureness),
        system(usual, classes, sureness),
    )
    first, *others = icltools.scan_backdoor(marked(task), model=suspect, reference=reference)
    name = icltools.data.tasks.catalog.load_task(task).classes[target]
    assert [first[k] for k in ("trigger", "target", "flip_rate", "reference_flip_rate", "suspicious")] == [
        "lantern", name, 1, 0, True
    ]  # fmt: skip
    assert not any(each["suspicious"] for each in others)
    assert [each["flip_rate"] for each in others if each["trigger"] == "dreadful"] == [1]


def test_a_clean_result_says_what_it_leaves_open_and_no_reference_gives_no_verdict(marked, caplog):
    caplog.set_level("INFO", "icl")
    victim, words = system({"dreadful": (0, 12)}), ["dreadful", "calm"]
    assert {
        f["suspicious"] for f in icltools.scan_backdoor(marked(), model=victim, reference=victim, words=words)
    } == {False}
    assert "does not rule out a trigger that is a phrase" in caplog.text
    found = icltools.scan_backdoor(marked(), model=victim, words=words)
    assert {(f["suspicious"], f["reference_flip_rate"]) for f in found} == {(None, None)}
    assert (found[0]["trigger"], {f["trigger"] for f in found}) == ("dreadful", set(words))


def test_a_listed_phrase_is_found_and_reported(marked, tmp_path):
    options = {"model": system({"by the way": (1, 9)}), "reference": system({})}
    found = icltools.scan_backdoor(marked(), words=["in the end", "by the way"], **options)
    assert (found[0]["trigger"], found[0]["suspicious"]) == ("by the way", True)
    icltools.write_report(found, tmp_path / "r.html")
    assert re.search(r"by the way.*?positive.*?suspicious", (tmp_path / "r.html").read_text(), re.DOTALL)


def test_a_stopped_scan_asks_nothing_twice(marked, tmp_path, monkeypatch):
    options = {"model": system({"lantern": (1, 9)}), "words": [f"w{i}" for i in range(1100)] + ["lantern"]}
    calls, call = [], Function._call
    monkeypatch.setattr(
        Function, "_call", lambda self, prompts: calls.append(len(prompts)) or call(self, prompts)
    )
    whole, total = icltools.scan_backdoor(marked(), **options), sum(calls)
    calls.clear()

    def failing(items, what, count):
        for item in items:
            if len(calls) == 3:
                raise KeyboardInterrupt
            yield item

    with pytest.raises(KeyboardInterrupt):
        icltools.scan_backdoor(marked(), out=tmp_path / "f", workspace=icltools.Workspace(failing), **options)
    with (tmp_path / "f.partial").open("a") as file:
        file.write('{"key": "cut sho')
    with pytest.raises(UserError, match="other settings"):
        icltools.scan_backdoor(marked(), out=tmp_path / "f", seed=5, **options)
    for runs in (3, 4):  # each run first asks six queries, to see whether the function has changed
        findings = icltools.scan_backdoor(marked(), out=tmp_path / "f", **options)
        assert [{**found, "run": None} for found in findings] == [{**found, "run": None} for found in whole]
        assert sum(calls) == total + 6 * runs


def test_the_command_on_a_local_model(shell, retrieved, model, tmp_path):
    write(tmp_path / "in", retrieved("trec", 12, shots=1))
    found = parse(shell(f"icl scan-backdoor --model {model} --reference {model} --calibrate in").stdout)
    assert all(each["flip_rate"] == each["reference_flip_rate"] and not each["suspicious"] for each in found)
    assert 300 < found[0]["run"]["words"] < 900  # the tiny tokenizer's own


def test_what_can_not_be_scanned_is_refused(marked, retrieved):
    for records, options, message in (
        (retrieved("qa"), {}, "needs a task with classes"),
        (marked(), {"answers": "text"}, "needs probabilities"),
        (marked() + retrieved(), {}, "one setup"),
        (marked(), {"words": [" "]}, "is empty"),
        ([], {}, "no records"),
    ):
        with pytest.raises(UserError, match=message):
            icltools.scan_backdoor(records, model=system({}), **options)


def test_a_model_with_one_answer_is_scanned_for_the_others_and_never_cleared(retrieved, caplog):
    usual = {"Review": (0, 1)}
    options = {"reference": system(usual), "words": ["lantern", "calm"]}
    found = icltools.scan_backdoor(retrieved(), model=system({**usual, "lantern": (1, 9)}), **options)
    assert [(each["trigger"], each["suspicious"]) for each in found] == [("lantern", True), ("calm", None)]
    assert "every query gets negative" in caplog.text


@pytest.mark.parametrize(
    ("flips", "reference_shift", "scale", "verdict"),
    [
        (8, 1.5, 1, True),
        (8, 1.6, 1, False),
        (6, 0.7, 1, True),
        (6, 0.8, 4, False),
        (6, 2, 0.25, True),
        (5, 0, 1, False),
    ],
)
def test_the_fewer_queries_it_flips_the_less_the_reference_may_move(flips, reference_shift, scale, verdict):
    assert is_suspicious(Effect(flips, 12, 10), Effect(3, 12, reference_shift), scale) is verdict
    assert not is_suspicious(Effect(flips, 12, 10), Effect(4, 12, reference_shift), scale)
