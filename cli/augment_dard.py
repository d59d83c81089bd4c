from typing import Any

from icltools import augment_dard

from .flags import Files, flags_of
from .output import deliver


@flags_of(augment_dard)
def command(files: Files = None, **options: Any) -> None:
    deliver(augment_dard, files, options)
