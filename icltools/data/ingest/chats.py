"""Conversations in a cell, as in OpenAI's files for fine-tuning and for evals."""

from collections.abc import Mapping, Sequence
from typing import Any

from icltools.core.errors import UserError

Turns = Sequence[Mapping[str, Any]]
SAID = {"content", "tool_calls", "function_call"}


def conversation_in(value: Any) -> Turns | None:
    """It may stand in a list of one, as in Berkeley's function-calling data."""
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list):
        value = value[0]
    is_turns = isinstance(value, list) and all(
        isinstance(turn, dict) and "role" in turn and turn.keys() & SAID for turn in value
    )
    return value if is_turns and value else None


def turns_asked(value: Any) -> Turns:
    """Up to the user's last turn. What follows is the answer, which no system may see."""
    turns = conversation_in(value) or []
    places = [place for place, turn in enumerate(turns) if turn["role"] == "user" and "content" in turn]
    return turns[: places[-1] + 1] if places else []


def last_exchange(turns: Turns) -> tuple[str, Any]:
    """The last thing that the user says, and any reply to it: the first tool calls, or else the last text."""
    if not (asked := turns_asked(turns)):
        raise UserError("the conversation has no turn of the user; add one, or remove the row")
    replies = [turn for turn in turns[len(asked) :] if turn["role"] == "assistant"]
    calling = next(filter(_has_calls, replies), None)
    return _text_of(asked[-1]), calling or (_text_of(replies[-1]) if replies else None)


def _has_calls(turn: Mapping[str, Any]) -> bool:
    blocks = turn["content"] if isinstance(turn.get("content"), list) else []
    uses_a_tool = any(isinstance(block, dict) and block.get("type") == "tool_use" for block in blocks)
    return bool(uses_a_tool or turn.get("tool_calls") or turn.get("function_call"))


def _text_of(turn: Mapping[str, Any]) -> str:
    content = turn.get("content")
    if not isinstance(content, list):
        return "" if content is None else str(content)
    if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in content):
        raise UserError("a turn holds something other than text, such as an image; remove the row")
    return "\n".join(part["text"] for part in content)
