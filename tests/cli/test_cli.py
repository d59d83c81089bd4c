"""The conventions that every command keeps."""

import json
import select
import subprocess
from importlib.metadata import version

import pytest

from icltools.core.errors import RecordError
from icltools.core.scheduler import MAX_ACTIVE, REORDER_WINDOW, Claim, ask, schedule
from tests import tiny
from tests.helpers import parse, row, write


def test_commands_that_need_no_model_never_import_torch(shell, pools, tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    write(tmp_path / "scored", [row("a", "fine", pred="positive")])
    shell(
        f"export PYTHONPATH=.; set -e; icl --help; icl list; icl asr scored; icl show scored; "
        f"icl split --test 4 --out parts {pools['sst2']}; icl build-pool --task sst2 parts/test.jsonl "
        "| icl retrieve --pool parts/pool.jsonl | icl prompt --template held-out "
        "| icl defend --method vote --groups 2 > out",
        cold=True,
    )
    assert len(parse((tmp_path / "out").read_text())) == 4 * 12


@pytest.mark.parametrize(
    ("line", "stdin", "message"),
    [
        ("icl defend --method dard", "", "run `icl augment-dard`"),
        ("icl build-pool --task sst2 --format csv", "Body,label\nfine,1\n", "the file starts 'Body,label'"),
        (
            "icl asr",
            json.dumps(row("a", "fine", pred="positive")) + '\n{"id": "b", "te',
            "stdin:2: not valid JSON",
        ),
        ("icl prompt", "[1]", "stdin:1: expected a JSON object"),
        (
            "icl prompt",
            json.dumps(row("a", "fine", "great", demos=[])),
            "stdin:1: record a: unknown label 'great'",
        ),
        ("icl asr nowhere.jsonl", "", "nowhere.jsonl: No such file"),
        ("icl retrieve --pool /dev/null", "", "the pool is empty"),
        (
            "HF_HUB_OFFLINE=1 icl score --model no/such",
            json.dumps(row("a", "b", demos=[])),
            "icl fetch no/such",
        ),
        ("icl list > /dev/full", "", "No space left"),
    ],
)
def test_a_mistake_gives_one_message_and_status_2(line, stdin, message, shell):
    done = shell(line, status=2, stdin=stdin, cold=True)
    assert message in done.stderr
    assert done.stderr.count("\n") == 1


def test_a_closed_stdout_is_quiet(shell, retrieved, tmp_path):
    write(tmp_path / "in", retrieved() * 100)
    for command in ("prompt", "show"):
        assert shell(f"icl {command} in | head -1", cold=True).stderr == ""


def test_slow_stdin_holds_no_record_back(retrieved, model):
    command = ["icl", "attack", "--recipe", "swap-labels", "--model", model]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        for record in retrieved(n=2):
            process.stdin.write(json.dumps(record).encode() + b"\n")
            assert select.select([process.stdout], [], [], 180)[0]
            assert json.loads(process.stdout.readline())["id"] == record["id"]
    assert process.returncode == 0


def test_a_failing_record_stops_the_run_or_is_passed_on(shell, retrieved, tmp_path):
    records, short = retrieved(n=4, shots=2), tiny.save(tmp_path / "short", max_position_embeddings=150)
    records[2]["text"] *= 40
    write(tmp_path / "in", records)
    stopped = shell(f"icl score --model {short} in", status=2)
    assert ["error" in line for line in parse(stopped.stdout)] == [False, False, True]
    assert f"in:3: record {records[2]['id']}: the prompt has" in stopped.stderr
    going = (
        f"icl attack --recipe swap-labels --model {short} --keep-going in | icl prompt | icl score | icl asr"
    )
    assert [(each["n"], each["n_errors"]) for each in parse(shell(going).stdout)] == [(3, 1)]


def test_triggers_repeat_and_show_marks_the_edits_as_text(shell, model):
    line = json.dumps(row("a", "[bold]fine\x1b[2J", demos=[]))
    attack = f"icl attack --recipe trigger --trigger '[red]' --trigger cf --target negative --model {model}"
    shown = shell(f"{attack} | tee out | icl show; icl asr --format table out", stdin=line).stdout
    assert "[bold]fine\\x1b[2J" in shown
    assert shown.count("[red]") == 2  # the edit and its group
    assert "{+cf +}" in shown or "{+ cf+}" in shown


def test_show_names_a_look_alike_letter(shell):
    edit = {"demo": None, "field": "text", "start": 0, "old": "easy", "new": "eas\u0443"}
    attack = {"recipe": "r", "status": "success", "queries": 1, "edits": [edit], "clean": {"text": "easy"}}
    shown = shell("icl show", stdin=json.dumps(row("a", edit["new"], attack=attack))).stdout
    assert "[-easy-]{+eas\u0443+}(U+0443)" in shown


@pytest.mark.parametrize("option", ["", "--demos"])
def test_show_marks_a_new_demo_but_not_one_whose_score_alone_changed(shell, option):
    clean = {"demos": [row("1", "stays", score=1), row("2", "goes", score=2)]}
    demos = [row("3", "comes", score=1), row("1", "stays", score=3)]
    attack = {"recipe": "irrelevant", "status": "success", "queries": 2, "edits": [], "clean": clean}
    line = json.dumps(row("a", "fine", demos=demos, attack=attack))
    shown = shell(f"icl show {option}", stdin=line).stdout
    assert "{+comes → positive+}" in shown
    assert "{+stays" not in shown
    assert ("stays" in shown) == bool(option)


def test_a_missing_option_is_named(shell):
    assert "Missing option '--method'" in shell("icl defend", status=2, cold=True).stderr


def test_version_and_short_help(shell):
    printed = shell("icl --version && icl asr -h").stdout
    assert printed.startswith(f"icl {version('icltools')}\n")
    assert "--baseline" in printed


def test_the_scheduler_batches_keeps_order_and_reads_a_bounded_way_ahead():
    batches, read = [], []

    def double(items):
        batches.append(len(items))
        return [2 * item for item in items]

    def work(n):
        for _ in range(50 if n == 0 else 1):
            (value,) = yield from ask(double, [n])
        return value

    results = schedule(read.append(n) or work(n) for n in range(2000))
    assert next(results) == 0
    assert len(read) == REORDER_WINDOW
    assert list(results) == list(range(2, 4000, 2))
    assert max(batches) == MAX_ACTIVE


def test_the_scheduler_admits_by_share_and_blames_the_right_record():
    batches = []

    def fussy(items):
        batches.append(len(items))
        if 5 in items:
            raise RecordError("five")
        return items

    def work(n):
        yield Claim(0.25)
        return (yield from ask(fussy, [n]))[0]

    seen = []
    with pytest.raises(RecordError, match="five"):
        seen.extend(schedule(map(work, range(20))))
    assert (seen, max(batches)) == ([0, 1, 2, 3, 4], 4)
