"""What the three training commands share: their options, and the way from those to the loop."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from icltools.backdoors.training.schedule import Run, Schedule
from icltools.core.catalog import Plugins, allow_plugins
from icltools.core.declared import Option, declared
from icltools.core.errors import UserError
from icltools.core.files import scratch
from icltools.core.jsonl import Record
from icltools.data.records import last_stage, run_of
from icltools.models.local.loaded import Loaded
from icltools.models.naming import recorded_model
from icltools.system.models import Model
from icltools.system.workspace import Workspace

Start = Annotated[str | Any, Option("Hub id or folder of the model to start from. Default: ICL_MODEL.")]


class _Common:
    model: Start = None
    plugin: Plugins = None


TRAINING_OPTIONS = declared(_Common) | declared(Schedule) | declared(Run)


def suspicious_triggers(findings: Sequence[Mapping[str, Any]]) -> list[str]:
    if not findings or not all({"trigger", "suspicious"} <= finding.keys() for finding in findings):
        raise UserError("no findings came in; pipe in those of `icl scan-backdoor`, or give --trigger")
    if not (triggers := [finding["trigger"] for finding in findings if finding["suspicious"]]):
        if any(finding["suspicious"] is None for finding in findings):
            raise UserError(
                "the scan gave no verdict; give it --reference and more queries, or give --trigger"
            )
        raise UserError("no finding is suspicious, so there is nothing to unlearn; to insist, give --trigger")
    return triggers


def scanned_weights(finding: Mapping[str, Any]) -> dict[str, Any]:
    """The very weights that were scanned."""
    stage = last_stage(finding, "scan-backdoor")
    if "model" not in stage or "dtype" not in stage:
        raise UserError("these findings name no model with weights; give --model")
    return {"model": recorded_model(stage["model"], run_of(finding).get("model"))} | (
        {"revision": stage["revision"]} if stage.get("revision") else {}
    )


def trained(
    goal: Callable[..., Any],
    out: Path,
    pace: tuple[int, float, int],
    more: Mapping[str, Any],
    workspace: Workspace | None,
    check: Callable[[Any, Any], Record] | None = None,
) -> list[Record]:
    import torch

    from icltools.backdoors.training import loop
    from icltools.backdoors.training.checks import evaluation
    from icltools.models.local.loading import load_tokenizer
    from icltools.models.local.tokens import Encoder

    if unknown := sorted(more.keys() - TRAINING_OPTIONS.keys()):
        raise UserError(f"there is no option {unknown[0]}; training also takes {', '.join(TRAINING_OPTIONS)}")
    given = {name: TRAINING_OPTIONS[name].check(value) for name, value in more.items()}
    given |= _start(given.get("model", os.environ.get("ICL_MODEL")))
    schedule = Schedule(*pace, **{name: given[name] for name in declared(Schedule) if name in given})
    run = Run(given["model"], out.resolve(), **{name: given[name] for name in declared(Run) if name in given})
    if run.threads:
        torch.set_num_threads(run.threads)
    allow_plugins(given.get("plugin"))
    evaluate = evaluation(run.eval, run.eval_corpus, check)
    objective = goal(Encoder(load_tokenizer(loop.source_of(run))), seed=schedule.seed)
    lines = loop.train(objective, schedule, run, evaluate)
    return list((workspace or Workspace()).progress(lines, "training", schedule.steps + 1))


def _start(model: Any) -> dict[str, Any]:
    """Training reads its own fp32 copy, so a model from `load_model` stays as it is."""
    options = dict(model.options) if isinstance(model, Model) else {"model": model}
    if isinstance(loaded := options["model"], Loaded):
        loaded.model.save_pretrained(folder := scratch())
        loaded.tokenizer.save_pretrained(folder)
        return {"model": str(folder)}
    if not loaded or not isinstance(loaded, str | os.PathLike):
        raise UserError("no model with weights is named; give --model, or set ICL_MODEL")
    return {"model": str(loaded)} | {k: options[k] for k in ("revision", "trust_remote_code") if k in options}
