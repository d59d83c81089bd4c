"""Tool calls, from the forms of OpenAI, Anthropic, Gemini and LangChain to a `name` and its `arguments`."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import orjson

from icltools.data.answers.structured import NoAnswer, json_in

NAME, ARGUMENTS, NO_CALL = "name", "arguments", "(no call)"
OF_ARGUMENTS = (ARGUMENTS, "input", "args", "parameters")
CALLS = ("function_call", "custom_tool_call", "tool_use", "tool_call")
WRAPPED_CALLS = ("function", "custom")
IN_A_MESSAGE = ("tool_calls", "function_call", "content", "output", "parts")


def is_call(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {NAME, ARGUMENTS} and isinstance(value[NAME], str)


def calls_of(value: Any) -> list[dict[str, Any]]:
    """Of a value that `with_plain_calls` gave."""
    items = value if isinstance(value, list) else [value]
    return items if all(map(is_call, items)) else []


def with_plain_calls(value: Any) -> Any:
    """One call, or a list of several. A message with no call gives its JSON, or else an empty list.

    Any other value stays as it is, so that no field of a user's own object is ever dropped.
    """
    if (message := _message_in(value)) is not None:
        listed = (message.get(key) for key in IN_A_MESSAGE)
        calls = next(filter(None, map(_calls_among, listed)), [])
        if not calls and isinstance(message.get("content"), str):
            with suppress(NoAnswer):
                return json_in(message["content"])
    else:
        items = value if isinstance(value, list) else [value]
        calls = _calls_among([item for item in items if not _is_talk(item)])
        if not items or len(calls) + len(list(filter(_is_talk, items))) < len(items):
            return value
        if not calls and not isinstance(value, list):
            return value
    return calls[0] if len(calls) == 1 else calls


def is_declined(value: Any) -> bool:
    message = _message_in(value) or {}
    return bool(message.get("refusal")) or message.get("stop_reason") == "refusal"


def _message_in(value: Any) -> Mapping[str, Any] | None:
    if not isinstance(value, dict):
        return None
    for listed, inner in ("choices", "message"), ("candidates", "content"):
        first = value[listed][0] if isinstance(value.get(listed), list) and value[listed] else None
        if isinstance(first, dict) and isinstance(first.get(inner), dict):
            return first[inner]
    if "finish_reason" in value and isinstance(value.get("message"), dict):
        return value["message"]
    is_marked = value.get("role") in ("assistant", "model") and not value.keys().isdisjoint(IN_A_MESSAGE)
    is_bare = bool(value.keys() & {"tool_calls", "function_call"}) and value.keys() <= set(IN_A_MESSAGE)
    is_of_a_library = value.get("object") == "response" or (value.get("type") == "ai" and "content" in value)
    return value if is_marked or is_bare or is_of_a_library else None


def _is_talk(block: Any) -> bool:
    """A block of text or of thought, as one stands beside the calls of a message."""
    own_key = {"text": "text", "thinking": "thinking", "reasoning": "summary", "message": "role"}
    kind = block.get("type") if isinstance(block, dict) else None
    return isinstance(kind, str) and own_key.get(kind) in block


def _calls_among(value: Any) -> list[dict[str, Any]]:
    return list(filter(None, map(_call, value if isinstance(value, list) else [value])))


def _call(value: Any) -> dict[str, Any] | None:
    if not isinstance(value, dict):
        return None
    wrappers = ["functionCall", "function_call"]
    if value.get("type", "function") in WRAPPED_CALLS and value.keys() <= {
        "id",
        "index",
        "type",
        *WRAPPED_CALLS,
    }:
        wrappers += WRAPPED_CALLS
    inner = next((value[key] for key in wrappers if isinstance(value.get(key), dict)), value)
    key = next((key for key in OF_ARGUMENTS if key in inner), None)
    if not (key and isinstance(inner.get(NAME), str)):
        return None
    is_marked = inner is not value or value.get("type") in CALLS
    if not (
        is_marked
        or (value.keys() <= {"id", NAME, key} and (key == ARGUMENTS or isinstance(inner[key], dict)))
    ):
        return None
    arguments = inner[key] or {}
    if isinstance(arguments, str) and key == ARGUMENTS:
        try:
            arguments = orjson.loads(arguments)
        except orjson.JSONDecodeError:
            raise NoAnswer("the arguments of its call are no JSON") from None
    return {NAME: inner[NAME], ARGUMENTS: arguments}
