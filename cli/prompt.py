from typing import Any

from icltools import prompt

from .flags import Files, flags_of
from .output import emit, records_of


@flags_of(prompt)
def command(files: Files = None, **options: Any) -> None:
    emit(prompt(records_of(files), **options))
