"""A prompt as a conversation, in the model's own chat template."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from jinja2 import TemplateError

from icltools.core.errors import UserError
from icltools.data.tasks.template import Prompt, after_thought

HIDDEN = "\U0010fffd"
"""A private-use character that stands in for special-token text, and for the reply."""
NO_THINKING = {"enable_thinking": False, "thinking": False}
DATE = datetime(2024, 7, 26)
"""The one that Llama 3.1's template has built in."""
FIXED_CLOCK = "{% macro strftime_now(form) %}{{ form FILTERS }}{% endmacro %}\n".replace(
    "FILTERS",
    "".join(f"|replace('%{c}', '{DATE.strftime(f'%{c}')}')" for c in [*"aAbBcdeFHIjmMpSTxXyYZ", "-d"]),
)
"""Put in front of a template, it hides the real clock. A template's variables can't be functions."""


@dataclass(frozen=True)
class Conversation:
    pieces: list[str]
    """Up to the last reply: in turn the template's text, and a user's that looks like a special token."""
    space: str
    """Between that and the reply."""
    ending: str
    """What closes the reply."""


def empty_thought(opened: str, finished: str) -> str:
    """The closed thought that a template puts before a new reply and not before a finished one, if any.

    `opened` is a conversation that waits for its reply, and `finished` the same up to a finished reply.
    """
    extra = opened.removeprefix(finished)
    is_closed_thought = opened.startswith(finished) and extra.strip() and not after_thought(extra)
    return extra if is_closed_thought else ""


class Chat:
    def __init__(self, tokenizer: Any, system: str | None) -> None:
        if not tokenizer.chat_template:
            raise UserError("this model has no chat template; give --no-chat")
        self.tokenizer, self.system = tokenizer, system
        self._template = FIXED_CLOCK + tokenizer.get_chat_template()
        specials = {str(token) for token in tokenizer.added_tokens_decoder.values() if token.special}
        self._special = re.compile("|".join(map(re.escape, sorted({*specials, HIDDEN}, reverse=True))))
        question, reply = {"role": "user", "content": "a"}, {"role": "assistant", "content": HIDDEN}
        self.thought = empty_thought(
            self._text([question], add_generation_prompt=True),
            self._text([question, reply]).partition(HIDDEN)[0],
        )

    def _text(self, messages: list[dict[str, str]], add_generation_prompt: bool = False) -> str:
        try:
            return self.tokenizer.apply_chat_template(
                messages,
                chat_template=self._template,
                tokenize=False,
                add_generation_prompt=add_generation_prompt,
                **NO_THINKING,
            )
        except TemplateError as error:
            raise UserError(
                f"the model's chat template refuses these turns ({error}); drop --system"
            ) from None

    def render(self, prompt: Prompt) -> Conversation:
        """Each demo is a user's turn and the assistant's reply.

        The last reply is rendered as a finished one too: a template's own opening for a reply may lack the
        space that its finished replies have, or start a thought.
        """
        contents = [*prompt.contents, HIDDEN]
        hidden = [found for content in contents for found in self._special.findall(content)]
        messages = [{"role": "system", "content": self.system}] if self.system else []
        messages += [
            {"role": ("user", "assistant")[i % 2], "content": self._special.sub(HIDDEN, content)}
            for i, content in enumerate(contents)
        ]
        *shown, after = self._text(messages).split(HIDDEN)
        if len(shown) != len(hidden):
            raise UserError("the model's chat template leaves out or repeats a turn; give --no-chat")
        *pieces, last, _ = (piece for pair in zip(shown, hidden, strict=True) for piece in pair)
        last += self.thought + prompt.reply_start
        opening, closer = last.rstrip(" "), self._special.search(after)
        ending = prompt.closing.rstrip() + (after[: closer.end()] if closer else after)
        return Conversation([*pieces, opening], last[len(opening) :], ending)
