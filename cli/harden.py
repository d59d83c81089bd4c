import sys
from contextlib import suppress
from typing import Any

from icltools import harden
from icltools.auditing.hardening.page import changes_in, price_table, threat_table
from icltools.core.errors import log

from .configured import run_configured
from .flags import flags_of, refuse_repeats
from .output import ClosedPipe, emit
from .status import status_of_results


@flags_of(harden)
def command(**options: Any) -> int:
    """Exits with 0 if it has written a guard, with 1 if nothing helps, and with 3 if the requests ran out."""
    refuse_repeats("--app")
    *threats, result = run_configured(harden, options)
    if not sys.stdout.isatty():
        with suppress(ClosedPipe):
            emit([*threats, result])
    elif price := price_table(result):
        from icltools.results.report.terminal import display_rows

        log.info("the stack: %s", "; ".join(changes_in(result)))
        display_rows(threat_table(threats))
        display_rows(price)
    return status_of_results([result])
