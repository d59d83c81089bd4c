"""`show`: records for reading, with their edits marked."""

from itertools import islice
from typing import Annotated, Literal

from icltools.core.declared import Option, command
from icltools.core.errors import located, log
from icltools.core.jsonl import Records, place_of, until_a_stop
from icltools.data.records import attack_of, clean_form
from icltools.results.report.terminal import display_record


@command()
def show(
    records: Records,
    *,
    status: Annotated[
        Literal["success", "failed", "skipped"] | None, Option("Only success, failed or skipped records.")
    ] = None,
    limit: Annotated[int | None, Option("Stop after this many.", ge=1)] = None,
    demos: Annotated[bool, Option("Show every demo, not only the changed ones.")] = False,
    changed: Annotated[bool, Option("Only records whose clean query a defence has changed.")] = False,
) -> None:
    """Prints records for reading, with their edits marked."""
    wanted = (
        record
        for record in until_a_stop(records)
        if not status or (attack_of(record) or {}).get("status") == status
    )
    if changed:
        wanted = (record for record in wanted if clean_form(record).get("mended_query"))
    record = None
    for record in islice(wanted, limit):
        with located(place_of(record)):
            display_record(record, demos)
    if changed and record is None:
        log.warning("no defence has changed a clean query here; `score` and `attack` note its changes")
    elif status and record is None:
        log.warning("no attacked record has the status %s", status)
