from typing import Any

from icltools import retrieve

from .flags import Files, flags_of
from .output import emit, records_of


@flags_of(retrieve)
def command(files: Files = None, **options: Any) -> None:
    emit(retrieve(records_of(files), **options))
