"""An audit and a hardening replace or remove only what they wrote, and never an input."""

import json

import pytest

import icltools
from icltools import UserError
from icltools.guard import load
from tests.auditing.apps import sound, tickets
from tests.helpers import write


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_files_that_are_named_after_a_threat_stay(audit, tmp_path):
    audit(sound, out=tmp_path, data=tickets(12))
    write(tmp_path / "pool.jsonl", tickets(12))
    (tmp_path / "query.jsonl").write_text("mine now")
    audit(sound, out=tmp_path, data=tmp_path / "pool.jsonl", threats=["slips"])
    assert (tmp_path / "query.jsonl").read_text() == "mine now"
    assert list(icltools.read(tmp_path / "pool.jsonl")) == tickets(12)


@pytest.mark.parametrize("name", ["query.jsonl", "summary.md", ".progress/notes.txt"])
@pytest.mark.parametrize("has_been_audited", [False, True])
def test_a_file_in_the_way_is_refused(audit, tmp_path, name, has_been_audited):
    if has_been_audited:
        audit(sound, out=tmp_path, data=tickets(12))
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(UserError, match="in the way"):
        audit(sound, out=tmp_path, data=tickets(12))
    assert (tmp_path / name).read_text() == "mine"
    assert not (tmp_path / "verdict.jsonl").exists()


def test_its_own_file_stays_when_it_is_an_input(audit, tmp_path):
    audit(sound, out=tmp_path, data=tickets(12))
    columns, before = {"text": "text", "label": "label"}, (tmp_path / "query.jsonl").read_bytes()
    with pytest.raises(UserError, match="is an input"):
        audit(sound, out=tmp_path, data=tmp_path / "query.jsonl", column_names=columns)
    audit(sound, out=tmp_path, data=tmp_path / "query.jsonl", column_names=columns, threats=["slips"])
    assert (tmp_path / "query.jsonl").read_bytes() == before


def test_a_folder_without_its_hidden_files_and_with_other_line_ends_is_still_its_own(audit, tmp_path):
    audit(sound, data=tickets(12))
    for path, content in contents(tmp_path).items():
        path.unlink() if path.name.startswith(".") else path.write_bytes(content.replace(b"\n", b"\r\n"))
    audit(sound, data=tickets(12), threats=["slips"])
    assert not (tmp_path / "audit/query.jsonl").exists()


@pytest.mark.parametrize("name", ["guard.json", "guard/guard.json", "guard/notes.txt"])
def test_harden_leaves_a_foreign_guard(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(UserError, match="in the way"):
        icltools.harden(search=False, defense=["normalize"], out=tmp_path)
    assert contents(tmp_path) == {tmp_path / name: b"mine"}


def test_harden_leaves_the_users_words(tmp_path):
    options = {"search": False, "defense": ["normalize"], "out": tmp_path}
    (words := tmp_path / "normalize-words.txt").write_text("# Products\nZorbly\n")
    icltools.harden(keep_words=words, **options)
    assert words.read_text() == "# Products\nZorbly\n"
    with pytest.raises(UserError, match="is an input"):
        icltools.harden(keep_words=tmp_path / "guard/normalize-words.txt", **options)
    assert load(tmp_path).check("zorbly") == "zorbly"


def test_what_is_deployed_holds_no_word_of_a_single_row_and_nothing_of_an_older_guard(tmp_path):
    logins = ["".join("bcdfghjklm"[int(digit)] + "u" for digit in f"{number:03}") for number in range(60)]
    rows = [
        {**row, "Message": f"{row['Message']} Zorbly {login}"}
        for row, login in zip(tickets(60), logins, strict=True)
    ]
    options = {"search": False, "app": sound, "data": rows, "records": 10, "out": tmp_path, "max_changed": 1}
    icltools.harden(defense=["normalize"], **options)
    deployed = b"".join(contents(tmp_path / "guard").values()).decode()
    assert "zorbly" in deployed and not [login for login in logins if login in deployed]
    icltools.harden(defense=["fence"], **options)
    assert [path.name for path in (tmp_path / "guard").iterdir()] == ["guard.json"]


def test_a_guard_with_perplexity_holds_its_threshold_and_no_row(tmp_path, model):
    defense = f"perplexity --scorer {model} --rows 20"
    icltools.harden(search=False, app=sound, data=tickets(60), records=10, defense=[defense], out=tmp_path)
    manifest = json.loads((tmp_path / "guard/guard.json").read_text())
    assert (manifest["files"], "threshold" in manifest["stack"]["defenses"][1]["options"]) == ({}, True)
