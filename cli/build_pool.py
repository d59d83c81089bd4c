from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from icltools import build_pool

from .flags import flags_of
from .output import emit


@flags_of(build_pool)
def command(
    files: Annotated[list[Path] | None, Argument(help="Tables; stdin if none.", show_default=False)] = None,
    **options: Any,
) -> None:
    records = build_pool(*files or (), **options)
    if "out" not in options:
        emit(records)
