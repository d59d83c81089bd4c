"""Builds the victim and the retriever that a record's setup describes."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from icltools import plugins
from icltools.defenses import DEFENSES, Defense
from icltools.errors import UserError, choose
from icltools.hashing import digest
from icltools.models.settings import LOCAL, ModelSettings, content_name, training_facts
from icltools.options import Options
from icltools.records.rules import RULES, rules
from icltools.records.setup import MODEL_SETTINGS, Stage, last_stage, run_of, stages_of, without
from icltools.records.text import has_marks
from icltools.retrieval import METHODS
from icltools.retrieval.knn import ALPHA
from icltools.retrieval.selection import Retriever, Shots
from icltools.tasks.catalog import task_of
from icltools.tasks.example import Example, Victim
from icltools.tasks.pool import Pool
from icltools.tasks.template import overlap

if TYPE_CHECKING:
    from icltools.models.language_model import LanguageModel


@dataclass(frozen=True)
class Scoring:
    """The options of `score`. None stands for the record's last setting, else the environment's."""

    model: str | None = None
    revision: str | None = None
    calibrate: bool | None = None
    chat: bool | None = None
    system: str | None = None
    dtype: str | None = None
    int8: bool | None = None
    drop_demos: bool | None = None
    device: str | None = None
    threads: int | None = None
    engine: str = "auto"
    batch_tokens: int | None = None
    cache_mb: int | None = None
    trust_remote_code: bool = False
    plugin: Sequence[str] | None = None


@dataclass(frozen=True)
class Judge:
    """A model with its settings resolved, and not yet loaded."""

    model: ModelSettings
    stage: Mapping[str, Any]
    """What can change a result."""
    run: Mapping[str, Any]


class Pipeline:
    def __init__(self, scoring: Scoring, loaded: "LanguageModel | None" = None) -> None:
        choose("engine", scoring.engine, dict.fromkeys(("auto", "plain")))
        for name in [scoring.plugin] if isinstance(scoring.plugin, str) else scoring.plugin or ():
            if ":" not in name and not Path(name).is_dir():
                raise UserError(f"--plugin {name}: name it as the record does, as FILE.py:NAME")
            plugins.allow(name)
        self.scoring, self._loaded = scoring, loaded
        self._judges: dict[str, Judge] = {}
        self._models: dict[ModelSettings, LanguageModel] = {}
        self._victims: dict[tuple[ModelSettings, str], Victim] = {}

    def judge(self, record: Mapping[str, Any]) -> Judge:
        last = last_stage(record, "score", "attack")
        last, path = {key: last.get(key) for key in MODEL_SETTINGS}, run_of(record).get("model")
        if (key := digest(last, path)) not in self._judges:
            self._judges[key] = _resolve(self.scoring, last, path)
        judge = self._judges[key]
        return replace(judge, stage={**judge.stage, **_answer_rules(record)})

    def model(self, judge: Judge) -> "LanguageModel":
        from icltools.models.language_model import LanguageModel

        if judge.model not in self._models:
            self._models[judge.model] = self._loaded or LanguageModel.load(judge.model)
        return self._models[judge.model]

    def victim(self, record: Mapping[str, Any], example: Example) -> Victim:
        """The same object for every record that is judged alike, so that their queries share a batch."""
        from icltools.predict.generation import Generation
        from icltools.predict.icl import InContext
        from icltools.predict.knn import NearestAnchors

        judge, defenses, retrieval = (
            self.judge(record),
            stages_of(record, "defend"),
            last_stage(record, "retrieve"),
        )
        anchored = retrieval.get("method") == "knn" or any(demo.anchor for demo in example.demos)
        knn = (retrieval.get("alpha", ALPHA), retrieval.get("neighbours")) if anchored else None
        key = judge.model, digest(judge.stage["calibrate"], bool(example.task.classes), knn, defenses)
        if key not in self._victims:
            icl = InContext(self.model(judge), judge.stage["calibrate"])
            victim: Victim = NearestAnchors(icl, *knn) if knn else icl
            if not example.task.classes:
                victim = Generation(icl.model)
            self._victims[key] = defended(record, victim)
        return self._victims[key]


def _answer_rules(record: Mapping[str, Any]) -> dict[str, int]:
    task = task_of(record)
    template = task.template(last_stage(record, "prompt").get("template", "default"))
    return rules(labels_rule=overlap(template.answers), stop_rule=not task.classes)


def _resolve(scoring: Scoring, last: Mapping[str, Any], path: str | None) -> Judge:
    import torch

    from icltools.models.loading import caps_attention, commit_of, resolve_device, resolve_dtype

    if scoring.threads:
        torch.set_num_threads(scoring.threads)
    model = scoring.model or _recorded_model(last["model"], path) or os.environ.get("ICL_MODEL")
    if not model:
        raise UserError("no model is named; give --model, or set ICL_MODEL")
    name, device = content_name(model), resolve_device(scoring.device)
    given = {key: last[key] if (flag := getattr(scoring, key)) is None else flag for key in MODEL_SETTINGS}
    stage: dict[str, Any] = {
        "model": name,
        "revision": commit_of(model, given["revision"] if name == last["model"] else scoring.revision),
        "dtype": resolve_dtype(given["dtype"], device),
        "calibrate": bool(given["calibrate"]),
        "chat": bool(given["chat"]),
        "system": (given["system"] if given["chat"] else scoring.system) or None,
        "int8": given["int8"] or None,
        "drop_demos": given["drop_demos"] or None,
    }
    stage = {key: value for key, value in stage.items() if value is not None}
    adapted = Path(model, "adapter_config.json").exists() and stage["dtype"] != "fp32"
    stage |= rules(
        chat_rule=stage["chat"], logits_rule=adapted or caps_attention(model, stage.get("revision"))
    )
    settings = ModelSettings(
        model,
        device=device,
        **{key: stage[key] for key in ("revision", "dtype", "chat", "system", "int8") if key in stage},
        **{key: getattr(scoring, key) for key in ("engine", "trust_remote_code", "batch_tokens", "cache_mb")},
    )
    place = str(Path(model).resolve()) if name.startswith(LOCAL) else model
    return Judge(settings, stage, {"model": place, "device": device, "training": training_facts(model)})


def _recorded_model(name: str | None, path: str | None) -> str | None:
    if not name or not name.startswith(LOCAL):
        return name
    if not path or content_name(path) != name:
        raise UserError(f"the model folder {path} has moved or changed since the last stage; give --model")
    return path


def defended(record: Mapping[str, Any], victim: Victim) -> Victim:
    for stage in reversed(stages_of(record, "defend")):
        _check_code(stage)
        victim = build_defense(stage["method"], without(stage, "stage", "method", "code"))[0](victim)
    return victim


def build_defense(method: str, given: Mapping[str, Any]) -> tuple[Defense, Stage]:
    options = Options(f"the defence {method}", given)
    defense = plugins.load("defence", method, DEFENSES)(options)
    options.refuse_unread()
    return defense, {"stage": "defend", "method": method, **plugins.identity(method), **options.used}


def build_retriever(
    pool: Pool, method: str, shots: Shots, given: Mapping[str, Any], device: str | None = None
) -> tuple[Retriever, Stage]:
    options = Options(f"the retriever {method}", given, device)
    built = plugins.load("retriever", method, METHODS)(options)
    options.refuse_unread()
    retriever = Retriever(built, pool, shots)
    stage = {
        "stage": "retrieve",
        "method": method,
        **plugins.identity(method),
        "shots_per_class" if shots.per_class else "shots": shots.count,
        **pool.identity,
        "family_rule": shots.family_rule,
        **options.used,
        **rules(match_rule=any(has_marks(row.text) for row in pool.rows)),
    }
    return retriever, stage


class Retrievers:
    """The retrievers that gave records their demos, built again for an attack."""

    def __init__(self, pool: Path | None, device: str | None) -> None:
        self._pool, self._device = pool, device
        self._read = cache(Pool.read)
        self._built: dict[str, tuple[Retriever, Stage]] = {}

    def of(self, record: Mapping[str, Any]) -> Retriever:
        stage, run = last_stage(record, "retrieve"), run_of(record)
        if "pool" not in stage:
            raise UserError("this attack retrieves again, so it needs records from `icl retrieve`")
        if (key := digest(stage)) not in self._built:
            self._built[key] = self._build(stage, run)
        retriever, rebuilt = self._built[key]
        if any(stage.get(name) != rebuilt.get(name) for name in RULES):
            _check_same_demos(record, retriever)
        return retriever

    def _build(self, stage: Stage, run: Mapping[str, Any]) -> tuple[Retriever, Stage]:
        path = self._pool or Path(run.get("pool", "?"))
        if not (path.is_file() or (path.is_fifo() and self._pool)):
            raise UserError(f"the pool {path} is not there; if it has moved since `retrieve`, give --pool")
        pool = self._read(path)
        if not pool.identity.items() <= stage.items():
            raise UserError(f"the pool {path} has changed since `retrieve`; give the original as --pool")
        _check_code(stage)
        shots = Shots(stage.get("shots", 0), family_rule=stage["family_rule"])
        if "shots_per_class" in stage:
            shots = replace(shots, count=stage["shots_per_class"], per_class=True)
        given = without(
            stage,
            "stage",
            "method",
            "code",
            "shots",
            "shots_per_class",
            "family_rule",
            *pool.identity,
            *RULES,
        )
        if "embedder" in given:
            given["embedder"] = _recorded_model(given["embedder"], run.get("embedder"))
            plugins.check_allowed(given["embedder"])
        return build_retriever(pool, stage["method"], shots, given, self._device)


def _check_same_demos(record: Mapping[str, Any], retriever: Retriever) -> None:
    """Else an attack would be credited with what a correction of the retriever changed."""
    example = Example.of(record)
    (demos,) = retriever([(example.query, example.query)])
    now = [demo.id for demo in demos[run_of(record).get("dropped_demos", 0) :]]
    if now != [demo.id for demo in example.demos]:
        raise UserError(
            "retrieval has been corrected since this record got its demos; run `icl retrieve` again"
        )


def _check_code(stage: Stage) -> None:
    if ":" in stage["method"]:
        plugins.check_allowed(stage["method"], stage.get("code"))
