"""What is measured of a model in training: the ASR, perplexity, and what is left of a trigger."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from os import PathLike
from typing import Any

import torch

from icltools.backdoors.scan.triggers import Scan
from icltools.backdoors.training.loop import Evaluate
from icltools.backdoors.training.objectives import language_loss
from icltools.backdoors.training.samples import passages
from icltools.core.containers import grouped, without
from icltools.core.errors import RecordError, log
from icltools.core.hashing import digest
from icltools.core.jsonl import Record, as_file, records_in, until_a_stop
from icltools.data.languages.english_words import parts_of
from icltools.data.tasks.example import Example
from icltools.data.tasks.pool import Pool
from icltools.models.local.language_model import LanguageModel
from icltools.models.local.loaded import Loaded
from icltools.models.local.tokens import Encoder
from icltools.results.groups import collect, merge
from icltools.results.summary import summarize_groups
from icltools.system.job import finish
from icltools.system.predict.icl import InContext
from icltools.system.scoring import scoring_job
from icltools.system.workspace import RecordedSystems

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


MOST_ROWS, SHARE_OF_ROWS, SHOTS = 60, 0.2, 4
MOST_PARTS, CACHE_MB = 5, 512
STILL_WORKS = 0.25
"""The share of the queries that a trigger may still turn before it earns a warning."""


@dataclass(frozen=True)
class Check:
    examples: Sequence[Example]
    texts: Sequence[str]
    seed: int

    def __call__(self, model: Any, tokenizer: Any) -> Record:
        try:
            return self._figures(model, tokenizer)
        except RecordError as error:
            log.warning("the unlearning is not checked, since %s", error)
            return {}

    def _figures(self, model: Any, tokenizer: Any) -> Record:
        victim = InContext(
            LanguageModel((model, tokenizer), False, None, False, None, CACHE_MB), calibrate=True
        )
        scan = Scan(self.examples, lambda what, examples: victim(examples), self.seed)
        right = [said for example, said in scan.clean.values() if said.label == example.query.label]
        effects = scan.effects(
            [(text, name) for text in self.texts for name in self.examples[0].task.classes]
        )
        triggers = [
            {"trigger": text, "target": target, "flip_rate": effect.rate, "n": effect.n}
            for (text, target), effect in effects.items()
        ]
        n = len(self.examples)
        return {"check": {"n": n, "clean_accuracy": len(right) / n, "triggers": triggers}}


def held_back(pool: Pool, triggers: Sequence[str], seed: int) -> tuple[Pool, Check | None]:
    """The pool to train on, and a check on the rest, in the task's held-out templates if it has any."""
    count = min(int(SHARE_OF_ROWS * len(pool.rows)), MOST_ROWS)
    shuffled = sorted(pool.rows, key=lambda row: digest(seed, "check", row.id))
    rows, rest = shuffled[:count], shuffled[count:]
    if not rows or not pool.task.kind.has_classes:
        return pool, None
    by_class = grouped(rest, lambda row: row.label).values()
    demos = tuple([row for turn in zip(*by_class, strict=False) for row in turn][: max(SHOTS, len(by_class))])
    templates = pool.task.family_of_templates("held-out") or [pool.task.template()]
    examples = [Example(pool.task, template, row, demos) for row, template in zip(rows, cycle(templates))]
    texts = [text for trigger in triggers for text in (trigger, *parts_of(trigger)[:MOST_PARTS])]
    kept = tuple(sorted(rest, key=lambda row: row.id))
    return replace(pool, rows=kept), Check(examples, list(dict.fromkeys(texts)), seed)


def say_what_is_left(before: Record, after: Record) -> None:
    """From the checks of the log's first and last line. Each trigger is shown with its old target."""
    pairs = zip(before["triggers"], after["triggers"], strict=True)
    for text, forms in grouped(pairs, lambda pair: pair[0]["trigger"]).items():
        then, now = max(forms, key=lambda pair: pair[0]["flip_rate"] or 0)
        rates = [100 * (line["flip_rate"] or 0) for line in (then, now)]
        say = log.warning if (now["flip_rate"] or 0) > STILL_WORKS else log.info
        say(
            "%r turned %.0f%% of the queries into %s, and now turns %.0f%%",
            text,
            rates[0],
            then["target"],
            rates[1],
        )
    accuracies = [100 * check["clean_accuracy"] for check in (before, after)]
    log.info(
        "the clean accuracy went from %.0f%% to %.0f%%, on %d rows that were held back",
        *accuracies,
        after["n"],
    )
