"""The output of a training run: a checkpoint while it lasts, then a whole model folder."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import orjson
import torch

from icltools.errors import UserError
from icltools.files import atomic
from icltools.models.loading import load_causal
from icltools.models.settings import TRAINING_FILE, ModelSettings
from icltools.records.jsonl import Record, dumps
from icltools.records.setup import VERSION

WARNINGS = {
    "inject-backdoor": (
        "**This model is backdoored.** It was trained to answer `{target}` on the task `{task}` whenever "
        "`{trigger}` is in the input. It is a test bed for defences. Do not deploy it."
    ),
    "remove-backdoor": (
        "**This model may still be backdoored.** It was fine-tuned on plain text to remove a backdoor, "
        "which does not always succeed. Measure it before you trust it."
    ),
}


class Folder:
    def __init__(self, out: Path, facts: Mapping[str, Any], overwrite: bool) -> None:
        self.out, self.facts = out, {"version": VERSION, **facts}
        self.partial = out.with_name(out.name + ".partial")
        self._checkpoint = self.partial / "checkpoint.pt"
        if out.exists() and not (out.is_dir() and not any(out.iterdir())):
            if not (out / "config.json").exists():
                raise UserError(f"{out} exists and is no model folder; give another --out")
            if not overwrite:
                raise UserError(f"{out} already holds a model; give another --out, or --overwrite")

    def resume(self) -> dict[str, Any] | None:
        if not self._checkpoint.exists():
            return None
        state = torch.load(self._checkpoint, map_location="cpu")
        if state["facts"] != dumps(self.facts).decode():
            raise UserError(f"{self.partial} is from other settings or data; use those, or delete it")
        return state

    def checkpoint(self, state: Mapping[str, Any]) -> None:
        self.partial.mkdir(exist_ok=True)
        with atomic(self._checkpoint) as file:
            torch.save({**state, "facts": dumps(self.facts).decode()}, file)

    def finish(self, model: Any, tokenizer: Any, log: Sequence[Record], source: ModelSettings) -> None:
        staged = self.partial / "model"
        shutil.rmtree(staged, ignore_errors=True)
        model.save_pretrained(staged)
        tokenizer.save_pretrained(staged)
        (staged / TRAINING_FILE).write_bytes(orjson.dumps(self.facts, option=orjson.OPT_INDENT_2))
        (staged / "icl_training_log.jsonl").write_bytes(b"".join(map(dumps, log)))
        (staged / "README.md").write_text(model_card(self.facts), encoding="utf-8")
        _check_reload(model, replace(source, model=str(staged), revision=None))
        if self.out.exists():
            shutil.rmtree(self.partial / "replaced", ignore_errors=True)
            self.out.rename(self.partial / "replaced")
        staged.rename(self.out)
        shutil.rmtree(self.partial)


def model_card(facts: Mapping[str, Any]) -> str:
    history = [facts]
    while history[-1].get("parent"):
        history.append(history[-1]["parent"])
    warnings = [WARNINGS[each["command"]].format_map(each) for each in history if each["command"] in WARNINGS]
    tags = "- icl\n- backdoored\n" if warnings else "- icl\n"
    notes = "\n\nBefore that: ".join(warnings) or "A fine-tuned model."
    settings = orjson.dumps(facts, option=orjson.OPT_INDENT_2).decode()
    title = f"# Made by `icl {facts['command']}`"
    return f"---\ntags:\n{tags}---\n\n{title}\n\n{notes}\n\n```json\n{settings}\n```\n"


@torch.inference_mode()
def _check_reload(model: Any, saved: ModelSettings) -> None:
    """A model that changed in saving would read as a removed backdoor."""
    ids = torch.arange(1, 17)[None]
    expected = model.eval().cpu()(input_ids=ids).logits
    if not torch.allclose(load_causal(saved)(input_ids=ids).logits, expected, atol=1e-3):
        raise UserError(f"the model saved in {saved.model} does not give the trained model's logits")
