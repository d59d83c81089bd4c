"""From a command's options to its model, and the models that one command has at work."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from icltools.core.catalog import Part
from icltools.core.containers import among, without
from icltools.core.declared import declared
from icltools.core.errors import UserError
from icltools.core.options import Keeper
from icltools.core.plugins import check_allowed
from icltools.data.records import last_stage, run_of
from icltools.data.tasks.example import Victim
from icltools.models import BACKENDS, model_settings
from icltools.models.base import Backend, Source
from icltools.models.naming import recorded_model
from icltools.system.spec import Spec

MODEL_OPTIONS = BACKENDS.declared()


@dataclass(frozen=True)
class Model:
    """What `load_model` gives: a model's options, and what holds its weights."""

    options: Mapping[str, Any]
    keeper: Keeper


class ModelChoice:
    """An option that is not given is the record's last, else the environment's, else its default."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        given = {name: value for name, value in given.items() if value is not None}
        if unknown := sorted(given.keys() - MODEL_OPTIONS.keys()):
            raise UserError(f"there is no option {unknown[0]}; a model takes {', '.join(MODEL_OPTIONS)}")
        self.given = {name: MODEL_OPTIONS[name].check(value) for name, value in given.items()}
        self.keeper: Keeper | None = None
        if "app" in self.given and "model" in self.given:
            raise UserError(
                "give --app, which gets the query alone, or --model, which gets a prompt; not both"
            )
        model = self.given.get("model")
        if isinstance(model, type):
            raise UserError(f"`model` is a class; give an object of it, as in {model.__name__}()")
        if isinstance(model, Model):
            self.given = {**model.options, **self.given, "model": model.options["model"]}
            self.keeper = model.keeper

    def of_another(self, model: Any, endpoint: str | None) -> "ModelChoice":
        """Another model, with those of this one's options that its back end takes too."""
        own = {"model": model, "endpoint": endpoint}
        takes = declared(_backend_for({**own, **model.options} if isinstance(model, Model) else own).options)
        return ModelChoice(among(without(self.given, "revision"), takes) | own)

    def spec(self, record: Mapping[str, Any] | None = None) -> Spec:
        """Nothing is loaded or asked for that."""
        last = among(last_stage(record or {}, "score", "attack"), model_settings())
        given = {**self.given, "model": self._model(last, run_of(record or {}).get("model"))}
        backend, is_same_kind = _backend_for(given), bool(last.get("app")) == ("app" in given)
        options = backend.options.inherited(last if is_same_kind else {}, given) | given
        return Spec(BACKENDS, backend.name, options)

    def _model(self, last: Mapping[str, Any], folder: str | None) -> Any:
        for name in ("app", "model"):
            if self.given.get(name) not in (None, ""):
                return self.given[name]
        if last.get("app"):
            raise UserError("the last stage asked an application; give --app again, or a --model")
        if "model" not in last:
            if not os.environ.get("ICL_MODEL"):
                raise UserError("no model is named; give --model or --app, or set ICL_MODEL")
            return os.environ["ICL_MODEL"]
        model = recorded_model(last["model"], folder)
        if model and ".py:" in model:
            check_allowed(model, last.get("revision"))
        if last.get("served") and not (self.given.get("endpoint") or os.environ.get("ICL_ENDPOINT")):
            raise UserError(f"the last stage's model {model} was served; give --endpoint, or another --model")
        return model


def _backend_for(given: Mapping[str, Any]) -> Part:
    for part in reversed(BACKENDS.parts):
        if part.options.accepts(given):
            return part
    raise UserError(
        f"a {type(given['model']).__name__} is no model; "
        "give a name, a folder, a Backend, or what load_model gives"
    )


class Models:
    """Those of one command. Each is named once, and its answers may be kept."""

    def __init__(self, keeper: Keeper, device: str | None = None) -> None:
        self.keeper, self.meter, self.device = keeper, keeper.meter, device
        self.victims: dict[tuple[int, str], Victim] = {}
        self._sources: list[tuple[Spec, Source]] = []
        self._loaded: list[Backend] = []
        self._replies: Path | None = None
        self._remembers = False

    def source(self, model: Spec) -> Source:
        """Its `settings` are all that a stage which asks it has in the setup."""
        if known := next((source for spec, source in self._sources if spec == model), None):
            return known
        if model.options.get("answers") == "text" and model.options.get("calibrate"):
            raise UserError("--calibrate needs probabilities; with --answers text, give --no-calibrate")
        source, options = model.build(keeper=self.keeper)
        settings = {"model": None, **options.used, **source.settings}
        if settings.get("answers") == "probs":
            del settings["answers"]
        source = replace(
            source, settings={name: value for name, value in settings.items() if value is not None}
        )
        self._sources.append((model, source))
        return source

    def load(self, source: Source) -> Backend:
        backend = source.load()
        if backend not in self._loaded:
            self._loaded.append(backend)
            backend._count_with(self.meter)
            backend._remember(self._remembers)
            if self._replies:
                backend.keep_replies(self._replies)
        return backend

    def remember(self, is_on: bool) -> None:
        """While this is on, a loaded model computes no answer twice, whoever asks for it."""
        self._remembers = is_on
        for backend in self._loaded:
            backend._remember(is_on)

    def keep_replies(self, path: Path | None) -> None:
        """From now on, replies that cost money are kept in this file. None ends that."""
        self._replies = path
        for backend in self._loaded:
            backend.keep_replies(path)
