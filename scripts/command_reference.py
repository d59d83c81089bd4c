"""Prints docs/commands.md from the commands' own help."""

import inspect

from icl_cli.main import build_app
from typer.main import get_command

OPENING = """# Commands

`make reference` writes this page from the commands' own help.

Input is file arguments, or stdin. Stdout holds records and nothing else; progress, warnings and errors go
to stderr. A mistake in the input gives one message and exit status 2. An option comes from its flag, else
from the record's last setting, else from `ICL_MODEL`, `ICL_DEVICE` or `ICL_ENDPOINT`,
else from its default. Indexes are
cached in `ICL_CACHE` (`~/.cache/icl`). An option that the chosen recipe, retriever or defence does not use is
refused.
"""


def describe(parameter) -> str:
    option = parameter.param_type_name == "option"
    name = ", ".join(f"`{flag}`" for flag in parameter.opts + parameter.secondary_opts)
    notes = [parameter.help, "Required." * parameter.required]
    if parameter.default not in (None, False, "") and "default" not in parameter.help.lower():
        notes.append(f"Default: {parameter.default}.")
    return f"| {name if option else parameter.name.upper()} | {' '.join(filter(None, notes))} |"


if __name__ == "__main__":
    print(OPENING, end="")
    for name, command in get_command(build_app()).commands.items():
        print(f"\n## icl {name}\n\n{inspect.cleandoc(command.help)}\n\n| option | meaning |\n| --- | --- |")
        print(*map(describe, command.params), sep="\n")
