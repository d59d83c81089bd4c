"""Conversations in a cell, as in OpenAI's files for fine-tuning and for evals."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from icltools.core.errors import UserError


def is_conversation(value: Any) -> bool:
    return (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(turn, dict) and "role" in turn and "content" in turn for turn in value)
    )


def last_exchange(turns: Sequence[Mapping[str, Any]]) -> tuple[str, str | None]:
    """The last thing that the user says, and the assistant's reply to it, if there is one."""
    places = [place for place, turn in enumerate(turns) if turn["role"] == "user"]
    if not places:
        raise UserError("the conversation has no turn of the user; add one, or remove the row")
    replies = [turn for turn in turns[places[-1] :] if turn["role"] == "assistant"]
    return _text_of(turns[places[-1]]), _text_of(replies[-1]) if replies else None


def _text_of(turn: Mapping[str, Any]) -> str:
    content = turn["content"]
    if not isinstance(content, list):
        return "" if content is None else str(content)
    if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in content):
        raise UserError("a turn holds something other than text, such as an image; remove the row")
    return "\n".join(part["text"] for part in content)


def lost_turns(records: Iterable[Mapping[str, Any]]) -> str | None:
    """In words, if a system gets less than these records' conversations."""
    conversations = [
        record.get("meta", {}).get("conversation")
        for record in records
        if isinstance(record.get("meta"), dict)
    ]
    longer = [
        turns
        for turns in conversations
        if is_conversation(turns) and sum(turn["role"] == "user" for turn in turns) > 1
    ]
    return (
        f"{len(longer)} row(s) are conversations of several turns, and the system gets only the last"
        if longer
        else None
    )
