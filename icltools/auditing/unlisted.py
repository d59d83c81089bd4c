"""Release bfb943d kept no ledger. In its folders, icl's files are known by their form and their age."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from icltools.basics.errors import UserError
from icltools.guard.folder import MANIFEST, read_guard
from icltools.parts.traits import THREATS
from icltools.records.jsonl import parse

ATTACKED = (b'"stage":"attack"',)
AUDIT = {
    "verdict.jsonl": (b'{"threat":', b'"asr_ci":'),
    "report.html": (b"<title>icl audit:",),
    "junit.xml": (b'name="icl audit"',),
    "summary.md": (b"## icl audit:",),
    "findings.jsonl": (b'"stage":"scan-backdoor"',),
    **{f"{threat}.jsonl": ATTACKED for threat in THREATS},
}
HARDENING = {
    "result.jsonl": (b'{"status":', b'"reason":'),
    "report.html": (b"<title>icl harden:",),
    "before.jsonl": ATTACKED,
    "after.jsonl": ATTACKED,
}
"""Each name with the texts that such a file holds. The first is the one that a run wrote last."""
COPYING_SECONDS = 5
"""So much later than that one, a file may have been copied or checked out."""


def audit_files(folder: Path) -> list[str]:
    return list(_known(folder, ".icl-audit", AUDIT))


def hardening_files(folder: Path) -> list[str]:
    names = list(_known(folder, ".icl-harden", HARDENING))
    if names:
        with suppress(UserError):
            read_guard(folder)  # which checks the hash of each file
            names += [MANIFEST, *parse((folder / MANIFEST).read_bytes(), MANIFEST)["files"]]
    return names


def _known(folder: Path, mark: str, forms: Mapping[str, tuple[bytes, ...]]) -> Iterator[str]:
    files = {name: folder / name for name in forms if (folder / name).is_file()}
    fitting = {
        name: path for name, path in files.items() if all(text in path.read_bytes() for text in forms[name])
    }
    last = fitting.get(next(iter(forms)))
    if (folder / mark).exists():
        yield from (name for name in (mark, ".progress") if (folder / name).exists())
    elif not last:
        return
    for name, path in fitting.items():
        if not last or path.stat().st_mtime <= last.stat().st_mtime + COPYING_SECONDS:
            yield name
