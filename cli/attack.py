from typing import Any

from icltools import attack

from .flags import Files, flags_of
from .output import deliver


@flags_of(attack)
def command(files: Files = None, **options: Any) -> None:
    deliver(attack, files, options)
