"""ONION (Qi et al. 2021): a word is dropped if the text is far less perplexing without it."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Annotated

import regex

from icltools.core.declared import Option
from icltools.core.errors import UserError
from icltools.core.files import atomic, cache_dir
from icltools.core.hashing import digest
from icltools.core.traits import declares
from icltools.data.row import Row
from icltools.data.tasks.example import Example
from icltools.data.tasks.pool import Pool
from icltools.models.naming import content_name
from icltools.system.defenses import Defense
from icltools.system.defenses.length import MAX_CHARACTERS
from icltools.system.defenses.mending import RejectOptions, mending, settled

SPAN = 48
"""The most words that are judged together, since the work grows with the square of their number."""
WORD = regex.compile(r"\S+\s*")


class PerplexityOptions(RejectOptions):
    pool: Annotated[
        Path | None, Option("Clean rows, which set the threshold. Default: the records' own pool.", file=True)
    ] = None
    threshold: Annotated[
        float | None, Option("The score over which a word goes, in place of --pool.", ge=0)
    ] = None
    false_alarms: Annotated[float, Option("Share of clean queries that may lose a word.", ge=0, le=1)] = 0.05
    rows: Annotated[int, Option("How many rows of the pool set the threshold.", ge=1)] = 100
    scorer: Annotated[str | Path, Option("The language model that gives perplexities.")] = (
        "openai-community/gpt2"
    )
    scorer_revision: Annotated[str | None, Option("Its branch, tag or commit.")] = None


@declares(threat="weights", acts_on="input", libraries=["torch", "transformers"])
def defense(options: PerplexityOptions) -> Defense:
    """Drops the query's words that stand out to a language model, as a trigger does."""
    commit, revision = _revision(options)
    options.note(scorer_revision=revision)
    if not commit and options.scorer_revision not in (None, revision):
        raise UserError(f"the folder {options.scorer} has changed since `icl defend`; run that stage again")
    options.take_seed()
    if options.threshold is None:
        _rows_and_rank(options)  # so that too small a pool shows at once
    threshold, scorer = cache(partial(threshold_of, options)), cache(partial(_scorer, options))

    def one_pass(text: str) -> str:
        words, scores = WORD.findall(text), scorer().suspicions(text)
        kept = [word for word, score in zip(words, scores, strict=True) if score <= threshold()]
        return text if len(kept) == len(words) else "".join(kept).rstrip()

    def mended(example: Example, text: str) -> str | None:
        """Each pass runs the scorer for every word, so a text of any length could hold it for hours."""
        return settled(one_pass, text) if len(text) <= MAX_CHARACTERS else None

    return mending(mended, options.reject, demos=False)


def threshold_of(options: PerplexityOptions) -> float:
    if options.threshold is not None:
        return options.threshold
    rows, rank = _rows_and_rank(options)
    key = digest(
        str(options.scorer), _revision(options)[1], rank, SPAN, "sentences", [row.texts for row in rows]
    )
    path = cache_dir("perplexity") / key
    with suppress(OSError, ValueError):
        return float(path.read_bytes())
    suspicions = _scorer(options).suspicions
    worst = [
        max((score for text in row.texts.values() for score in suspicions(text)), default=0) for row in rows
    ]
    threshold = float(max([0, *sorted(worst)][rank], 0))
    with atomic(path) as file:
        file.write(repr(threshold).encode())
    return threshold


def _rows_and_rank(options: PerplexityOptions) -> tuple[list[Row], int]:
    """The rows that set the threshold, and the place of its score among theirs."""
    if not (path := options.pool):
        raise UserError(f"{options.owner} needs --pool")
    pool, seed = options.keeper.keep(options.used["pool"], lambda: Pool.read(path)), options.take_seed()
    rows = sorted(pool.rows, key=lambda row: digest(seed, "onion", row.id))[: options.rows]
    # A new clean query is as likely to fall in any gap between the rows' scores, so this bounds its alarms.
    if (rank := math.ceil(round((1 - options.false_alarms) * (len(rows) + 1), 9))) > len(rows):
        raise UserError(
            f"{len(rows)} rows can't show so low a rate of false alarms; raise --false-alarms or --rows"
        )
    return rows, rank


def _revision(options: PerplexityOptions) -> tuple[str | None, str]:
    """The scorer's commit if it is from the hub, and what the setup names it by."""
    from icltools.models.local.loading import commit_of

    commit = options.load(commit_of, str(options.scorer), options.scorer_revision)
    return commit, commit or content_name(str(options.scorer))


def _scorer(options: PerplexityOptions) -> "Scorer":
    return options.load(Scorer, str(options.scorer), _revision(options)[0], options.device)


class Scorer:
    def __init__(self, name: str, commit: str | None, device: str | None) -> None:
        from icltools.models.local.language_model import LanguageModel
        from icltools.models.local.loading import Checkpoint, load_both, resolve_device

        weights = load_both(Checkpoint(name, commit, "fp32", resolve_device(device)))
        if weights[0].config.is_encoder_decoder:
            raise UserError(f"--scorer {name} is an encoder-decoder; give a causal model")
        self.model = LanguageModel(weights, False, None, False, 256, 128)
        self._judge = lru_cache(maxsize=4096)(self._span_suspicions)

    def suspicions(self, text: str) -> list[float]:
        """For each word, how far the log of the perplexity falls without it, times its span's tokens."""
        return [score for span in _spans(text) for score in self._judge(span)]

    def _span_suspicions(self, span: tuple[str, ...]) -> list[float]:
        if len(span) == 1:
            return [0.0]
        texts = [span, *(span[:i] + span[i + 1 :] for i in range(len(span)))]
        (total, count), *shorter = self.model.likelihoods([" ".join(words) for words in texts])
        return [count * own / length - total for own, length in shorter]


def _spans(text: str) -> Iterator[tuple[str, ...]]:
    """A long text is judged by its sentences, so that dropping a word leaves the other spans as they are."""
    words, span = [word.strip() for word in WORD.findall(text)], []
    for word in words:
        span.append(word)
        if len(span) == SPAN or (len(words) > SPAN and word.endswith((".", "!", "?"))):
            yield tuple(span)
            span = []
    if span:
        yield tuple(span)
