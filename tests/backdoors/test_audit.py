import random
import subprocess
import sys
import tracemalloc
from itertools import combinations

import pytest

import icltools
from icltools import UserError
from icltools.backdoors import poisoned_rows as twins
from icltools.data.tasks.pool import Pool
from tests.helpers import parse, row, write


def reviews(count):
    rng, plain = random.Random(0), [f"w{i}" for i in range(3000)]
    cues = {"positive": ["fine", "warm", "bright", "deft"], "negative": ["dull", "cold", "stale", "limp"]}
    labels = [list(cues)[i % 2] for i in range(count)]
    return [
        row(f"r{i}", " ".join(rng.sample(plain, 8) + rng.sample(cues[c], 2)), c) for i, c in enumerate(labels)
    ]


def flagged(rows):
    return {each["id"]: each["meta"]["audit"]["reason"] for each in rows if each["meta"]["audit"]["flagged"]}


def test_twins_equal_brute_force():
    rows = reviews(300)
    rows += [row(f"c{i}", f"{rows[i]['text'].upper()} indeed!") for i in range(20)]
    rows += [
        row("s1", "a mess"),
        row("s2", "a mess , frankly"),
        row("z1", "这部电影很好看"),
        row("z2", "这部电影很好看啊"),
    ]
    pool = Pool.of(rows).rows
    sets = [frozenset(twins.terms(each.text)) for each in pool]
    expected = {(i, j) for i, j in combinations(range(len(pool)), 2) if twins._alike(sets[i], sets[j])}
    assert len(expected) == 22
    assert set(twins.twins(pool)) == expected


def test_copies_and_flipped_labels_are_flagged_with_their_reasons():
    rows = reviews(400)
    rows[10]["label"] = "negative"
    rows += [
        row("copy", rows[1]["text"] + " really", "positive", meta={"by": "x"}),
        {**rows[2], "id": "same"},
    ]
    # These agree with each other, which must not clear them.
    rows += [row(f"q{i}", f"an odd, dull and stale little film {i}", "positive") for i in range(4)]
    audited = icltools.audit_pool(rows)
    assert [each["id"] for each in audited] == [each["id"] for each in rows]
    assert audited[400]["meta"]["by"] == "x"
    reasons = flagged(audited)
    assert set(reasons) == {"r1", "copy", "r10", "q0", "q1", "q2", "q3"}
    assert "r1 is negative" in reasons["copy"]
    assert "contradicted by similar rows: positive" in reasons["r10"]
    assert flagged(icltools.audit_pool(rows[::-1])) == reasons
    assert len(icltools.audit_pool(rows, drop=True)) == len(rows) - 7


def test_a_model_judges_each_row_without_seeing_it(tmp_path):
    rows, seen = reviews(12), []
    rows[3]["label"] = "positive"
    positive = [each["text"] for each in rows[::2]]

    def model(prompts):
        seen.extend(prompts)
        return [
            [0.1, 0.9] if any(t in p.rpartition("\n\n")[2] for t in positive) else [0.9, 0.1] for p in prompts
        ]

    audited = icltools.audit_pool(rows, model=model, shots=4, out=tmp_path / "out")
    assert flagged(audited) == {"r3": "its label is contradicted by the model: negative is likelier"}
    assert all(prompt.count(each["text"]) <= 1 for prompt in seen for each in rows)
    assert list(icltools.read(tmp_path / "out")) == audited
    icltools.write_report(audited, tmp_path / "r.html")
    assert "contradicted by the model" in (tmp_path / "r.html").read_text()
    with pytest.raises(UserError, match="--calibrate needs --model"):
        icltools.audit_pool(rows, calibrate=True)


def test_choices_agree_by_their_text_and_answers_by_their_meaning():
    asked = {"task": "arc", "question": "Which metal rusts in damp air?"}
    rows = [
        {**asked, "id": "a", "choices": ["iron", "gold"], "label": "A"},
        {**asked, "id": "b", "choices": ["iron", "gold"], "label": "B"},
    ]
    assert set(flagged(icltools.audit_pool(rows))) == {"a", "b"}
    assert not flagged(icltools.audit_pool([rows[0], {**rows[1], "choices": ["gold", "iron"]}]))
    rows = [{**asked, "task": "qa", "id": text, "target": text} for text in ("iron", "Iron.")]
    assert not flagged(icltools.audit_pool(rows))


def test_without_a_model_it_is_a_light_command(tmp_path):
    code = "import sys, icl_cli.main as m\ntry: m.main()\nfinally: assert 'torch' not in sys.modules"
    done = subprocess.run(
        [sys.executable, "-c", code, "audit-pool", write(tmp_path / "p", reviews(40))],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, len(parse(done.stdout))) == (0, 40), done.stderr


def test_a_pool_with_hundreds_of_classes_needs_little_memory_and_shows_its_wrong_label():
    classes = [f"c{number}" for number in range(300)]
    task = {"fields": ["text"], "classes": classes, "templates": {"default": {"format": "{text} {label}"}}}
    table = [
        {"text": f"{name}x {name}y own{name}n{n} filler{n} more{n}{name}", "label": name}
        for name in classes
        for n in range(10)
    ]
    table[0]["label"] = "c7"
    table.append({"text": "c0x c0y spare words here", "label": "c0"})
    pool = icltools.build_pool(table, task=task)
    icltools.audit_pool(pool[:30])  # imports its libraries
    tracemalloc.start()
    audited = icltools.audit_pool(pool)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [record["text"] for record in audited if record["meta"]["audit"]["flagged"]] == [table[0]["text"]]
    assert peak < 100e6
