from typing import Any

from icltools import score

from .flags import Files, flags_of
from .output import deliver


@flags_of(score)
def command(files: Files = None, **options: Any) -> None:
    deliver(score, files, options)
