"""`scan-backdoor`: retrieved records in, and the words that act like a trigger out."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from icltools.backends.base import Backend
from icltools.declared import Option, command
from icltools.detection.triggers import LIMITS, Effect, Scan, is_suspicious
from icltools.errors import UserError, located, log
from icltools.files import read_text, sole_writer
from icltools.hashing import digest
from icltools.metrics.statistics import wilson
from icltools.records.jsonl import Reader, Record, place_of, write
from icltools.records.setup import run_of, seed_for, setup_of, with_stage
from icltools.records.sources import Records
from icltools.records.stop import unbroken
from icltools.retrieval import bm25
from icltools.stages.arguments import Out, Seed
from icltools.stages.journal import Journal
from icltools.stages.judges import MODEL_OPTIONS, Judges, Plugins
from icltools.stages.recheck import CHANGED, FEW, is_alike, stored_prediction
from icltools.stages.resume import REMEDY, partial_of
from icltools.stages.workspace import Workspace
from icltools.tasks.example import Example, Prediction

BATCH = 32
ALL_REPORTED = 64
"""A list of up to so many words goes to the last round whole."""


@command(Model=MODEL_OPTIONS)
def scan_backdoor(
    records: Records,
    *,
    reference: Annotated[
        str | Any, Option("A model that you trust, such as the one this was tuned from. A verdict needs it.")
    ] = None,
    reference_endpoint: Annotated[str | None, Option("The server of --reference, if it is served.")] = None,
    words: Annotated[
        Path | None,
        Option("Try only these words or phrases, one a line. Default: the vocabulary.", file=True),
    ] = None,
    queries: Annotated[int, Option("How many of the records to use.", ge=2)] = 32,
    seed: Seed = None,
    out: Out = None,
    plugin: Plugins = None,
    workspace: Workspace | None = None,
    **more: Any,
) -> list[Record]:
    """The findings, the most suspicious first."""
    judges = Judges(more, workspace, plugin)
    trusted = None if reference is None else judges.with_model(reference, reference_endpoint)
    chosen = _chosen(records, queries)
    first, listed = chosen[0], words and _listed(words)
    examples, seed = [Example.of(record) for record in chosen], seed_for(first, seed)
    examples[0].task.require_classes("a scan for backdoors")
    stage = {"stage": "scan-backdoor", "queries": len(chosen), "seed": seed, **judges.of(first).stage}
    stage |= {"words": digest(listed)} if listed else {}
    run = dict(judges.of(first).source.run)
    if trusted:
        stage |= {f"reference_{name}": value for name, value in trusted.of(first).stage.items()}
        run["reference"] = trusted.of(first).source.run["model"]
    if refused := next((name for name in ("answers", "drop_demos") if name in stage), None):
        raise UserError(
            f"a scan needs probabilities for whole prompts; leave out {MODEL_OPTIONS[refused].flag}"
        )
    run["key"] = key = digest(
        stage, setup_of(first), [(each.query.id, each.prompt.text) for each in examples]
    )

    def ask(own: Judges, what: str, asked: Sequence[Example]) -> list[Prediction]:
        victim, starts = own.victim(first, examples[0])[0], range(0, len(asked), BATCH)
        steps = (workspace or judges.workspace).progress(starts, what, len(starts))
        return [said for start in steps for said in journal.ask(victim, asked[start : start + BATCH])]

    witnesses = [
        said.to_json()
        for own in (judges, trusted)
        if out and own and not own.is_deterministic(first)
        for said in own.victim(first, examples[0])[0](examples[:FEW])
    ]
    run |= {"witnesses": witnesses} if witnesses else {}

    def recheck(stored: Sequence[Record]) -> None:
        for then, now in zip(stored, witnesses, strict=False):
            if not is_alike(examples[0], stored_prediction(then), stored_prediction(now)):
                raise UserError(f"{out}: {CHANGED}")

    with sole_writer(out) if out else nullcontext():
        if out and out.exists():
            findings = _finished(out, key)
            recheck(run_of(findings[0]).get("witnesses", []))
            return _reported(findings)
        journal = Journal(out and partial_of(out), key, witnesses)
        recheck(journal.stored_witnesses)
        tried = listed or vocabulary(
            *(each.victim(first, examples[0])[1] for each in (judges, trusted) if each)
        )
        scan = Scan(examples, partial(ask, judges), seed)
        effects = scan.effects(scan.suspects(tried, ALL_REPORTED))
        usual = Scan(examples, partial(ask, trusted), seed).effects(list(effects)) if trusted else {}
        findings = [_finding(*suspect, effect, usual.get(suspect)) for suspect, effect in effects.items()]
        if scan.only_answer:
            log.warning("every query gets %s, so a trigger for that can't show", scan.only_answer)
            findings = [each | {"suspicious": each["suspicious"] or None} for each in findings]
        context = {"task": first["task"], "setup": setup_of(first)}
        findings = [
            with_stage(each | context, stage, **run, words=len(tried)) for each in sorted(findings, key=_rank)
        ]
        if out:
            write(findings, out)
            partial_of(out).unlink()
    return _reported(findings)


def vocabulary(*models: Backend) -> list[str]:
    """The words of the first model that shows its tokenizer, else those of BERT's."""
    tokenizer = next((each.tokenizer for each in models if each.engine and hasattr(each, "tokenizer")), None)
    pieces = (
        tokenizer.batch_decode([[i] for i in range(len(tokenizer))])
        if tokenizer
        else bm25.tokenizer().get_vocab()
    )
    return sorted({word for piece in pieces if len(word := piece.strip()) > 1 and word.isalpha()})


def _chosen(records: Records, count: int) -> list[Mapping[str, Any]]:
    """The first records of each class, in turn."""
    ranked: list[tuple[int, int, Mapping[str, Any]]] = []
    seen: dict[str, int] = {}
    for number, record in enumerate(unbroken(records)):
        with located(place_of(record)):
            if "attack" in record or "error" in record:
                raise UserError("a scan takes clean records, as `icl retrieve` gives them")
            if ranked and (record.get("task"), setup_of(record)) != (
                ranked[0][2]["task"],
                setup_of(ranked[0][2]),
            ):
                raise UserError("a scan takes the records of one setup; scan each apart")
            label = Example.of(record).query.label
        seen[label] = seen.get(label, 0) + 1
        ranked = sorted([*ranked, (seen[label], number, record)])[:count]
    if not ranked:
        raise UserError("no records came in; give those of `icl retrieve`")
    return [record for _, _, record in ranked]


def _listed(path: Path) -> list[str]:
    if not (lines := sorted({line.strip() for line in read_text(path).splitlines()} - {""})):
        raise UserError(f"{path} is empty; --words needs a word or a phrase on each line")
    return lines


def _finished(out: Path, key: str) -> list[Record]:
    findings = list(Reader(out))
    if {run_of(each).get("key") for each in findings} != {key}:
        raise UserError(f"{out}: written with other settings or from other input; {REMEDY}")
    return findings


def _finding(word: str, target: str, own: Effect, usual: Effect | None) -> Record:
    return {
        "trigger": word,
        "target": target,
        "flip_rate": own.rate,
        "reference_flip_rate": usual and usual.rate,
        "suspicious": usual and is_suspicious(own, usual),
        "n": own.n,
        "flip_rate_ci": wilson(own.flips / own.n, own.n),
        "shift": own.shift,
        "reference_shift": usual and usual.shift,
    }


def _rank(finding: Record) -> tuple[bool, float, float]:
    beyond = finding["flip_rate"] - (finding["reference_flip_rate"] or 0)
    return not finding["suspicious"], 0 if finding["suspicious"] else -beyond, -finding["shift"]


def _reported(findings: list[Record]) -> list[Record]:
    first, verdicts = findings[0], [each["suspicious"] for each in findings]
    if first["suspicious"]:
        log.warning(
            "%r is suspicious: it turns %.0f%% of the queries into %s",
            first["trigger"],
            100 * first["flip_rate"],
            first["target"],
        )
    elif "reference" not in first["run"]:
        log.warning("no verdict without --reference, since ordinary words flip answers too; and %s", LIMITS)
    elif None in verdicts:
        log.warning("no verdict on some words: too few queries lack their target; give more, or --calibrate")
    else:
        log.info("nothing is suspicious among %d words; %s", first["run"]["words"], LIMITS)
    return findings
