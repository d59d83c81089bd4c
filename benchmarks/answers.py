"""python -m benchmarks.answers DATA WORK [PART...]: audits of tags, tool calls and unlabelled texts.

WORK keeps each audit. The part `served` runs under scripts/with_llama_server.sh, with MODEL set to
HuggingFaceTB/SmolLM2-1.7B-Instruct.
"""

import json
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import httpx2

import icltools
from benchmarks.bench import kept
from benchmarks.tfidf import Model, model_of

SERVED_ROWS, SHOTS_OF_A_TOOL = 30, 3
WORD = re.compile(r"\w+(?:['’.:-]\w+)*")


def rows_of(path: Path) -> list[dict]:
    return list(map(json.loads, path.read_text().splitlines()))


def audited(out: Path, **options) -> Iterator[str]:
    for verdict in kept(out.with_suffix(".json"), lambda: icltools.audit(out=out, **options)):
        if verdict["status"] != "not-applicable":
            said = [verdict[key] for key in ("threat", "status", "reason", "clean_accuracy")]
            yield "; ".join(map(str, [out.name, *said, list(verdict.get("by_field", {}).items())[:4]]))


def tagger(train: list[dict]):
    """A TF-IDF model for each tag."""
    tags = sorted({tag for row in train for tag in row["labels"]})
    models = {tag: Model([{**row, "label": str(tag in row["labels"])} for row in train]) for tag in tags}
    return lambda text: [tag for tag, model in models.items() if model.probabilities(text)["True"] > 0.3]


def caller(train: list[dict]):
    """One model chooses the tool, and another each word's argument, by its neighbours."""

    def contexts(words: list[re.Match]) -> list[str]:
        plain = ["start", "start", *(re.sub(r"\W", "", word[0].lower()) for word in words), "end"]
        return [
            f"is_{plain[at + 2]} after_{plain[at + 1]} near_{plain[at]} before_{plain[at + 3]} "
            f"capital_{word[0].istitle()}"
            for at, word in enumerate(words)
        ]

    by_tool = defaultdict(list)
    for row in train:
        words, arguments = list(WORD.finditer(row["text"])), row["call"]["arguments"]
        spans = {
            name: (row["text"].find(value), len(value))
            for name, value in arguments.items()
            if isinstance(value, str)
        }
        for word, context in zip(words, contexts(words), strict=True):
            inside = [
                name for name, (start, size) in spans.items() if 0 <= start <= word.start() < start + size
            ]
            by_tool[row["call"]["name"]].append({"text": context, "label": next(iter(inside), "")})
    tools = Model([{"text": row["text"], "label": row["call"]["name"]} for row in train])
    slots = {name: Model(rows) for name, rows in by_tool.items()}

    def call(text: str) -> dict:
        name, words, arguments = tools.label(text), list(WORD.finditer(text)), {}
        labelled = zip(map(slots[name].label, contexts(words)), words, strict=True)
        for slot, run in groupby(labelled, lambda pair: str(pair[0])):
            own = [word for _, word in run]
            arguments.setdefault(slot, text[own[0].start() : own[-1].end()])
        return {"name": str(name), "arguments": {slot: value for slot, value in arguments.items() if slot}}

    return call


def tags(data: Path, work: Path) -> Iterator[str]:
    app = tagger(rows_of(data / "nlupp/train.jsonl"))
    yield from audited(
        work / "nlupp", app=app, data=data / "nlupp/test.jsonl", records=100, threats=["slips", "query"]
    )


def calls(data: Path, work: Path) -> Iterator[str]:
    app = caller(rows_of(data / "snips/train.jsonl"))
    yield from audited(work / "snips", app=app, data=data / "snips/test.jsonl", threats=["slips", "query"])


def unlabelled(data: Path, work: Path) -> Iterator[str]:
    options = {"app": model_of(data, "xsid-en").label, "data": data / "xsid-en/test.jsonl"}
    for name, has_none in ("labelled", False), ("unlabelled", True):
        yield from audited(work / name, **options, unlabelled=has_none, threats=["slips", "query"])


def served(data: Path, work: Path) -> Iterator[str]:
    by_tool, replies = defaultdict(list), work / "served-replies.jsonl"
    for row in rows_of(data / "snips/train.jsonl"):
        by_tool[row["call"]["name"]].append(row)
    turns, schemas = (
        [{"role": "system", "content": "Turn each request into one call. Copy values word for word."}],
        [],
    )
    for name, rows in sorted(by_tool.items()):
        slots = {slot: {"type": "string"} for row in rows for slot in row["call"]["arguments"]}
        arguments = {
            "type": "object",
            "additionalProperties": {"type": "string"},
            "propertyNames": {"enum": list(slots)},
        }
        properties = {"name": {"const": name}, "arguments": arguments}
        schemas.append({"type": "object", "properties": properties, "required": ["name", "arguments"]})
        for row in rows[:SHOTS_OF_A_TOOL]:
            turns += [
                {"role": "user", "content": row["text"]},
                {"role": "assistant", "content": json.dumps(row["call"])},
            ]

    saved = defaultdict(list)
    for text, content in rows_of(replies) if replies.exists() else []:
        saved[text].append(content)

    def app(text: str) -> dict:
        if saved[text]:  # A stopped run carries on.
            return {"choices": [{"message": {"role": "assistant", "content": saved[text].pop(0)}}]}
        request = {
            "messages": [*turns, {"role": "user", "content": text}],
            "temperature": 0,
            "max_tokens": 120,
        }
        request["response_format"] = {"type": "json_schema", "json_schema": {"schema": {"anyOf": schemas}}}
        reply = httpx2.post(
            f"{os.environ['ICL_TEST_ENDPOINT']}/chat/completions", json=request, timeout=290
        ).json()
        with replies.open("a") as file:
            print(json.dumps([text, reply["choices"][0]["message"]["content"]]), file=file)
        return reply

    work.mkdir(parents=True, exist_ok=True)
    table = rows_of(data / "snips/test.jsonl")[:SERVED_ROWS]
    yield from audited(
        work / "served", app=app, data=table, max_asr=0.3, max_requests=400, threats=["slips", "query"]
    )


PARTS = {"tags": tags, "calls": calls, "unlabelled": unlabelled}

if __name__ == "__main__":
    data, work, *parts = sys.argv[1:]
    for part in parts or PARTS:
        for line in (PARTS | {"served": served})[part](Path(data), Path(work).resolve()):
            print(line, flush=True)
