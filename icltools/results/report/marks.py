"""A record's edits as marked pieces of text, for a terminal or a page."""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

from icltools.data.answers.base import Difference
from icltools.data.records import attack_of, clean_form
from icltools.data.row import is_choice, letter
from icltools.data.tasks.catalog import task_of
from icltools.data.tasks.example import template_of
from icltools.results.outcome import Outcome
from icltools.system.defenses.mending import INVISIBLE

Piece = tuple[str, str]
"""A text, and whether it is `kept`, `old`, `new` or a `note`."""


def marked_lines(record: Mapping[str, Any], all_demos: bool = False) -> Iterator[tuple[str, list[Piece]]]:
    """A title and its pieces for each demo that changed, then for each field of the query."""
    task, clean = task_of(record), clean_form(record)
    edits = (attack_of(record) or {}).get("edits", [])
    query, was = task.row(record), task.row(clean)
    edited = {edit["demo"] for edit in edits} - {None}
    # A row that is retrieved again has another score, and is still the same demo.
    before = [{**demo, "score": None} for demo in clean.get("demos", [])]
    for i, demo in enumerate(record.get("demos", [])):
        retrieved_anew = i not in edited and {**demo, "score": None} not in before
        if i in edited or all_demos or (retrieved_anew and not edits):
            source = task.row(clean["demos"][i] if i in edited else demo)
            pieces = [
                piece
                for name, text in {**source.texts, "label": source.label}.items()
                for piece in (
                    (_lead(name), "kept"),
                    *_pieces(text, i, name, edits),
                    (" ", "kept"),
                )
            ]
            if retrieved_anew:
                pieces = [("".join(text for text, _ in pieces).rstrip(), "new")]
            yield f"demo {i}", pieces
    now = [{**demo, "score": None} for demo in record.get("demos", [])]
    if not edits and now != before and all(demo in before for demo in now):
        yield "order of the demos", [(" ".join(str(before.index(demo)) for demo in now), "new")]
    if record.get("template_variant") != clean.get("template_variant"):
        templates = [template_of(form)[1] for form in (clean, record)]
        old, new = (repr(template.format + template.separator) for template in templates)
        yield "template", [(old, "old"), (new, "new")]
    for name, text in was.texts.items():
        moved = not edits and text != query.texts[name]
        yield (
            _title(name),
            [(text, "old"), (query.texts[name], "new")] if moved else list(_pieces(text, None, name, edits)),
        )
    for name, text in clean.get("mended_query", {}).items():
        yield f"clean {_title(name)}, as defended", list(_differences(was.texts.get(name, ""), text))
    if reply := record.get("unreadable_reply"):
        yield "unreadable reply", [(reply["text"], "kept"), (f" ({reply['cause']})", "note")]


def differences(record: Mapping[str, Any]) -> list[Difference]:
    return Outcome.of(record).differences


def _differences(old: str, new: str) -> Iterator[Piece]:
    before, after = re.findall(r"\S+\s*|\s+", old), re.findall(r"\S+\s*|\s+", new)
    for change, old_start, old_end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        yield "".join(before[old_start:old_end]), "kept" if change == "equal" else "old"
        if change != "equal":
            yield _visible("".join(after[new_start:new_end])), "new"


def _visible(text: str) -> str:
    return INVISIBLE.sub(lambda found: f"⟨U+{ord(found[0]):04X}⟩", text)


def _lead(name: str) -> str:
    """What stands before one of a demo's texts."""
    if name == "label":
        return "→ "
    return f"({_title(name)}) " if is_choice(name) else ""


def _title(name: str) -> str:
    return letter(int(name.rpartition(".")[2])) if is_choice(name) else name


def verdict(record: Mapping[str, Any]) -> str:
    def said(form: Mapping[str, Any]) -> str:
        probability = form.get("probs", {}).get(form.get("pred"))
        said = "no answer" if form.get("pred", "") is None else form.get("pred", "not scored")
        return str(said) + (f" ({probability:.2f})" if probability else "")

    right = record.get("label", record.get("target"))
    was = (attack_of(record) or {}).get("clean", {}).get("label")
    now = " or ".join(map(str, right)) if isinstance(right, list) else str(right)
    gold = f"gold {was} → {now}" if was else f"gold {now}"
    if not (attack := attack_of(record)):
        return f"{gold}; {said(record)}"
    outcome = f"{attack['recipe']}: {attack['status']}" + (
        f" ({attack['reason']})" if "reason" in attack else ""
    )
    outcome += f" by {attack['found_by']}" if "found_by" in attack else ""
    task = task_of(record)
    if attack["status"] == "success" and task.kind.contains_answer(record.get("pred"), task.row(record)):
        outcome += ", but it still contains the answer"
    change = ", ".join(map(str, differences(record))) or f"{said(attack['clean'])} → {said(record)}"
    if attack["status"] == "skipped":
        return f"{gold}; {said(record)}; {outcome}"
    return (
        f"{gold}; {change}; {outcome}, {attack['queries']} {'query' if attack['queries'] == 1 else 'queries'}"
    )


def _pieces(text: str, demo: int | None, field: str, edits: Sequence[Any]) -> Iterator[Piece]:
    done = 0
    for edit in sorted(
        (e for e in edits if (e["demo"], e["field"]) == (demo, field)), key=lambda e: e["start"]
    ):
        yield from (
            (text[done : edit["start"]], "kept"),
            (edit["old"], "old"),
            (_visible(edit["new"]), "new"),
        )
        if strange := [c for c in INVISIBLE.sub("", edit["new"]) if not c.isascii() and c not in edit["old"]]:
            yield f"({' '.join(f'U+{ord(c):04X}' for c in strange)})", "note"  # a look-alike would not show
        done = edit["start"] + len(edit["old"])
    yield text[done:], "kept"
