from typing import Annotated

from typer import Option

from .options import Files, records_of
from .output import emit


def command(
    files: Files = None,
    template: Annotated[
        list[str] | None, Option(help="Repeatable; held-out stands for all of those.")
    ] = None,
) -> None:
    """Choose the template, and add the prompt that it gives."""
    from icltools.stages.prompt import prompt

    emit(prompt(records_of(files), templates=template or ()))
