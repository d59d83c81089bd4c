from typing import Any

from icltools import Workspace, audit_pool

from .flags import Files, flags_of
from .output import apart_from_stdout, emit, records_of
from .progress import tracked


@flags_of(audit_pool)
def command(files: Files = None, **options: Any) -> None:
    reads_records = files or not options.keys() & {"data", "store"}
    with apart_from_stdout():
        rows = audit_pool(
            records_of(files) if reads_records else None, workspace=Workspace(tracked), **options
        )
        if "out" not in options:
            emit(rows)
