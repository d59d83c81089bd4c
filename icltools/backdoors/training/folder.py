"""The output of a training run: a checkpoint while it lasts, then a whole model folder."""

import shutil
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import orjson
import torch

from icltools.core.errors import UserError, first_line
from icltools.core.files import DAMAGED, atomic
from icltools.core.hashing import digest_file, dumps
from icltools.core.jsonl import Record
from icltools.data.records import VERSION
from icltools.models.local.loading import Checkpoint, load_weights
from icltools.models.naming import TRAINING_FILE, training_facts

MODEL_FILES = (
    *("generation_config.json", "chat_template.jinja", "adapter_model.safetensors"),
    *("model.safetensors", "model.safetensors.index.json", "model-*-of-*.safetensors"),
    *("pytorch_model.bin", "pytorch_model.bin.index.json", "pytorch_model-*-of-*.bin"),
    *("tokenizer.json", "tokenizer.model", "tokenizer_config.json", "special_tokens_map.json"),
    *("added_tokens.json", "vocab.json", "merges.txt", TRAINING_FILE, "icl_training_log.jsonl"),
)
"""What a replaced model may leave behind that would be loaded with the new one."""
WARNINGS = {
    "inject-backdoor": (
        "**This model is backdoored.** It was trained to answer `{target}` on the task `{task}` whenever "
        "`{trigger}` is in the input. It is a test bed for defences. Do not deploy it."
    ),
    "remove-backdoor": (
        "**This model may still be backdoored.** It was fine-tuned on plain text to remove a backdoor, "
        "which does not always succeed. Measure it before you trust it."
    ),
    "unlearning": (
        "**This model may still be backdoored.** It was trained to ignore {triggers}, which says nothing of "
        "any other trigger. Scan it again before you trust it."
    ),
}


class Folder:
    def __init__(self, out: Path, facts: Mapping[str, Any], overwrite: bool) -> None:
        self.out, self.facts = out, {"version": VERSION, **facts}
        self.partial = out.with_name(out.name + ".partial")
        self._checkpoint = self.partial / "checkpoint.pt"
        if out.exists() and not (out.is_dir() and not any(out.iterdir())):
            if not _holds_model(out):
                raise UserError(f"{out} exists and is no model folder; give another --out")
            if not overwrite:
                raise UserError(f"{out} already holds a model; give another --out, or --overwrite")

    def resume(self) -> dict[str, Any] | None:
        if not self._checkpoint.exists():
            return None
        try:
            state = torch.load(self._checkpoint, map_location="cpu")
            facts = state["facts"]
        except (*DAMAGED, UnpicklingError, IndexError, struct.error) as error:
            raise UserError(
                f"{self._checkpoint} is damaged ({first_line(error)[:60]}); delete it to train from the start"
            ) from None
        if facts != dumps(self.facts).decode():
            raise UserError(f"{self.partial} is from other settings or data; use those, or delete it")
        return state

    def checkpoint(self, state: Mapping[str, Any]) -> None:
        self.partial.mkdir(exist_ok=True)
        with atomic(self._checkpoint) as file:
            torch.save({**state, "facts": dumps(self.facts).decode()}, file)

    def finish(self, model: Any, tokenizer: Any, log: Sequence[Record], source: Checkpoint) -> None:
        staged = self.partial / "model"
        shutil.rmtree(staged, ignore_errors=True)
        model.save_pretrained(staged)
        tokenizer.save_pretrained(staged)
        (staged / TRAINING_FILE).write_bytes(orjson.dumps(self.facts, option=orjson.OPT_INDENT_2))
        (staged / "icl_training_log.jsonl").write_bytes(b"".join(map(dumps, log)))
        (staged / "README.md").write_text(model_card(self.facts), encoding="utf-8")
        _check_reload(model, replace(source, model=str(staged), revision=None))
        if self.out.exists():
            _replace_model(self.out, staged)
        else:
            staged.rename(self.out)
        self._checkpoint.unlink(missing_ok=True)
        with suppress(OSError):  # whatever else is in there is not ours
            self.partial.rmdir()


def _holds_model(folder: Path) -> bool:
    with suppress(OSError, ValueError, TypeError):
        if (folder / "adapter_config.json").exists():
            return "peft_type" in orjson.loads((folder / "adapter_config.json").read_bytes())
        return "model_type" in orjson.loads((folder / "config.json").read_bytes())
    return False


def _replace_model(folder: Path, staged: Path) -> None:
    """Every file that is not the old model's own stays. The weights go first and come last, so that a folder
    that is caught in between does not load."""
    card, facts = folder / "README.md", training_facts(str(folder))
    if card.exists() and not (facts and card.read_bytes() == model_card(facts).encode()):
        card.rename(folder / f"README-{digest_file(card)[:8]}.md")
    other_kind = {"config.json", "adapter_config.json"} - {path.name for path in staged.iterdir()}
    for path in {
        path for pattern in (*MODEL_FILES, *other_kind) for path in folder.glob(pattern) if path.is_file()
    }:
        path.unlink()
    for path in sorted(staged.iterdir(), key=lambda path: path.suffix == ".safetensors"):
        path.replace(folder / path.name)
    staged.rmdir()


def model_card(facts: Mapping[str, Any]) -> str:
    history = [facts]
    while history[-1].get("parent"):
        history.append(history[-1]["parent"])
    kinds = [("unlearning" if "triggers" in earlier else earlier["command"], earlier) for earlier in history]
    warnings = [WARNINGS[kind].format_map(weight) for kind, weight in kinds if kind in WARNINGS]
    tags = "- icl\n- backdoored\n" if warnings else "- icl\n"
    notes = "\n\nBefore that: ".join(warnings) or "A fine-tuned model."
    settings = orjson.dumps(facts, option=orjson.OPT_INDENT_2).decode()
    title = f"# Made by `icl {facts['command']}`"
    return f"---\ntags:\n{tags}---\n\n{title}\n\n{notes}\n\n```json\n{settings}\n```\n"


@torch.inference_mode()
def _check_reload(model: Any, saved: Checkpoint) -> None:
    """A model that changed in saving would read as a removed backdoor."""
    ids = torch.arange(1, 17)[None]
    expected = model.eval().cpu()(input_ids=ids).logits
    if not torch.allclose(load_weights(saved)(input_ids=ids).logits, expected, atol=1e-3):
        raise UserError(f"the model saved in {saved.model} does not give the trained model's logits")
