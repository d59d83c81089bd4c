"""From a command's options to its model: which back end it is, and with which settings."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from icltools.backends import BACKENDS
from icltools.backends.base import Source
from icltools.backends.naming import recorded_model
from icltools.basics.errors import UserError
from icltools.basics.hashing import digest
from icltools.parts import consent
from icltools.parts.catalog import Part
from icltools.parts.declared import declared
from icltools.systems.model_settings import ModelSettings
from icltools.systems.workspace import Model, Workspace

MODEL_OPTIONS = BACKENDS.declared()


@dataclass(frozen=True)
class ChosenModel:
    """A model whose settings are known, and which is not yet loaded."""

    settings: ModelSettings
    source: Source


class ModelChooser:
    """An option that is not given is the record's last, else the environment's, else its default."""

    def __init__(self, given: Mapping[str, Any], workspace: Workspace | None = None) -> None:
        given = {name: value for name, value in given.items() if value is not None}
        if unknown := sorted(given.keys() - MODEL_OPTIONS.keys()):
            raise UserError(f"there is no option {unknown[0]}; a model takes {', '.join(MODEL_OPTIONS)}")
        self.given = {name: MODEL_OPTIONS[name].check(value) for name, value in given.items()}
        self.workspace = workspace or Workspace()
        if "app" in self.given and "model" in self.given:
            raise UserError(
                "give --app, which gets the query alone, or --model, which gets a prompt; not both"
            )
        model = self.given.get("model")
        if isinstance(model, type):
            raise UserError(f"`model` is a class; give an object of it, as in {model.__name__}()")
        if isinstance(model, Model):
            self.given = {**model.options, **self.given, "model": model.options["model"]}
            self.workspace = model.workspace
        self._chosen: dict[str, ChosenModel] = {}

    def options_for(self, model: Any, endpoint: str | None = None) -> dict[str, Any]:
        """The options for another model: those of this one's that its back end takes too."""
        own = {"model": model, "endpoint": endpoint}
        takes = declared(_backend_for({**own, **model.options} if isinstance(model, Model) else own).options)
        return {
            name: value for name, value in self.given.items() if name in takes and name != "revision"
        } | own

    def choose(self, last: ModelSettings | None = None, folder: str | None = None) -> ChosenModel:
        """`last` is the model that a record names, and `folder` where that was found."""
        is_same_kind = last and last.is_app == ("app" in self.given)
        recorded = last.to_json() if last and is_same_kind else {}
        key = digest(last and last.to_json(), folder)
        if "app" in self.given:  # it is loaded once, whichever stages the records have been through
            key = digest([self.given.get(name) or recorded.get(name) for name in ("reply", "refusal")])
        if key not in self._chosen:
            given = {**self.given, "model": self._model(last, folder)}
            backend = _backend_for(given)
            source, options = backend.build(
                backend.options.inherited(recorded, given) | given, keeper=self.workspace
            )
            settings = ModelSettings.from_json({**options.used, **source.settings})
            if settings.text_only and settings.calibrate:
                raise UserError("--calibrate needs probabilities; with --answers text, give --no-calibrate")
            self._chosen[key] = ChosenModel(settings, source)
        return self._chosen[key]

    def _model(self, last: ModelSettings | None, folder: str | None) -> Any:
        for name in ("app", "model"):
            if self.given.get(name) not in (None, ""):
                return self.given[name]
        if last and last.is_app:
            raise UserError("the last stage asked an application; give --app again, or a --model")
        if last is None:
            if not os.environ.get("ICL_MODEL"):
                raise UserError("no model is named; give --model or --app, or set ICL_MODEL")
            return os.environ["ICL_MODEL"]
        model = recorded_model(last.name, folder)
        if model and ".py:" in model:
            consent.check_allowed(model, last.details.get("revision"))
        if last.served and not (self.given.get("endpoint") or os.environ.get("ICL_ENDPOINT")):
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
