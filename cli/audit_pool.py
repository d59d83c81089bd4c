from typing import Any

from icltools import audit_pool

from .flags import Files, flags_of
from .output import deliver


@flags_of(audit_pool)
def command(files: Files = None, **options: Any) -> None:
    deliver(audit_pool, files, options)
