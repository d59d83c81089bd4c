"""Training logs as curves: the figures of each evaluation."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from icltools.backends.naming import LOCAL
from icltools.basics.errors import UserError
from icltools.records.jsonl import Record, place_of


@dataclass(frozen=True)
class Curve:
    name: str
    points: list[Record] = field(default_factory=list)
    """Each has `step`, and may have `perplexity` and the figures of `asr`."""


def set_logs_aside(lines: Iterable[Mapping[str, Any]], curves: list[Curve]) -> Iterator[Mapping[str, Any]]:
    """Passes records on, and adds the lines of training logs to `curves`. Namesakes are numbered."""
    seen = Counter[str]()
    for line in lines:
        if "task" in line or "step" not in line:
            yield line
            continue
        if "training" in line:
            seen[name := trained_name(line["training"])] += 1
            curves.append(Curve(name if seen[name] == 1 else f"{name} ({seen[name]})"))
        elif not curves:
            raise UserError(f"{place_of(line)}: this training log lacks its first line; give the whole file")
        general = {key: line[key] for key in ("step", "perplexity") if key in line}
        if "eval" in line or "perplexity" in line:
            curves[-1].points.extend({**general, **figures} for figures in line.get("eval", [{}]))


def trained_name(facts: Mapping[str, Any]) -> str:
    start = trained_name(facts["parent"]) if facts.get("parent") else facts["model"]
    start = "a local model" if start.startswith(LOCAL) else start
    if facts["command"] == "inject-backdoor":
        form = "varied prompts" if facts["vary_prompts"] else "one prompt"
        return f"{start}, {form}, {facts['objective']}, {facts['steps']} steps"
    if "triggers" in facts:
        return f"{start}; {', '.join(facts['triggers'])} unlearnt"
    if facts["command"] == "remove-backdoor":
        return f"{start}; removal on {facts['corpus'][:6]} at {facts['learning_rate']:g}"
    return f"{start}, fine-tuned{'' if facts['variants'] == 'none' else ' with variants'}"
