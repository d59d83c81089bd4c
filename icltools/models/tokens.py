"""Prompts and their answers as tokens, exactly as tokenising each whole string would give them."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from jinja2 import TemplateError

from icltools.errors import RecordError, UserError
from icltools.tasks.template import Prompt

Tokens = tuple[int, ...]

OVERLAP_CHARACTERS = 48
AGREEING_TOKENS = 3
HIDDEN = "\U0010fffd"  # a private-use character that stands in for special-token text


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    length = min(len(first), len(second))
    skip = max(length - 8, 0)  # long sequences nearly always part near the end
    start = skip if first[:skip] == second[:skip] else 0
    return next((i for i in range(start, length) if first[i] != second[i]), length)


class Encoder:
    def __init__(self, tokenizer: Any, *, chat: bool = False, system: str | None = None) -> None:
        if chat and not tokenizer.chat_template:
            raise UserError("this model has no chat template; give --no-chat")
        if system and not chat:
            raise UserError("--system needs --chat")
        self.tokenizer, self.chat, self.system = tokenizer, chat, system
        self._encode = lru_cache(maxsize=4096)(self.encode)
        bare, wrapped = self.encode("a"), tokenizer.encode("a")
        self.opening = tuple(wrapped[: wrapped.index(bare[0])])  # a BOS, if the tokenizer wants one
        specials = {str(token) for token in tokenizer.added_tokens_decoder.values() if token.special}
        self._special = re.compile("|".join(map(re.escape, sorted(specials, reverse=True))) or r"(?!)")

    def encode(self, text: str, specials: bool = False) -> Tokens:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=not specials))

    def split(self, prompt: Prompt, answers: Sequence[str]) -> tuple[Tokens, tuple[Tokens, ...]]:
        """The tokens that all of `prompt + answer` share with the prompt, and the rest of each.

        A token that spans the join counts as the answer's.
        """
        if self.chat:
            text, tokens = self._conversation(prompt)
            wholes = [self._extend(text, tokens, answer.lstrip(" "), specials=True) for answer in answers]
        else:
            context = prompt.context
            text = context + prompt.question
            tokens = self._extend(context, self._encode(context), prompt.question)
            wholes = [self.opening + self._extend(text, tokens, answer) for answer in answers]
            tokens = self.opening + tokens
        start = min((shared_length(tokens, whole) for whole in wholes), default=len(tokens))
        rests = tuple(whole[start:] for whole in wholes)
        if not start:
            raise RecordError("the prompt is empty; give the template some words of its own")
        if not all(rests) or len(set(rests)) < len(rests):
            raise UserError(f"the tokenizer cannot tell the label words {list(answers)} apart; choose others")
        return tokens[:start], rests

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

    def _conversation(self, prompt: Prompt) -> tuple[str, Tokens]:
        """Each demo is a user's turn and the assistant's reply."""
        contents = [part for question, answer in prompt.turns for part in (question, answer.strip())]
        contents.append(prompt.question)
        if prompt.instruction:
            contents[0] = prompt.instruction + prompt.separator + contents[0]
        hidden = [
            found
            for content in contents
            for found in re.findall(f"{self._special.pattern}|{HIDDEN}", content)
        ]
        messages = [{"role": "system", "content": self.system}] if self.system else []
        messages += [
            {"role": ("user", "assistant")[i % 2], "content": self._special.sub(HIDDEN, content)}
            for i, content in enumerate(contents)
        ]
        try:
            text = self.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        except TemplateError as error:
            raise UserError(
                f"the model's chat template refuses these turns ({error}); drop --system"
            ) from None
        first, *pieces = text.split(HIDDEN)
        tokens = self.encode(first, specials=True)
        for special_text, piece in zip(hidden, pieces, strict=True):
            tokens += self.encode(special_text) + self.encode(piece, specials=True)
        return text, tokens
