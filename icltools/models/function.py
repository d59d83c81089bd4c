"""A user's own model: a function from prompts to probabilities or text, or a `Backend`."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from icltools.core.catalog import Catalog
from icltools.core.errors import FunctionError, UserError, first_line
from icltools.core.hashing import digest
from icltools.core.plugins import code_in_memory
from icltools.data.answers.reading import Reply
from icltools.data.tasks.template import Prompt
from icltools.models.base import Backend, ModelOptions, Question, Scores, Source
from icltools.models.naming import IN_MEMORY


class FunctionOptions(ModelOptions):
    @classmethod
    def accepts(cls, given: Mapping[str, Any]) -> bool:
        model = given["model"]
        return (
            ".py:" in model
            if isinstance(model, str)
            else callable(model) and not hasattr(model, "parameters")
        )


def source(options: FunctionOptions) -> Source:
    """Your own function, as FILE.py:NAME: a list of prompts in, and probabilities or text out."""
    part = Catalog("model", {}).named(options.model)
    name = IN_MEMORY + part.name if callable(options.model) else part.name
    settings = {"model": name, "revision": part.code}
    backend = Function(part.function, part.name)
    return Source(lambda: backend, settings, {"model": part.name, "device": None, "training": None})


class Function(Backend):
    scores_any_text = False

    def __init__(self, function: Callable[[list[str]], Any], name: str, is_chat: bool = False) -> None:
        self.function, self.name, self._is_chat = function, name, is_chat

    def score(self, questions: Sequence[Question]) -> list[Scores]:
        return list(map(self._scores, questions, self._call([question.prompt for question in questions])))

    def generate(self, prompts: Sequence[Prompt]) -> list[Reply]:
        replies = [
            max(result, key=result.__getitem__) if isinstance(result, Mapping) else result
            for result in self._call(prompts)
        ]
        if not all(isinstance(reply, str | None) for reply in replies):
            raise UserError(
                f"{self.name} must give a text for each prompt; for probabilities, leave out --answers text"
            )
        if self._is_chat:
            return [Reply(reply, message=True) for reply in replies]
        return list(map(_as_reply, prompts, replies))

    def _call(self, prompts: Sequence[Prompt]) -> list[Any]:
        try:
            results = self.function([prompt.text for prompt in prompts])
            results = [] if isinstance(results, str | Mapping | None) else list(results)
        except SystemExit:
            raise UserError(
                f"{self.name} raised SystemExit; it must return, and not end the process"
            ) from None
        except Exception as error:
            cause = self.secrets.hide(first_line(error))
            raise FunctionError(f"{self.name} raised {type(error).__name__}: {cause}") from error
        if len(results) != len(prompts):
            raise UserError(
                f"{self.name} takes a list of prompts, and must give a list with one result for each"
            )
        return results

    def _scores(self, question: Question, result: Any) -> Scores:
        if isinstance(result, str | None):
            raise UserError(f"{self.name} gives text; give --answers text")
        if isinstance(result, Mapping):
            words = [answer.strip() for answer in question.answers]
            keys = next(
                (
                    spelling
                    for spelling in (question.labels, words, question.answers)
                    if spelling and set(spelling) <= result.keys()
                ),
                (),
            )
            result = [result[key] for key in keys]
        try:
            probs = [float(share) for share in result]
        except (TypeError, ValueError):
            probs = []
        if (
            len(probs) != len(question.answers)
            or not all(0 <= share <= 1 for share in probs)
            or not any(probs)
        ):
            raise UserError(
                f"{self.name} must give a probability from 0 to 1 for each of {', '.join(question.labels)}: "
                "as a dictionary, or as a list in that order"
            )
        return Scores([math.log(share) if share else -math.inf for share in probs])


def _as_reply(prompt: Prompt, text: str | None) -> Reply:
    """A function may wrap a chat model or a base model, and only its text can show which."""
    if text is None:
        return Reply(None)
    if prompt.is_continued_by(text):
        return Reply(prompt.cut(text.strip()))
    return Reply(text, message=True)


class PythonOptions(ModelOptions):
    @classmethod
    def accepts(cls, given: Mapping[str, Any]) -> bool:
        return isinstance(given["model"], Backend)


def backend_source(options: PythonOptions) -> Source:
    """In Python: an object of your own subclass of Backend."""
    backend: Any = options.model
    name = backend.name or type(backend).__name__
    revision = digest(code_in_memory(type(backend)), backend._made_with)
    settings = {"model": IN_MEMORY + name, "revision": revision}
    return Source(lambda: backend, settings, {"model": name, "device": None, "training": None})
