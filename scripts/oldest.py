"""Prints the oldest versions that pyproject.toml admits of the libraries that are quick to install."""

import tomllib
from pathlib import Path

SMALL = ("filelock", "jinja2", "msgspec", "orjson", "regex", "rich", "typer")

if __name__ == "__main__":
    needed = tomllib.loads(Path("pyproject.toml").read_text())["project"]["dependencies"]
    print(
        *(
            requirement.replace(">=", "==")
            for requirement in needed
            if requirement.partition(">=")[0] in SMALL
        )
    )
