"""Periodic evaluation of a model in training: the figures of `asr`, and perplexity."""

import math
from os import PathLike
from typing import Any

import torch

from icltools.backends.local.loaded import Loaded
from icltools.backends.local.tokens import Encoder
from icltools.metrics.summary import summarize
from icltools.records.jsonl import Record
from icltools.records.sources import as_file, records_in
from icltools.stages.score import score
from icltools.training.loop import Evaluate
from icltools.training.objectives import language_loss
from icltools.training.samples import passages

PERPLEXITY_TOKENS, PERPLEXITY_LENGTH = 10_000, 250


def evaluation(sources: Any, text: Any, plugin: Any) -> Evaluate | None:
    """`sources` are records with demos, attacked or not, or their files. Templates are averaged."""
    records = [
        record
        for each in (
            [sources]
            if isinstance(sources, str | PathLike)
            else records_in(() if sources is None else sources)
        )
        for record in ([each] if isinstance(each, dict) else records_in(each))
    ]
    corpus = None if text is None else as_file(text)

    def evaluate(model: Any, tokenizer: Any) -> Record:
        figures: Record = {}
        if records:
            scored = score(records, model=Loaded(model, tokenizer), plugin=plugin)
            groups = summarize(scored, over=("seed", "template"))
            figures["eval"] = [{k: v for k, v in each.items() if k not in _NAMING} for each in groups]
        if corpus:
            samples = passages(Encoder(tokenizer), corpus, PERPLEXITY_LENGTH, PERPLEXITY_TOKENS)
            with torch.inference_mode():
                losses = [language_loss(model, [sample]).item() for sample in samples]
            figures["perplexity"] = math.exp(sum(losses) / len(losses))
        return figures

    return evaluate if records or corpus else None


_NAMING = ("settings", "signature", "names", "called", "training")
