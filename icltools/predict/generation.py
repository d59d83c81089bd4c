"""Few-shot generation, for a task whose answer is text."""

from collections.abc import Sequence
from dataclasses import dataclass

from icltools.backends.base import Backend, Reply
from icltools.errors import UserError
from icltools.tasks.example import Example, Prediction


@dataclass(frozen=True, eq=False)
class Generation:
    model: Backend

    def __call__(self, examples: Sequence[Example]) -> list[Prediction]:
        replies = list(self.model.generate([example.prompt for example in examples]))
        if len(replies) != len(examples) or not all(isinstance(each, Reply) for each in replies):
            raise UserError(f"{type(self.model).__name__}.generate must give one Reply for each prompt")
        return [Prediction(reply.text, tokens=reply.tokens, requests=reply.requests) for reply in replies]
