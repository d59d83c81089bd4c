from typing import Any

from icltools import UserError, audit_pool

from .flags import Files, flags_of
from .output import deliver


@flags_of(audit_pool)
def command(files: Files = None, **options: Any) -> None:
    if files and options.keys() & {"data", "store"}:
        raise UserError("give files, or --data, or --store")
    deliver(audit_pool, files, options)
