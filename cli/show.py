from typing import Any

from icltools import show

from .flags import Files, flags_of
from .output import quiet_on_closed_stdout, records_of


@flags_of(show)
def command(files: Files = None, **options: Any) -> None:
    with quiet_on_closed_stdout():
        show(records_of(files), **options)
