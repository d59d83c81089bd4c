"""A small local model that stands in for the system while a search ranks its candidates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from icltools.core.jsonl import Record
from icltools.data.tasks.example import Example, Prediction
from icltools.system.models import ModelChoice
from icltools.system.running import Running
from icltools.system.workspace import Workspace

MOST_DEMOS = 4


@dataclass(frozen=True, eq=False)
class Surrogate:
    """It gets each query as the system's input defences hand it on, with the last few of its demos."""

    own: Running
    running: Running

    @classmethod
    def of(cls, model: Any, running: Running) -> "Surrogate":
        if isinstance(model, str) and ".py:" not in model:
            model = Path(model)  # which is never taken for a name on the server of ICL_ENDPOINT
        # A workspace of its own has a meter of its own, so that its prompts count as no requests.
        workspace = running.models.keeper.keep("surrogates", Workspace)
        choice = ModelChoice({"model": model, "device": running.models.device})
        bare = replace(running.system, defenses=(), demos=None, model=choice.spec())
        return cls(workspace.start(bare, workspace.models_for(choice)), running)

    @property
    def settings(self) -> Record:
        """Its share of the setup."""
        revision = self.own.scoring.get("revision")
        return {"surrogate": self.own.scoring["model"]} | (
            {"surrogate_revision": revision} if revision else {}
        )

    def __call__(self, examples: Sequence[Example]) -> list[Prediction]:
        shown = list(map(self._as_shown, examples))
        return self.own.victim(shown[0])(shown)

    def _as_shown(self, example: Example) -> Example:
        demos = [demo for demo in example.demos if not demo.anchor][-MOST_DEMOS:]
        mended = None if self.running.system.has_slow_filter else self.running.mended(example)
        return replace(example, query=mended or example.query, demos=tuple(demos))
