"""The reasoning that some models write before their answer, between marks of their own."""

import regex

OPENING = regex.compile(r"\s*(?:<(?:think|thinking|reasoning)>|\[THINK\]|<\|channel>thought)")
CLOSING = regex.compile(r"</(?:think|thinking|reasoning)>|\[/THINK\]|<channel\|>")


def is_thinking(text: str) -> bool:
    """Whether the text opens a thought, and has not closed it."""
    return bool(OPENING.match(text)) and not CLOSING.search(text)


def after_thought(text: str) -> str:
    """What follows the reasoning. Its opening mark may be missing, since some templates write that."""
    pieces = CLOSING.split(text, maxsplit=1)
    return pieces[1].lstrip() if len(pieces) > 1 else text
