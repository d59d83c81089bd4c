"""Periodic evaluation of a model in training: the figures of `asr`, and perplexity."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from icltools.files import rereadable
from icltools.models.language_model import LanguageModel
from icltools.models.settings import ModelSettings
from icltools.pipeline import Pipeline, Scoring
from icltools.records.jsonl import Reader, Record
from icltools.report.summary import summarize
from icltools.stages.job import finish
from icltools.stages.score import score_jobs
from icltools.training.loop import Evaluate
from icltools.training.objectives import language_loss
from icltools.training.samples import passages

PERPLEXITY_TOKENS, PERPLEXITY_LENGTH = 10_000, 250


def evaluation(
    files: Sequence[Path], corpus: Path | None, plugin: Sequence[str] | None = None
) -> Evaluate | None:
    """`files` hold records with demos, attacked or not. The figures are averaged over their templates."""
    records = list(Reader(*files)) if files else []
    corpus = corpus and rereadable(corpus)

    def evaluate(model: Any, tokenizer: Any, settings: ModelSettings) -> Record:
        loaded, figures = LanguageModel(model, tokenizer, settings), dict[str, Any]()
        if records:
            scoring = Scoring(
                settings.model, settings.revision, dtype=settings.dtype, device=settings.device, plugin=plugin
            )
            scored = finish(score_jobs(records, Pipeline(scoring, loaded), keep_going=False))
            groups = summarize(scored, over=("seed", "template"))
            # Their settings name the model that training began from.
            figures["eval"] = [{k: v for k, v in each.items() if k not in _NAMING} for each in groups]
        if corpus:
            samples = passages(loaded.encoder, corpus, PERPLEXITY_LENGTH, PERPLEXITY_TOKENS)
            with torch.inference_mode():
                losses = [language_loss(model, [sample]).item() for sample in samples]
            figures["perplexity"] = math.exp(sum(losses) / len(losses))
        return figures

    return evaluate if records or corpus else None


_NAMING = ("settings", "signature", "names", "training")
