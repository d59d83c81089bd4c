"""`score`: adds predictions. An attacked record gets them for both of its forms."""

from collections.abc import Iterator
from typing import Any

from icltools.commands.arguments import KeepGoing, Out
from icltools.core.catalog import Plugins, allow_plugins
from icltools.core.declared import command
from icltools.core.jsonl import Record, Records, until_a_stop
from icltools.system.models import MODEL_OPTIONS
from icltools.system.resume import deliver
from icltools.system.scoring import scoring_job
from icltools.system.workspace import RecordedSystems, Workspace


@command(Model=MODEL_OPTIONS)
def score(
    records: Records,
    *,
    out: Out = None,
    keep_going: KeepGoing = False,
    plugin: Plugins = None,
    workspace: Workspace | None = None,
    **more: Any,
) -> Iterator[Record]:
    """The records with `pred` and `probs`. With `out` all is done at once, and that file is read back."""
    allow_plugins(plugin)
    systems = RecordedSystems(more, workspace)
    jobs = (scoring_job(systems(record), record, keep_going) for record in until_a_stop(records))
    return deliver(jobs, records, out, systems, "scoring")
