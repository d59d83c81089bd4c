"""`scan-backdoor`: retrieved records in, and the words that act like a trigger out."""

from pathlib import Path
from typing import Annotated, Any

from icltools.backdoors.scan.candidates import balanced_queries, words_in_file
from icltools.backdoors.scan.findings import reported
from icltools.backdoors.scan.scanner import Scanner
from icltools.commands.arguments import Out, Seed
from icltools.core.catalog import Plugins, allow_plugins
from icltools.core.declared import Option, command
from icltools.core.jsonl import Record, Records
from icltools.data.records import seed_for
from icltools.system.models import MODEL_OPTIONS
from icltools.system.workspace import RecordedSystems, Workspace


@command(Model=MODEL_OPTIONS)
def scan_backdoor(
    records: Records,
    *,
    reference: Annotated[
        str | Any, Option("A model that you trust, such as the one this was tuned from. A verdict needs it.")
    ] = None,
    reference_endpoint: Annotated[str | None, Option("The server of --reference, if it is served.")] = None,
    words: Annotated[
        Path | None,
        Option("Try only these words or phrases, one a line. Default: the vocabulary.", file=True),
    ] = None,
    queries: Annotated[int, Option("How many of the records to use.", ge=2)] = 32,
    seed: Seed = None,
    out: Out = None,
    plugin: Plugins = None,
    workspace: Workspace | None = None,
    **more: Any,
) -> list[Record]:
    """The findings, the most suspicious first."""
    allow_plugins(plugin)
    systems, chosen = RecordedSystems(more, workspace), balanced_queries(records, queries)
    suspect, trusted = systems(chosen[0]), None
    if reference is not None:
        other = systems.choice.of_another(reference, reference_endpoint)
        trusted = systems.workspace.with_another(suspect, other, chosen[0])
    listed = words_in_file(words) if words else None
    scanner = Scanner(chosen, suspect, trusted, listed, seed_for(chosen[0], seed), systems.workspace.progress)
    return reported(scanner.findings_in(out) if out else scanner.findings())
