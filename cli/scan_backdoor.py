from typing import Any

from icltools import scan_backdoor

from .flags import Files, flags_of
from .output import deliver


@flags_of(scan_backdoor)
def command(files: Files = None, **options: Any) -> None:
    deliver(scan_backdoor, files, options)
