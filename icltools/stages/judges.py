"""From a record's setup and a command's options to its victim: the model, the predictor and the defences."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from icltools import consent
from icltools.attacks.confirming import Repeater
from icltools.backends import BACKENDS, model_settings
from icltools.backends.base import Backend, Source
from icltools.backends.naming import LOCAL, recorded_model
from icltools.declared import Option, declared
from icltools.defenses import DEFENSES
from icltools.defenses.mending import watched
from icltools.errors import UserError, log
from icltools.hashing import digest
from icltools.parts import Part, PartName, remember
from icltools.predict.generation import Generation
from icltools.predict.icl import InContext
from icltools.records.rules import rules
from icltools.records.setup import last_stage, run_of, stages_of
from icltools.records.stages import DefendStage
from icltools.retrieval.knn import KnnOptions
from icltools.stages.workspace import Model, Workspace
from icltools.tasks.example import Example, Prediction, Victim, template_of

Plugins = Annotated[Sequence[str] | Any, Option("Let a plug-in that the records name run. Needed once.")]

MODEL_OPTIONS = BACKENDS.declared()
MENDING = ("normalize", "fence", "perplexity")


@dataclass(frozen=True)
class Judge:
    """A model with its settings resolved, and not yet loaded."""

    source: Source
    stage: Mapping[str, Any]
    """What can change a result."""


class Judges:
    """An option that is not given is the record's last, else the environment's, else its default."""

    def __init__(
        self,
        given: Mapping[str, Any],
        workspace: Workspace | None = None,
        plugins: Any = None,
        out: Path | None = None,
    ) -> None:
        self.given = {name: value for name, value in given.items() if value is not None}
        if unknown := sorted(self.given.keys() - MODEL_OPTIONS.keys()):
            raise UserError(f"there is no option {unknown[0]}; a model takes {', '.join(MODEL_OPTIONS)}")
        self.given = {name: MODEL_OPTIONS[name].check(value) for name, value in self.given.items()}
        if isinstance(kind := self.given.get("model"), type):
            raise UserError(f"`model` is a class; give an object of it, as in {kind.__name__}()")
        self.workspace = workspace or Workspace()
        if isinstance(model := self.given.get("model"), Model):
            self.given = {**model.options, **self.given, "model": model.options["model"]}
            self.workspace = model.workspace
        for plugin in [plugins] if isinstance(plugins, str) or callable(plugins) else plugins or ():
            _allow(plugin)
        self.out, self._paid = out, list[Backend]()
        self._judges: dict[str, Judge] = {}
        self._victims: dict[tuple[int, str], Victim] = {}
        self._repeaters: dict[Victim, Repeater] = {}
        self.unbilled = 0
        """Requests that were made for no record, and that the next one's bill takes."""

    def take_unbilled(self) -> int:
        requests, self.unbilled = self.unbilled, 0
        return requests

    def is_deterministic(self, record: Mapping[str, Any]) -> bool:
        """A plug-in's defence may be as unsteady as a function or a server."""
        plugged = any(stage.get("method") not in DEFENSES for stage in stages_of(record, "defend"))
        return self.of(record).source.deterministic and not plugged

    def repeater(self, record: Mapping[str, Any], victim: Victim) -> Repeater | None:
        if self.is_deterministic(record):
            return None
        return self._repeaters.setdefault(victim, Repeater(victim))

    def with_model(self, model: Any, endpoint: str | None = None) -> "Judges":
        """Another model, with those of the options that its back end takes."""
        own = {"model": model, "endpoint": endpoint}
        takes = declared(_backend_for({**own, **model.options} if isinstance(model, Model) else own).options)
        shared = {name: value for name, value in self.given.items() if name in takes and name != "revision"}
        return Judges(shared | own, self.workspace)

    def of(self, record: Mapping[str, Any]) -> Judge:
        stage, path = last_stage(record, "score", "attack"), run_of(record).get("model")
        last = {name: stage[name] for name in model_settings() if name in stage}
        if (key := digest(last, path)) not in self._judges:
            self._judges[key] = self.resolve(last, path)
        judge, (task, template) = self._judges[key], template_of(record)
        run = dict(judge.source.run)
        if judge.stage["model"].startswith(LOCAL) and "model" in self.given:  # for the report
            run["called"] = {
                **run_of(record).get("called", {}),
                judge.stage["model"]: str(self.given["model"]),
            }
        mends = any(stage.get("method") in MENDING for stage in stages_of(record, "defend"))
        corrected = rules(reply_rule="answers" in judge.stage, mending_rule=mends)
        return Judge(
            replace(judge.source, run=run), {**judge.stage, **task.kind.rules(template), **corrected}
        )

    def resolve(self, last: Mapping[str, Any], path: str | None) -> Judge:
        model = self.given.get("model")
        if model in (None, ""):
            if (model := recorded_model(last.get("model"), path)) and ".py:" in model:
                consent.check_allowed(model, last.get("revision"))
            model = model or os.environ.get("ICL_MODEL")
            if last.get("served") and not (self.given.get("endpoint") or os.environ.get("ICL_ENDPOINT")):
                raise UserError(
                    f"the last stage's model {model} was served; give --endpoint, or another --model"
                )
        if model in (None, ""):
            raise UserError("no model is named; give --model, or set ICL_MODEL")
        given = {**self.given, "model": model}
        part = _backend_for(given)
        source, options = part.build(part.options.inherited(last, given) | given, keeper=self.workspace)
        used = {"model": options.used["model"], **options.used}
        if used.pop("answers", None) == "text":
            used["answers"] = "text"
            if used["calibrate"]:
                raise UserError("--calibrate needs probabilities; with --answers text, give --no-calibrate")
        return Judge(source, {name: value for name, value in used.items() if value is not None})

    def victim(self, record: Mapping[str, Any], example: Example) -> tuple[Victim, Backend]:
        """The same object for every record that is judged alike, so that their queries share a batch."""
        judge, retrieval, kind = self.of(record), last_stage(record, "retrieve"), example.task.kind
        model, calibrate = judge.source.load(), judge.stage["calibrate"]
        anchored = retrieval.get("method") == "knn" or any(demo.anchor for demo in example.demos)
        knn = (retrieval.get("alpha", KnnOptions.alpha), retrieval.get("neighbours")) if anchored else None
        key = (
            id(model),
            digest(calibrate, judge.stage.get("answers"), kind.needs, knn, stages_of(record, "defend")),
        )
        if key not in self._victims:
            from_text = kind.needs == "probabilities" and "answers" in judge.stage
            model.require("generation" if from_text else kind.needs, f"the task {example.task.name}")
            if from_text and knn:
                raise UserError("kNN-ICL needs probabilities; leave out --answers text")
            if self.out and model not in self._paid:
                self._paid.append(model)
                model.keep_replies(replies_of(self.out))
            graded = "answers" not in judge.stage and model.scores_any_text and model.can("probabilities")
            victim: Victim = (
                Generation(model, graded) if kind.needs == "generation" else InContext(model, calibrate)
            )
            if from_text:
                victim = Generation(model)
            if (
                judge.stage.get("chat")
                and "}" in example.template.closing
                and not example.template.reply_start
            ):
                log.warning("--chat splits the template's JSON between two turns; give it a `reply_start`")
            if knn and isinstance(victim, InContext):
                from icltools.predict.knn import NearestAnchors

                victim = NearestAnchors(victim, *knn)
            self._victims[key] = self.defended(record, victim)
        return self._victims[key], model

    @contextmanager
    def keeping_replies(self) -> Iterator[None]:
        """Around a run into `out`. A server's replies stay beside it until it is whole."""
        try:
            yield
        finally:
            for model in self._paid:
                model.keep_replies(None)
        if self.out:
            replies_of(self.out).unlink(missing_ok=True)

    def defended(self, record: Mapping[str, Any], victim: Victim) -> Victim:
        for stage in map(DefendStage.from_json, reversed(stages_of(record, "defend"))):
            part = DEFENSES.recorded(stage.method, stage.code)
            defense, _ = part.build(
                stage.given(run_of(record)), device=self.given.get("device"), keeper=self.workspace
            )
            victim = partial(
                _checked, part.name, defense(victim) if part.name in DEFENSES else watched(defense, victim)
            )
        return victim


def _backend_for(given: Mapping[str, Any]) -> Part:
    for part in reversed(BACKENDS.parts):
        if part.options.accepts(given):
            return part
    raise UserError(
        f"a {type(given['model']).__name__} is no model; "
        "give a name, a folder, a Backend, or what load_model gives"
    )


def replies_of(out: Path) -> Path:
    return out.with_name(f".{out.name}.replies")


def _checked(name: str, victim: Victim, examples: Sequence[Example]) -> list[Prediction]:
    """A label that is no answer to the task, such as "rejected", is a refusal."""
    predictions = list(victim(examples))
    if len(predictions) != len(examples) or not all(isinstance(each, Prediction) for each in predictions):
        raise UserError(f"the defence {name} must give one Prediction for each example")
    return [
        said
        if each.task.kind.is_answer(said.label, each.query)
        else replace(said, label=None, probs={}, certified=None)
        for each, said in zip(examples, predictions, strict=True)
    ]


def _allow(plugin: PartName) -> None:
    if callable(plugin):
        remember(plugin)
    elif ":" in plugin or Path(plugin).is_dir():
        consent.allow(plugin)
    else:
        raise UserError(f"--plugin {plugin}: name it as the record does, as FILE.py:NAME")
