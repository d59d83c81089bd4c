"""The back end for a causal model in this process."""

from collections.abc import Sequence
from typing import Any

from icltools.core.errors import RecordError
from icltools.data.answers.reading import Reply
from icltools.data.tasks import template as thoughts
from icltools.data.tasks.template import Prompt
from icltools.models.base import Backend, Question, Scores
from icltools.models.local.choice import build_engine
from icltools.models.local.engine import Request
from icltools.models.local.loading import context_window
from icltools.models.local.tokens import Encoder

SAMPLE = "The ferry left at seven, and by the time the fog had lifted we could see the whole of the island."


class LanguageModel(Backend):
    _is_deterministic = True
    distributions = True

    def __init__(
        self,
        weights: tuple[Any, Any],
        chat: bool,
        system: str | None,
        plain: bool,
        batch_tokens: int | None,
        cache_mb: int | None,
    ) -> None:
        model, tokenizer = weights
        self.model = model
        self.tokenizer, self.encoder = tokenizer, Encoder(tokenizer, chat=chat, system=system)
        self.window = context_window(model)
        sample = self.encoder.opening + self.encoder.encode(SAMPLE)[:32]
        self._engine = build_engine(model, sample, plain=plain, batch_tokens=batch_tokens, cache_mb=cache_mb)
        self.engine, self.capacity = self._engine.name, self._engine.capacity
        listed = getattr(getattr(model, "generation_config", None), "eos_token_id", None)
        self._stops = {tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [listed])}

    def request(self, question: Question) -> Request:
        near = self.encoder.split(question.near, question.answers)[0] if question.near else ()
        return Request(*self.encoder.split(question.prompt, question.answers), question.distribution, near)

    def length(self, question: Question) -> int:
        return self.request(question).length

    def score(self, questions: Sequence[Question]) -> list[Scores]:
        return self._run([self.request(question) for question in questions])

    def likelihoods(self, texts: Sequence[str]) -> list[tuple[float, int]]:
        """Each text's log-probability at the start of a line, and its number of tokens."""
        tokens = [self.encoder.encode(text) for text in texts]
        start = self.encoder.opening + self.encoder.encode("\n")
        results = self._run([Request(start, (text_tokens,)) for text_tokens in tokens])
        return [
            (result.logprobs[0], len(text_tokens))
            for result, text_tokens in zip(results, tokens, strict=True)
        ]

    def generate(self, prompts: Sequence[Prompt]) -> list[Reply]:
        contexts = [self.request(Question(prompt)).context for prompt in prompts]
        written: list[list[int]] = [[] for _ in prompts]
        costs, texts = [0] * len(prompts), [""] * len(prompts)
        full = [False] * len(prompts)
        active, is_chat = list(range(len(prompts))), self.encoder.chat is not None
        while active:
            results = self._run([Request((*contexts[i], *written[i]), distribution=True) for i in active])
            for i, result in zip(list(active), results, strict=True):
                assert result.distribution is not None
                if (token := int(result.distribution.argmax())) not in self._stops:
                    written[i].append(token)
                costs[i] += result.tokens
                texts[i] = self._text_of(written[i])
                length = len(written[i])
                full[i] = length == prompts[i].limit or len(contexts[i]) + length == self.window
                if full[i] or token in self._stops or (not is_chat and prompts[i].has_stopped(texts[i])):
                    active.remove(i)
        if is_chat:
            return [Reply(texts[i], costs[i], message=True, cut_short=full[i]) for i in range(len(prompts))]
        return [Reply(prompt.cut(texts[i]), costs[i], cut_short=full[i]) for i, prompt in enumerate(prompts)]

    def _text_of(self, tokens: list[int]) -> str:
        """Special tokens are left out, unless they mark a thought that must be told from the answer."""
        whole = self.tokenizer.decode(tokens)
        if thoughts.OPENING.match(whole):
            return whole
        return self.tokenizer.decode(tokens, skip_special_tokens=True)

    def _run(self, requests: Sequence[Request]) -> list[Scores]:
        longest = max((request.length for request in requests), default=0)
        if self.window and longest > self.window:
            raise RecordError(
                f"the prompt has {longest} tokens and the model takes {self.window}; "
                "use fewer shots, or give --drop-demos"
            )
        results = self._engine(requests)
        self.engine, self.capacity = self._engine.name, self._engine.capacity  # it may have stepped down
        return results
