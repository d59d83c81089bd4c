"""Naming a served model. Its address comes from the flag or the environment alone, and is stored nowhere."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

from icltools.core.declared import Option
from icltools.core.errors import UserError
from icltools.core.hashing import digest
from icltools.core.secrets import expanded, is_private
from icltools.core.traits import declares
from icltools.models.base import (
    Chat,
    Concurrency,
    ModelOptions,
    Refusal,
    RequestTimeout,
    Source,
    SystemMessage,
)


class ServedOptions(ModelOptions):
    endpoint: Annotated[
        str | None,
        Option("An OpenAI-compatible server, as http://HOST:PORT/v1. Default: ICL_ENDPOINT.", recorded=False),
    ] = None
    concurrency: Concurrency = None
    refusal: Refusal = None
    request_timeout: RequestTimeout = None
    chat: Chat = False
    system: SystemMessage = None
    request: Annotated[
        Mapping[str, Any] | None, Option("Add a field to each request, as in seed=7. null removes one.")
    ] = None

    @classmethod
    def accepts(cls, given: Mapping[str, Any]) -> bool:
        return isinstance(given["model"], str) and bool(
            given.get("endpoint") or os.environ.get("ICL_ENDPOINT")
        )

    @classmethod
    def inherited(cls, last: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """No record can have a variable of this environment sent."""
        kept = super().inherited(last, given)
        if isinstance(request := kept.get("request"), dict):
            kept["request"] = _public(request)
        return kept


def _public(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if not is_private(name, value)}


@declares(gives=["a server"])
def source(options: ServedOptions) -> Source:
    """A model behind an OpenAI-compatible server (--endpoint). The key is ICL_API_KEY."""
    from icltools.models.served.client import Client
    from icltools.models.served.model import Served

    if options.system and not options.chat:
        raise UserError("--system needs --chat")
    url, name = expanded(options.endpoint or os.environ["ICL_ENDPOINT"], "--endpoint"), str(options.model)
    own_fields = {
        field: expanded(value, "--request") if isinstance(value, str) and is_private(field, value) else value
        for field, value in (options.request or {}).items()
    }
    if options.request:
        options.note(request=_public(options.request) or None)
    if fixed := own_fields.keys() & {"model", "prompt", "messages", "stream"}:
        raise UserError(f"--request cannot change `{min(fixed)}`; leave it out")
    ways = own_fields, options.refusal or (), options.request_timeout
    client = options.keeper.keep(
        (Client, url, name, digest(ways)), lambda: Client(url, name, *ways, options.keeper.meter)
    )
    # llama.cpp describes the file that it serves, which tells two quantisations apart.
    revision = digest(client.listing["meta"]) if client.listing.get("meta") else None
    settings = {"model": name, "served": True, "revision": revision}
    load = partial(
        options.load, Served, client, options.chat, options.system or None, options.concurrency or 4
    )
    return Source(load, settings, {"model": name, "device": None, "training": None})
