"""A threat is one file."""

import json
import os
import shutil
import subprocess
import sys

from tests.auditing.apps import tickets
from tests.helpers import write
from tests.tiny import ROOT

FLOOD = """
from typing import Annotated

from icltools.attacks.searches.direct import once
from icltools.auditing.hardening.candidates import Fix
from icltools.auditing.hardening.candidates import one_of
from icltools.auditing.threat import Threat
from icltools.auditing.threat import attack_by
from icltools.system.defenses import DEFENSES
from icltools.extend import Edit
from icltools.extend import Option
from icltools.extend import Options
from icltools.extend import declares
from icltools.system.spec import Spec


class PadOptions(Options):
    padding: Annotated[int, Option("Characters.")]


@declares(threat="flood")
def pad(options: PadOptions):
    return once(lambda attempt: (Edit(None, "text", 0, "", "." * options.padding),))


class Flood(Threat):
    turn, title, attacker = 35, "A flood", "someone sends a very long text"
    advice = "Set a limit on the length."
    edits_the_query = True
    fixes = (Fix(5, "the length", one_of(Spec(DEFENSES, "length", {"max_characters": 300}))),)
    padding: Annotated[int, Option("Characters that a flood adds.")] = 10

    def attacks(self, system, is_quick):
        return [attack_by(pad, padding=self.padding)]


THREAT = Flood()
"""
APP = """
from tests.auditing.apps import sound

def route(text):
    return "billing" if len(text) > 400 else sound(text.lstrip("."))
"""


def test_it_has_its_option_its_verdict_its_row_on_the_page_and_its_place_in_harden(tmp_path):
    shutil.copytree(ROOT / "icltools", tmp_path / "icltools")
    (tmp_path / "icltools/auditing/threats/flood.py").write_text(FLOOD)
    (tmp_path / "app.py").write_text(APP)
    write(tmp_path / "rows.jsonl", tickets(80))

    def icl(*words):
        common = [
            "--app",
            "app.py:route",
            "--data",
            "rows.jsonl",
            "--threats",
            "slips,flood",
            "--padding",
            "500",
        ]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(ROOT)])}
        command = [sys.executable, "-m", "icl_cli", *words, *common]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.stdout, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    verdicts = icl("audit", "--max-asr", "0.2")
    assert [(each["threat"], each["status"]) for each in verdicts] == [("slips", "pass"), ("flood", "fail")]
    page = (tmp_path / "icl-audit/report.html").read_text()
    assert all(text in page for text in ("A flood", "a very long text", "Set a limit on the length."))
    *threats, result = icl("harden")
    assert (result["status"], threats[-1]["threat"], threats[-1]["change"]) == ("guarded", "flood", "better")
    assert icl("audit", "--max-asr", "0.2", "--guard", "hardened")[-1]["status"] == "pass"
