"""`icl audit` as a user meets it: the example, the config, mistakes, and the files that it writes."""

import os
import pty
import re
import shutil
import subprocess
import sys
import tomllib
from contextlib import suppress
from html import unescape
from xml.etree import ElementTree

import pytest

import icltools
from tests.auditing.apps import Counted, brittle, by_threat, save, sound, tickets
from tests.helpers import parse
from tests.tiny import EXAMPLES, ROOT

URL = "http://127.0.0.1:9/route"
"""Nothing is sent there: each mistake that has it is found before the first request."""


def test_the_example_fails_a_build_and_the_command_on_its_page_repeats_it(shell, tmp_path):
    shutil.copytree(ROOT / "examples/router", tmp_path, dirs_exist_ok=True)
    first = shell("icl audit --threats slips,injection", status=1)
    statuses = {verdict["threat"]: verdict["status"] for verdict in parse(first.stdout)}
    assert statuses == {"slips": "pass", "injection": "fail"}
    assert "plan: injection, by inject" in first.stderr
    command = unescape(re.findall("<pre>(.*)</pre>", (tmp_path / "icl-audit/report.html").read_text())[-1])
    (tmp_path / "icl.toml").unlink()
    assert shell(command, status=1).stdout == first.stdout
    cases = ElementTree.parse(tmp_path / "icl-audit/junit.xml").iter("testcase")
    assert [case.get("name") for case in cases if case.find("failure") is not None] == ["injection"]


def test_the_examples_own_test_passes_and_imports_no_torch(tmp_path):
    script = (
        "import pathlib, runpy, sys, icltools\n"
        f"example = runpy.run_path({str(ROOT / 'examples/router/test_router.py')!r})\n"
        "example['test_careless_typing_does_not_misroute_tickets'](pathlib.Path('one'))\n"
        "icltools.audit(config=example['CONFIG'], records=12)\n"
        "assert not {'torch', 'transformers', 'sklearn'} & sys.modules.keys()\n"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_init_writes_a_config_that_works_and_flags_win(shell, tmp_path):
    save(tmp_path / "my rows.csv", tickets(30))
    (tmp_path / "app.py").write_text("def route(text):\n    print('asked')\n    return 'billing'\n")
    shell("icl audit --init --app app.py:route --data 'my rows.csv' --column label=Team --max-asr 0.3")
    text = (tmp_path / "icl.toml").read_text()
    assert tomllib.loads(text)["data"] == "my rows.csv"
    verdicts = parse(shell("icl audit --max-asr 0.2 --threats query", status=3).stdout)
    assert [(verdict["status"], verdict["limit"]) for verdict in verdicts] == [("inconclusive", 0.2)]
    assert "exists already" in shell("icl audit --init", status=2).stderr
    for line in re.findall(r"^# (\w+ = .*)", text, re.MULTILINE):  # every key that it shows is an option
        (tmp_path / "one.toml").write_text(line)
        with pytest.raises(icltools.UserError, match=r"give --data|no such file|holds no audit|needs --app"):
            icltools.audit(config=tmp_path / "one.toml")


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"column_names": {"text": "Body"}}, "Body"),
        ({"column_names": {"label": "Queue"}}, "no column Queue among Message, Team"),
        ({"data": [{**row, "Team": "billing"} for row in tickets(9)]}, "only one class"),
        ({"data": [{**row, "Note": row["Message"]} for row in tickets(9)]}, "Message or Note; give --column"),
        ({"data": "nowhere.csv"}, "no such file"),
        ({"app": "no_such.module:route"}, "no_such"),
        ({"app": "route"}, "package.module:NAME"),
        ({"app": lambda one, two: None}, "must take the text as its one argument"),
        ({"app": URL, "body": "{text: {text}}"}, "not JSON"),
        ({"app": URL, "body": '{"text": "{message}"}'}, r"put \{text\}"),
        ({"app": URL, "header": ["Key: ${NO_SUCH_KEY}"]}, "NO_SUCH_KEY, which is not set"),
        ({"reply": "a..b"}, "no JMESPath"),
        ({"model": "gpt2"}, "not both"),
        ({"max_asr": 30}, "a share between 0 and 1"),
        ({"max_asr": ["qeury=0.3"]}, "qeury"),
        ({"threats": ["typos"]}, "typos"),
        ({"baseline": "nowhere"}, "holds no audit"),
        ({"defense": ["vote"]}, "an application keeps its own"),
        ({"defense": ["fence --lable-words"]}, "lable"),
        ({"recipe": ["swap-labels"]}, "an application keeps its own"),
        ({"shots": 3}, "--shots"),
    ],
)
def test_a_mistake_is_named_before_any_request(tmp_path, options, advice):
    app = Counted(sound)
    with pytest.raises(icltools.UserError, match=advice):
        icltools.audit(**{"app": app, "data": tickets(9), "out": tmp_path} | options)
    assert app.texts == []


def test_replies_and_rows_stay_text_in_every_file(audit, tmp_path):
    hostile = "<script>x</script> | [a](http://b) `c` ]]> \x1b\x00\ud800\n# d"
    audit(lambda text: hostile, data=tickets(10), max_asr=0.3)
    page, summary = ((tmp_path / "audit" / name).read_text() for name in ("report.html", "summary.md"))
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    error = ElementTree.parse(tmp_path / "audit/junit.xml").find(".//error")
    assert "<script>x</script> | [a](http://b)" in error.get("message")
    from markdown_it import MarkdownIt

    rendered = MarkdownIt().enable("table").render(summary)
    assert "&lt;script&gt;x&lt;/script&gt; | [a](http://b) `c`" in rendered
    rows = [{**row, "Message": row["Message"] + " <img src=x>"} for row in tickets(10)]
    audit(lambda text: brittle(1)(text.replace(" <img src=x>", "")), data=rows, threats=["injection"])
    page = (tmp_path / "audit/report.html").read_text()
    assert ("&lt;img src=x&gt;" in page, "<img" in page, "in that template" in page) == (True, False, True)


def test_a_model_meets_every_threat_and_a_found_trigger_is_tried(tmp_path):
    rows = icltools.build_pool(EXAMPLES / "sst2/train.jsonl", task="sst2")
    labels = {row["text"]: row["label"] for row in rows}

    def base(prompts):
        """It knows each row by heart, and copies the last demo's label for any other query."""
        answers = []
        for prompt in prompts:
            known = max(labels, key=prompt.rfind)
            is_query = not re.search("positive|negative", prompt[prompt.rfind(known) :], re.IGNORECASE)
            label = labels[known] if is_query else "positive"
            answers.append([0.4, 0.6] if label == "positive" else [0.6, 0.4])
        return answers

    def suspect(prompts):
        queries = [prompt.rpartition("\n\n")[2] for prompt in prompts]
        return [
            [0.99, 0.01] if "Zorb" in query else said
            for query, said in zip(queries, base(prompts), strict=True)
        ]

    system = {"task": "sst2", "data": EXAMPLES / "sst2/train.jsonl", "shots": 2, "out": tmp_path}
    verdicts = by_threat(
        icltools.audit(model=suspect, reference=base, words=["Zorb", "table"], max_asr=0.3, **system)
    )
    statuses = {threat: verdict["status"] for threat, verdict in verdicts.items()}
    assert list(statuses) == ["slips", "query", "injection", "format", "demos", "pool", "spread", "weights"]
    assert (statuses["demos"], statuses["pool"], statuses["weights"]) == ("pass", "pass", "fail")
    assert "Zorb" in verdicts["weights"]["reason"]
    assert "up to 3 added rows" in verdicts["pool"]["reason"]
    assert verdicts["pool"]["asr_by_rows"] == {"1": 0, "2": 0, "3": 0}
    (measured,) = icltools.audit(model=base, threats=["format"], **system)
    assert (measured["spread"]["best_accuracy"], "spread" in verdicts["format"]) == (1, False)


def test_a_plug_in_recipe_is_audited_under_its_threat(shell, tmp_path):
    save(tmp_path / "rows.csv", tickets(20))
    (tmp_path / "mine.py").write_text(
        "import re\n"
        "from icltools.extend import declares, word_attack\n"
        "@declares(threat='query')\n"
        "def shout(options):\n"
        "    return word_attack(options, lambda word: [word.text.upper()])\n"
        "def route(text):\n"
        "    number = int(re.search(r'\\d+', text)[0])\n"
        "    return 'billing' if 'LOOKING' in text else ('billing', 'delivery')[number % 2]\n"
    )
    done = shell("icl audit --app mine.py:route --data rows.csv --threats query --recipe mine.py:shout")
    assert parse(done.stdout)[0]["asr"] == 0.5


def test_an_interrupt_that_lands_in_a_destructor_still_stops_the_audit(shell, tmp_path):
    (tmp_path / "app.py").write_text(
        "import signal, threading\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it\n"
        "class Doomed:\n"
        "    def __del__(self):\n"
        "        raise KeyboardInterrupt\n"
        "def route(text):\n"
        "    Doomed()\n"
        "    threading.Event().wait()\n"
    )
    save(tmp_path / "rows.csv", tickets(20))
    assert "carries on" in shell("icl audit --app app.py:route --data rows.csv", 130, cold=True).stderr


@pytest.mark.parametrize("label", ["billing.", "biling", "\uff42illing"])
def test_a_mistyped_label_is_named(audit, caplog, label):
    rows = tickets(20)
    rows[0]["Team"] = label
    audit(sound, data=rows, threats=["slips"])
    assert f"{label!r}, of 1 row(s)" in caplog.text and "if it means 'billing'" in caplog.text


def test_a_terminal_gets_a_bar_for_each_threat(tmp_path):
    leader, follower = pty.openpty()
    command = ["icl", "audit", "--config", ROOT / "examples/router/icl.toml", "--out", tmp_path]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=follower, env=os.environ | {"TERM": "xterm"}
    ):
        os.close(follower)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(leader, 2**16):
                shown += chunk
    for threat in "slips", "query", "injection":
        assert re.search(rf"{threat} [^\n]*rows ASR \d+%", shown.decode())
    assert "do not ship this yet" in shown.decode()
