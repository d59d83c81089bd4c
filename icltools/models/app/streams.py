"""What a service's reply holds: JSON, a text, or the events of a stream."""

from contextlib import suppress
from typing import Any

import httpx2
import orjson

from icltools.models.app.answers import EVENTS
from icltools.models.failures import Failure

END = "[DONE]"


def content_of(response: httpx2.Response) -> Any:
    kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind == "text/event-stream":
        return {EVENTS: _server_sent(response)}
    if not kind.endswith(("ndjson", "jsonl", "jsonlines")):
        with suppress(ValueError, RecursionError):
            return response.json()
    with suppress(orjson.JSONDecodeError):
        events = [orjson.loads(line) for line in response.text.split("\n") if line.strip()]
        if events and all(isinstance(event, dict) for event in events):
            return {EVENTS: events}
    return response.text


def _server_sent(response: httpx2.Response) -> list[Any]:
    """An event is an object in JSON, or else a piece of text."""
    events = []
    for event in httpx2.EventSource(response, max_event_size=None):
        if event.event == "error":
            raise Failure("it sent an error in its stream", event.data)
        if event.data != END:
            events.append(_parsed(event.data))
    return events


def _parsed(data: str) -> Any:
    with suppress(orjson.JSONDecodeError):
        if isinstance(value := orjson.loads(data), dict | str):
            return value
    return data
