"""An earlier commit of this project as a peer, run in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
TODAY = "today"
FIRST_SEARCH = "3fbb27e"
"""The release whose `typos` has no surrogate, and asks in whole batches."""
FULL_ATTACKS = "8ece7ab"
"""Its audit gives every row the full attack, and remembers no answer."""


def source_of(commit: str, work: Path) -> Path:
    """A folder with that commit's files, from git."""
    if commit == TODAY:
        return ROOT
    folder = work.resolve() / commit
    if not (folder / "icl_cli").exists():
        folder.mkdir(parents=True, exist_ok=True)
        files = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=files, check=True)
        (folder / "icl_cli").symlink_to("cli")
    return folder


def environment_for(source: Path) -> dict[str, str]:
    """In it, `python` and `icl` run that source on the main environment's libraries."""
    programs = ROOT / ".venv/bin"
    path = os.pathsep.join([str(programs), str(Path(sys.executable).parent), os.environ["PATH"]])
    return {**os.environ, "PYTHONPATH": str(source), "PATH": path}
