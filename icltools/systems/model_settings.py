"""A system's model, as a record's setup names it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from icltools.backends import model_settings

TYPED = ("model", "calibrate", "answers", "drop_demos", "served", "app")


@dataclass(frozen=True)
class ModelSettings:
    name: str
    calibrate: bool = False
    text_only: bool = False
    """Whether labels are read from what it writes, and not from its probabilities."""
    drop_demos: bool = False
    served: bool = False
    details: Mapping[str, Any] = field(default_factory=dict)
    """The settings that only its back end reads, such as `revision` and `dtype`."""

    is_app: bool = False
    """Whether it is an application, which gets the query alone and builds its own prompt."""

    @classmethod
    def from_json(cls, stage: Mapping[str, Any]) -> "ModelSettings":
        """From a stage that had a model. The stage's other keys are passed over."""
        known = model_settings()
        details = {name: value for name, value in stage.items() if name in known and name not in TYPED}
        return cls(
            stage["model"],
            bool(stage.get("calibrate")),
            stage.get("answers") == "text",
            bool(stage.get("drop_demos")),
            bool(stage.get("served")),
            {name: value for name, value in details.items() if value is not None},
            bool(stage.get("app")),
        )

    def to_json(self) -> dict[str, Any]:
        optional = {
            "answers": self.text_only and "text",
            "drop_demos": self.drop_demos,
            "served": self.served,
        }
        optional["app"] = self.is_app
        present = {name: value for name, value in optional.items() if value}
        return {"model": self.name, "calibrate": self.calibrate, **present, **self.details}

    @property
    def is_loaded(self) -> bool:
        """Whether its weights run in this process. Only such a model has a `dtype`."""
        return "dtype" in self.details
