from typing import Annotated, Any

from typer import Argument, Option

from icltools import fetch

from .flags import flags_of
from .output import emit


@flags_of(fetch)
def command(
    models: Annotated[list[str] | None, Argument(help="Hub ids of language models or embedders.")] = None,
    model: Annotated[list[str] | None, Option(envvar="ICL_MODEL", help="The same, as an option.")] = None,
    **options: Any,
) -> None:
    emit(fetch(*models or (), *model or (), **options))
