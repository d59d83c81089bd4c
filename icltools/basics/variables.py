"""`${NAME}` in an option, which keeps a secret out of every command line and file."""

import os
import sys
from getpass import getpass

from icltools.basics.errors import UserError
from icltools.basics.secrets import VARIABLE

OWN = "ICL_"
"""How the variables begin that icl itself puts in place of a private value."""


def value_of(name: str, option: str) -> str:
    """So that a command from a page runs as it is pasted, a terminal's user is asked for icl's own."""
    if not os.environ.get(name) and name.startswith(OWN) and sys.stdin and sys.stdin.isatty():
        os.environ[name] = getpass(f"What you gave as {option} (or export {name}): ")
    if not os.environ.get(name):
        raise UserError(f"{option} needs the variable {name}, which is not set; export it")
    return os.environ[name].strip()


def unwrapped(text: str, option: str) -> str:
    """The text that one of icl's own variables stands for, which may name further variables."""
    whole = VARIABLE.fullmatch(text.strip())
    return value_of(whole[1], option) if whole and whole[1].startswith(OWN) else text


def values_in(text: str, option: str) -> list[str]:
    return [value_of(name, option) for name in VARIABLE.findall(text)]


def expanded(text: str, option: str) -> str:
    return VARIABLE.sub(lambda found: value_of(found[1], option), unwrapped(text, option))
