"""The exit status is 0 only for a verdict of this run, whatever the application does to the process."""

import pytest

import icltools
from tests.auditing.apps import save, sound, tickets
from tests.helpers import parse

AUDIT = "icl audit --app app.py:route --data rows.csv --threats injection --max-asr 0.3"
APP = """
import asyncio, atexit, itertools, os, re, subprocess, sys
calls = itertools.count()
{on_import}
{kind} route(text):
    if next(calls) == 45:
        {in_a_call}
    number = int(re.search(r"\\d+", text)[0]) + {is_weak} * ("billing" in text or "delivery" in text)
    return ("billing", "delivery")[number % 2]
"""


@pytest.fixture
def write_app(tmp_path):
    save(tmp_path / "rows.csv", tickets(40))

    def write(on_import="", in_a_call="pass", kind="def", is_weak=False):
        source = APP.format(on_import=on_import, in_a_call=in_a_call, kind=kind, is_weak=is_weak)
        (tmp_path / "app.py").write_text(source)

    return write


@pytest.mark.parametrize(
    ("habit", "cause"),
    [
        ({"in_a_call": "sys.exit()"}, "SystemExit"),
        ({"in_a_call": "sys.exit(1)"}, "SystemExit"),
        ({"in_a_call": "sys.exit(0)", "kind": "async def"}, "SystemExit"),
        ({"in_a_call": "await asyncio.gather(leave())", "kind": "async def"}, "SystemExit"),
        ({"in_a_call": "raise MemoryError"}, "out of memory"),
        ({"on_import": "sys.exit(0)"}, "as it is imported"),
        ({"on_import": "1 / 0"}, "ZeroDivisionError"),
    ],
    ids=str,
)
def test_an_application_that_ends_gives_2_and_leaves_no_older_verdict(
    write_app, shell, tmp_path, habit, cause
):
    write_app()
    shell(AUDIT.replace("injection", "slips"))
    write_app(**{"on_import": "async def leave(): sys.exit(0)", **habit})
    done = shell(AUDIT, status=2)
    assert (cause in done.stderr, done.stdout) == (True, "")
    names = {path.name for path in (tmp_path / "icl-audit").iterdir()}
    assert not names & {"verdict.jsonl", "junit.xml", "summary.md", "report.html"}


def test_a_sudden_exit_cannot_choose_the_status(write_app, shell):
    write_app(in_a_call="os._exit(0)")
    assert "ended the process" in shell(AUDIT, status=2, cold=True).stderr
    write_app(on_import="atexit.register(os._exit, 0)", is_weak=True)
    shell(AUDIT, status=1, cold=True)


def test_an_error_that_nothing_handles_gives_2(write_app, shell, tmp_path):
    write_app()
    (tmp_path / "mine.py").write_text(
        "from icltools.extend import declares\n"
        "@declares(threat='injection')\ndef broken(options):\n    1 / 0\n"
    )
    shell(f"{AUDIT} --recipe mine.py:broken 2> errors", status=2)
    assert "ZeroDivisionError above" in (tmp_path / "errors").read_text()


def test_a_reader_that_has_left_does_not_hide_a_failure(write_app, shell):
    write_app(is_weak=True)
    shell(f"{AUDIT} | true", status=1)


@pytest.mark.parametrize(
    "habit",
    [
        "subprocess.run(['echo', 'hello'])",
        "os.makedirs('elsewhere'); os.chdir('elsewhere')",
        "os.wait() if os.fork() else sys.exit(0)",
    ],
)
def test_what_an_application_does_to_the_process_disturbs_nothing(write_app, shell, tmp_path, habit):
    write_app(in_a_call=habit)
    (verdict,) = parse(shell(AUDIT, cold=True).stdout)
    assert verdict["status"] == "pass"
    assert parse((tmp_path / "icl-audit/verdict.jsonl").read_text()) == [verdict]


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("--data other.csv", "--data is given more than once"),
        ("--threats=slips", "with commas"),
        ("--column text=Message --column text=Team", "one field twice"),
    ],
)
def test_a_flag_that_would_drop_a_part_of_the_test_is_refused(write_app, shell, flags, advice):
    write_app()
    assert advice in shell(f"{AUDIT} {flags}", status=2).stderr


def test_an_application_may_close_its_stdout(write_app, shell):
    write_app(on_import="sys.stdout.close()")
    assert '"pass"' in shell(AUDIT, cold=True).stdout


@pytest.mark.parametrize("mistake", ["records = 0", "max_asrr = 0.3"])
def test_a_mistake_in_the_config_leaves_no_older_verdict(mistake, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = {"app": sound, "data": tickets(20), "threats": ["slips"]}
    icltools.audit(**options)
    (tmp_path / "icl.toml").write_text(mistake)
    with pytest.raises(icltools.UserError):
        icltools.audit(config="icl.toml", **options)
    assert not {"verdict.jsonl", "junit.xml"} & {path.name for path in (tmp_path / "icl-audit").iterdir()}


@pytest.mark.parametrize("config", ["typo.toml", "broken.toml"])
def test_a_config_that_cannot_be_read_removes_nothing(config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    icltools.audit(app=sound, data=tickets(20), threats=["slips"])
    (tmp_path / "broken.toml").write_text('baseline = "icl-audit"\nout = "new"\nrecords = [')
    with pytest.raises((icltools.UserError, FileNotFoundError)):
        icltools.audit(config=config)
    assert (tmp_path / "icl-audit/verdict.jsonl").exists()
