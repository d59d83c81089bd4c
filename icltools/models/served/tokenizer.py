"""The server's tokenizer and chat template, as `Encoder` takes them. vLLM has only the first."""

from typing import Any

from icltools.data.tasks.template import Prompt
from icltools.models.failures import RejectedError
from icltools.models.local.chat import HIDDEN, NO_THINKING, Conversation
from icltools.models.served.client import Client


def _field(client: Client, path: str, names: tuple[str, ...], **body: Any) -> Any:
    reply = client.post_to_root(path, **body)
    for name in names:
        if isinstance(reply, dict) and name in reply:
            return reply[name]
    raise RejectedError(f"the server has no {path}")


class RemoteTokenizer:
    """Each request has llama.cpp's names and vLLM's. Special tokens count, as in a served prompt."""

    def __init__(self, client: Client) -> None:
        self.client = client

    def encode(self, text: str, add_special_tokens: bool = True, **_: Any) -> list[int]:
        flags = {"add_special": add_special_tokens, "add_special_tokens": add_special_tokens}
        return _field(self.client, "/tokenize", ("tokens",), content=text, prompt=text, **flags)

    def decode(self, tokens: Any) -> str:
        return _field(self.client, "/detokenize", ("content", "prompt"), tokens=tokens)


class RemoteChat:
    def __init__(self, client: Client, system: str | None) -> None:
        self.client, self.system = client, system
        sample = Prompt("", (), "a", "")
        before, _, after = self._text(sample.messages(system, HIDDEN, "b" + HIDDEN)).partition(HIDDEN)
        opening = self._text(sample.messages(system))
        # What a finished reply has in front of it, beyond the template's opening for one, and behind it.
        self._space = (
            before[len(opening) :] if before.startswith(opening) and before[len(opening) :].isspace() else ""
        )
        self._ending = "".join(after.lstrip(" ").partition(">")[:2]) if ">" in after else after[:1]

    def render(self, prompt: Prompt) -> Conversation:
        text = self._text(prompt.messages(self.system))
        if prompt.reply_start:
            text += self._space + prompt.reply_start
        return Conversation([text], self._space, prompt.closing.rstrip() + self._ending)

    def _text(self, turns: list[dict[str, str]]) -> str:
        return _field(
            self.client, "/apply-template", ("prompt",), messages=turns, chat_template_kwargs=NO_THINKING
        )
