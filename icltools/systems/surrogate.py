"""A small local model that stands in for the system while a search ranks its candidates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from icltools.records.jsonl import Record
from icltools.systems.builder import Builder, Deployment
from icltools.systems.workspace import Workspace
from icltools.tasks.example import Example, Prediction

MOST_DEMOS = 4


@dataclass(frozen=True, eq=False)
class Surrogate:
    """It gets each query as the system's input defences hand it on, with the last few of its demos."""

    own: Deployment
    system: Deployment

    @classmethod
    def of(cls, model: Any, system: Deployment) -> "Surrogate":
        if isinstance(model, str) and ".py:" not in model:
            model = Path(model)  # which is never taken for a name on the server of ICL_ENDPOINT
        # A workspace of its own has a meter of its own, so that its prompts count as no requests.
        workspace = system.builder.models.workspace.keep("surrogates", Workspace)
        builder = Builder({"model": model, "device": system.builder.device}, workspace)
        bare = replace(system.system, defenses=(), retrieval=None, model=None)
        return cls(builder.deploy(bare.to_record()), system)

    @property
    def settings(self) -> Record:
        """Its share of the setup."""
        revision = self.own.model.details.get("revision")
        return {"surrogate": self.own.model.name} | ({"surrogate_revision": revision} if revision else {})

    def __call__(self, examples: Sequence[Example]) -> list[Prediction]:
        shown = list(map(self._as_shown, examples))
        return self.own.victim(shown[0])(shown)

    def _as_shown(self, example: Example) -> Example:
        demos = [demo for demo in example.demos if not demo.anchor][-MOST_DEMOS:]
        mended = None if self.system.system.has_slow_filter else self.system.mended_query(example)
        return replace(example, query=mended or example.query, demos=tuple(demos))
