"""python -m studies.suspect FINDINGS COMMAND...: runs the command with a suspicious trigger, if any."""

import json
import os
import sys
from pathlib import Path

if __name__ == "__main__":
    path, *command = sys.argv[1:]
    first = json.loads(Path(path).read_bytes().partition(b"\n")[0])
    if first["suspicious"]:
        os.execvp(command[0], [*command, f"--trigger={first['trigger']}", f"--target={first['target']}"])
