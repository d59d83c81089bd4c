"""Naming a served model. Its address comes from the flag or the environment alone, and is stored nowhere."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

from icltools.backends.base import Chat, Concurrency, ModelOptions, Source, System
from icltools.basics.errors import UserError
from icltools.basics.hashing import digest
from icltools.parts.declared import Option
from icltools.records.rules import rules


class ServedOptions(ModelOptions):
    endpoint: Annotated[
        str | None,
        Option("An OpenAI-compatible server, as http://HOST:PORT/v1. Default: ICL_ENDPOINT.", recorded=False),
    ] = None
    concurrency: Concurrency = None
    chat: Chat = False
    system: System = None
    request: Annotated[
        Mapping[str, Any] | None, Option("Add a field to each request, as in seed=7. null removes one.")
    ] = None

    @classmethod
    def accepts(cls, given: Mapping[str, Any]) -> bool:
        return isinstance(given["model"], str) and bool(
            given.get("endpoint") or os.environ.get("ICL_ENDPOINT")
        )


def source(options: ServedOptions) -> Source:
    """A model behind an OpenAI-compatible server (--endpoint). The key is ICL_API_KEY."""
    from icltools.backends.served.client import Client
    from icltools.backends.served.model import Served

    if options.system and not options.chat:
        raise UserError("--system needs --chat")
    url, name = options.endpoint or os.environ["ICL_ENDPOINT"], str(options.model)
    own_fields = dict(options.request or {})
    if fixed := own_fields.keys() & {"model", "prompt", "messages", "stream"}:
        raise UserError(f"--request cannot change `{min(fixed)}`; leave it out")
    client = options.keeper.keep(
        (Client, url, name, digest(own_fields)), lambda: Client(url, name, own_fields, options.keeper.meter)
    )
    # llama.cpp describes the file that it serves, which tells two quantisations apart.
    revision = digest(client.listing["meta"]) if client.listing.get("meta") else None
    settings = {"model": name, "served": True, "revision": revision, **rules(chat_rule=options.chat)}
    load = partial(
        options.load, Served, client, options.chat, options.system or None, options.concurrency or 4
    )
    return Source(load, settings, {"model": name, "device": None, "training": None})
