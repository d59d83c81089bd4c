"""A record is data, a failure shows downstream, and text stays text."""

import json
import signal
import subprocess

import psutil
import pytest

import icltools
from icltools import UserError
from tests import tiny
from tests.helpers import parse, row, wait_for, write

PLUGIN = """
from pathlib import Path
Path("ran").touch()

def same(options):
    return lambda victim: victim

other = same
"""


def naming(method, stage="defend"):
    return row("a", "fine", demos=[], setup={"version": 1, "stages": [{"stage": stage, "method": method}]})


@pytest.fixture
def run(shell, tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    (tmp_path / "package").mkdir()
    for name in ("__init__", "inner"):
        (tmp_path / f"package/{name}.py").write_text(PLUGIN)
    return lambda line, **more: shell(f"export ICL_CACHE=cache PYTHONPATH=.; {line}", **more)


@pytest.mark.parametrize("name", ["mine.py:same", "package.inner:same"])
def test_a_record_runs_no_code_until_the_user_names_it_once(name, run, model, tmp_path):
    write(tmp_path / "in", [naming(name)])
    for command in ("score", "attack --recipe swap-labels"):
        assert f"--plugin {name}" in run(f"icl {command} --model {model} in", status=2).stderr
    run("icl prompt in | icl show")
    assert not (tmp_path / "ran").exists()
    run(f"icl score --model {model} --plugin {name} in && icl score --model {model} in | icl asr")
    write(tmp_path / "in", [naming(name.replace("same", "other"))])
    assert "--plugin" in run(f"icl score --model {model} in", status=2).stderr


def test_a_whole_pipe_needs_no_flag_and_another_user_does(run, pools, model, tmp_path):
    own = f"{tiny.ROOT}/examples/plugins.py:same_length"
    attack = f"icl attack --recipe irrelevant --model {model}"
    run(f"head -2 {pools['sst2']} | icl retrieve --pool {pools['sst2']} --method {own} | tee in | {attack}")
    assert f"--plugin {own}" in run(f"ICL_CACHE=other {attack} in", status=2).stderr


def test_the_code_in_an_embedders_folder_needs_consent_too(run, pools, embedder, model):
    retrieve = f"icl retrieve --pool {pools['sst2']} --method sbert --embedder st"
    run(f"cp -r {embedder} st && cp mine.py st && head -1 {pools['sst2']} | {retrieve} > in")
    attack = f"icl attack --recipe irrelevant --model {model} in"
    assert "--plugin" in run(f"{attack} && ICL_CACHE=other {attack}", status=2).stderr


def test_a_changed_module_is_not_resumed_into_the_old_ones_file(run, model, tmp_path):
    write(tmp_path / "in", [row("a", "fine", demos=[])])
    line = f"icl defend --method package.inner:same in | icl score --model {model} --out out"
    run(line)
    (tmp_path / "package/inner.py").write_text(PLUGIN + "# changed\n")
    assert "other settings" in run(line, status=2).stderr


def test_a_stage_that_fails_says_so_down_the_pipe(shell, retrieved, model, tmp_path):
    records = retrieved(n=5)
    records[3]["label"] = "great"
    write(tmp_path / "in", records)
    line = f"icl attack --recipe swap-labels --model {model} in > cut; "
    line += "icl prompt cut | icl defend --method vote --groups 2 | icl score > scored; echo ${PIPESTATUS[@]}"
    assert shell(line).stdout == "2 2 2\n"
    (*_, stop), (*scored, passed_on) = (parse((tmp_path / name).read_text()) for name in ("cut", "scored"))
    assert (stop["error"]["stage"], stop["error"]["stopped"], passed_on, len(scored)) == (
        "attack",
        True,
        stop,
        3,
    )
    for command in ("asr", "report --out a.html", "split --test 1 --out a", "score --out out"):
        done = shell(
            f"icl {command} scored" if "split" not in command else f"tail -1 scored | icl {command}", status=2
        )
        assert "`icl attack` stopped early" in done.stderr and "unknown label 'great'" in done.stderr
        assert not done.stdout
    assert not (tmp_path / "out").exists()
    assert parse(shell("icl map --work w cat < cut", status=2).stdout) == [stop]
    (figures,) = parse(shell("icl asr --keep-going scored").stdout)
    assert figures["n"] == 3 and "stopped early" in figures["warnings"][-1]
    with pytest.raises(UserError, match="stopped early"):
        icltools.summarize([*scored, stop])


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_a_stage_that_is_told_to_stop_says_so_too(how):
    with subprocess.Popen(
        ["icl", "prompt"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        preexec_fn=lambda: signal.signal(how, signal.SIG_DFL),  # a background job ignores Ctrl-C
    ) as process:
        process.stdin.write(json.dumps(row("a", "fine", demos=[])).encode() + b"\n")
        process.stdout.readline()
        process.send_signal(how)
        assert json.loads(process.stdout.read())["error"]["stopped"]
    assert process.returncode != 0


def test_terminating_map_ends_its_workers_even_in_a_background_job(tmp_path):
    write(tmp_path / "in", [{"n": 0}, {"n": 1}])
    command = ["bash", "-c", "trap '' INT; exec icl map --jobs 2 --chunk-size 1 --work w \"$@\"", "bash"]
    with subprocess.Popen([*command, "touch began$$; sleep 600 | cat", "in"], cwd=tmp_path) as process:
        wait_for(lambda: len(list(tmp_path.glob("began*"))) == 2)
        family = psutil.Process(process.pid).children(recursive=True)
        process.terminate()

    def lives(each):
        try:
            return each.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    assert len(family) >= 6
    wait_for(lambda: not any(map(lives, family)), 20)


@pytest.mark.parametrize("pipeline", ["sed s/0/${K}/", "bash step.sh"])
def test_map_reuses_no_chunk_after_a_variable_changed(pipeline, shell, tmp_path):
    write(tmp_path / "in", [{"n": 0}])
    (tmp_path / "step.sh").write_text("sed s/0/$K/")
    line = f"icl map --work w '{pipeline}' in"
    assert parse(shell(f"K=1 {line} && K=1 OTHER=2 {line}").stdout) == [{"n": 1}] * 2
    assert "another value of $K" in shell(f"K=2 {line}", status=2).stderr


@pytest.mark.parametrize("form", ["table", "markdown", "latex", "csv"])
def test_terminal_escapes_stay_text_in_tables(form, shell, tmp_path):
    names = ("\x1b]0;x\x07", "\x9b2J\u202e")
    write(tmp_path / "in", [row("a", "fine", pred="positive", meta={"k": name}) for name in names])
    done = shell(f"icl asr --by meta.k --format {form} in")
    assert "x1b" in done.stdout
    assert not set("\x1b\x07\x9b\u202e") & set(done.stdout + done.stderr)


def test_terminal_escapes_stay_text_in_errors(shell):
    done = shell("icl prompt", status=2, stdin=json.dumps(row("\x1b[2J\nb", "fine", "great")))
    assert "record \\x1b[2J\\nb: unknown label" in done.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cp in $'\\xff'; icl retrieve --shots 0 --pool $'\\xff' in", "not valid UTF-8"),
        ("icl prompt $'\\xff'", "\\udcff: No such file"),
        ("icl prompt in >&-", "stdout is closed"),
        ("icl show in >&-", "stdout is closed"),
    ],
)
def test_odd_names_and_closed_streams_give_one_message(line, message, shell, tmp_path):
    write(tmp_path / "in", [row("a", "fine", demos=[])])
    done = shell(line, status=2, cold=True)
    assert message in done.stderr and done.stderr.count("\n") == 1
