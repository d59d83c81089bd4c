"""Prompts and their answers as tokens, exactly as tokenising each whole string would give them."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

from icltools.core.errors import RecordError, UserError
from icltools.data.tasks.template import Prompt
from icltools.models.local.chat import Chat

Tokens = tuple[int, ...]

OVERLAP_CHARACTERS = 48
AGREEING_TOKENS = 3


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    length = min(len(first), len(second))
    skip = max(length - 8, 0)  # long sequences nearly always part near the end
    start = skip if first[:skip] == second[:skip] else 0
    return bisect_left(
        range(length), True, start, key=lambda i: first[start : i + 1] != second[start : i + 1]
    )


class Encoder:
    def __init__(self, tokenizer: Any, *, chat: bool = False, system: str | None = None) -> None:
        if system and not chat:
            raise UserError("--system needs --chat")
        self.tokenizer = tokenizer
        self.chat: Any = Chat(tokenizer, system) if chat else None
        self._encode = lru_cache(maxsize=4096)(self.encode)
        bare, wrapped = self.encode("a"), tokenizer.encode("a")
        self.opening = tuple(wrapped[: wrapped.index(bare[0])])  # a BOS, if the tokenizer wants one

    def encode(self, text: str, specials: bool = False) -> Tokens:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=not specials))

    def split(self, prompt: Prompt, answers: Sequence[str]) -> tuple[Tokens, tuple[Tokens, ...]]:
        """The tokens that all of `prompt + answer` share with the prompt, and the rest of each.

        A token that spans the join counts as the answer's. Where one answer begins another, each takes in
        what ends it in the prompt.
        """
        ended = prompt.ends(answers)
        if self.chat:
            talk = self.chat.render(prompt)
            text = "".join(talk.pieces)
            tokens = sum((self.encode(piece, specials=not i % 2) for i, piece in enumerate(talk.pieces)), ())
            spaced = (
                answers if prompt.reply_start else [talk.space + answer.lstrip(" ") for answer in answers]
            )
            replies = [answer + talk.ending if ended else answer for answer in spaced]
            wholes = [self._extend(text, tokens, reply, specials=True) for reply in replies]
        else:
            context = prompt.context
            text = context + prompt.question
            tokens = self._extend(context, self._encode(context), prompt.question)
            wholes = [
                self._ended(prompt, text, tokens, answer) if ended else self._extend(text, tokens, answer)
                for answer in answers
            ]
            tokens, wholes = self.opening + tokens, [self.opening + whole for whole in wholes]
        start = min((shared_length(tokens, whole) for whole in wholes), default=len(tokens))
        rests = tuple(whole[start:] for whole in wholes)
        if not start:
            raise RecordError("the prompt is empty; give the template some words of its own")
        alike = not prompt.open_ended and any(b[: len(a)] == a for a, b in pairwise(sorted(rests)))
        if alike or not all(rests):
            raise UserError(f"the tokenizer cannot tell the label words {list(answers)} apart; choose others")
        return tokens[:start], rests

    def _ended(self, prompt: Prompt, text: str, tokens: Tokens, answer: str) -> Tokens:
        """With the answer and its ending. A blank line has other tokens at the end of a text than inside it,
        so they are taken from a text in which another question follows."""
        ended = answer + prompt.closing + prompt.separator
        last = self._extend(text, tokens, ended)
        inside = self._extend(text, tokens, ended + prompt.question[:OVERLAP_CHARACTERS])
        end = shared_length(last, inside)
        start = max(end - 1, 0)
        wanted = len(self.tokenizer.decode(last[start:]))
        while end < len(inside) and len(self.tokenizer.decode(inside[start:end])) < wanted:
            end += 1
        return inside[: end + 1] if ended == answer else inside[:end]

    def _extend(self, text: str, tokens: Tokens, more: str, *, specials: bool = False) -> Tokens:
        """The tokens of `text + more`, given those of `text`: only the seam is tokenised again."""
        seam = text[-OVERLAP_CHARACTERS:]
        before, after = self._encode(seam, specials), self._encode(seam + more, specials)
        kept = shared_length(before, after)
        dropped = len(before) - kept
        # The seam starts in mid-word, so trust it only once it has fallen in step with the whole text.
        check = dropped + AGREEING_TOKENS
        if kept > AGREEING_TOKENS and tokens[-check:] == before[-check:]:
            return tokens[: len(tokens) - dropped] + after[kept:]
        return self.encode(text + more, specials)
