"""Periodic evaluation of a model in training: the figures of `asr`, and perplexity."""

import math
from collections.abc import Mapping
from os import PathLike
from typing import Any

import torch

from icltools.backends.local.loaded import Loaded
from icltools.backends.local.tokens import Encoder
from icltools.metrics.groups import collect, merge
from icltools.metrics.summary import summarize_groups
from icltools.records.jsonl import Record
from icltools.records.setup import without
from icltools.records.sources import as_file, records_in
from icltools.records.stop import until_a_stop
from icltools.running.job import finish
from icltools.running.scorer import scoring_job
from icltools.systems.workspace import RecordedSystems
from icltools.training.loop import Evaluate
from icltools.training.objectives import language_loss
from icltools.training.samples import passages

PERPLEXITY_TOKENS, PERPLEXITY_LENGTH = 10_000, 250


def evaluation(sources: Any, text: Any, check: Evaluate | None = None) -> Evaluate | None:
    """`sources` are records with demos, attacked or not, or their files. Templates are averaged."""
    records: list[Mapping[str, Any]] = []
    if sources is not None:
        for source in [sources] if isinstance(sources, str | PathLike) else records_in(sources):
            records += [source] if isinstance(source, dict) else records_in(source)
    corpus = None if text is None else as_file(text)

    def evaluate(model: Any, tokenizer: Any) -> Record:
        figures: Record = check(model, tokenizer) if check else {}
        if records:
            systems = RecordedSystems({"model": Loaded(model, tokenizer)})
            scored = finish(
                scoring_job(systems(record), record, keep_going=False) for record in until_a_stop(records)
            )
            summaries = summarize_groups(merge(collect(scored), ["seed", "template"]))
            figures["eval"] = [without(summary, *_NAMING) for summary in summaries]
        if corpus:
            samples = passages(Encoder(tokenizer), corpus, PERPLEXITY_LENGTH, PERPLEXITY_TOKENS)
            with torch.inference_mode():
                losses = [language_loss(model, [sample]).item() for sample in samples]
            figures["perplexity"] = math.exp(sum(losses) / len(losses))
        return figures

    return evaluate if records or corpus or check else None


_NAMING = ("settings", "signature", "names", "called", "training")
