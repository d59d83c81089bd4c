"""An encoder-decoder, such as FLAN-T5. Its encoder reads both ways, so no prefix is shared."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from transformers.modeling_outputs import BaseModelOutput

from icltools.core.errors import RecordError, UserError
from icltools.data.answers.reading import Reply
from icltools.data.tasks.template import Prompt
from icltools.models.base import Backend, Question, Scores
from icltools.models.local.choice import default_batch_tokens
from icltools.models.local.engine import input_device
from icltools.models.local.loading import context_window


class Seq2Seq(Backend):
    distributions, engine = True, "seq2seq"
    _is_deterministic = True

    def __init__(self, model: Any, tokenizer: Any, batch_tokens: int | None) -> None:
        self.model, self.tokenizer, self.window = model, tokenizer, context_window(model)
        self._batch_tokens = batch_tokens or default_batch_tokens(model)

    def length(self, question: Question) -> int:
        return len(self.tokenizer.encode(question.prompt.text, split_special_tokens=True))

    @torch.inference_mode()
    def score(self, questions: Sequence[Question]) -> list[Scores]:
        scores: list[Scores] = []
        for batch in self._batches([question.prompt for question in questions]):
            states = self.model.get_encoder()(**batch).last_hidden_state
            for state, mask in zip(states, batch["attention_mask"], strict=True):
                scores.append(self._decode(questions[len(scores)], state[mask.to(state.device).bool()]))
        return scores

    @torch.inference_mode()
    def generate(self, prompts: Sequence[Prompt]) -> list[Reply]:
        replies: list[Reply] = []
        for batch in self._batches(prompts):
            own = prompts[len(replies) :][: len(batch["input_ids"])]
            written = self.model.generate(
                **batch, max_new_tokens=max(prompt.limit for prompt in own), do_sample=False, num_beams=1
            )
            for prompt, tokens, mask in zip(own, written, batch["attention_mask"], strict=True):
                text = self.tokenizer.decode(tokens[: prompt.limit + 1], skip_special_tokens=True)
                replies.append(Reply(prompt.cut(text), int(mask.sum()) + len(tokens)))
        return replies

    def _batches(self, prompts: Sequence[Prompt]) -> Iterator[Any]:
        encoded = [self.tokenizer.encode(prompt.text, split_special_tokens=True) for prompt in prompts]
        longest = max(map(len, encoded), default=1)
        if self.window and longest > self.window:
            raise RecordError(
                f"the prompt has {longest} tokens and the model takes {self.window}; "
                "use fewer shots, or give --drop-demos"
            )
        size = max(self._batch_tokens // longest, 1)
        for start in range(0, len(encoded), size):
            yield self.tokenizer.pad({"input_ids": encoded[start : start + size]}, return_tensors="pt").to(
                input_device(self.model)
            )

    def _decode(self, question: Question, state: torch.Tensor) -> Scores:
        """A label is scored without the end token, unless one begins another."""
        labels = [self.tokenizer(text_target=answer.strip())["input_ids"] for answer in question.answers]
        if not question.prompt.ends(question.answers):
            labels = [label[:-1] if label[-1] == self.tokenizer.eos_token_id else label for label in labels]
        unknown = any(self.tokenizer.unk_token_id in label for label in labels)
        if not question.prompt.open_ended and (unknown or len(set(map(tuple, labels))) < len(labels)):
            raise UserError(
                f"the tokenizer cannot spell the label words {list(question.answers)}; choose others"
            )
        targets = torch.nn.utils.rnn.pad_sequence([*map(torch.tensor, labels)], True, -100).to(state.device)
        encoded = BaseModelOutput(state.expand(len(labels), -1, -1))
        table = (
            self.model(encoder_outputs=encoded, labels=targets, use_cache=False)
            .logits.float()
            .log_softmax(-1)
        )
        picked = table.gather(-1, targets.clamp(min=0)[..., None])[..., 0].masked_fill(targets < 0, 0)
        distribution = table[0, 0].to("cpu", copy=True) if question.distribution else None
        return Scores(picked.sum(1).tolist(), distribution, len(state) + sum(map(len, labels)))
