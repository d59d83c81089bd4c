from pathlib import Path
from typing import Annotated, Any

from typer import Option

from icltools import split

from .flags import Files, flags_of
from .output import records_of


@flags_of(split)
def command(
    out: Annotated[Path, Option(help="Folder for pool.jsonl and test.jsonl.")],
    files: Files = None,
    **options: Any,
) -> None:
    split(records_of(files), out=out, **options)
