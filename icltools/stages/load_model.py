"""`load_model`: a model that many calls share."""

from typing import Any

from icltools.backends.base import Backend
from icltools.backends.local.loaded import Loaded
from icltools.declared import command
from icltools.errors import UserError
from icltools.stages.judges import MODEL_OPTIONS, Judges
from icltools.stages.workspace import Model, Workspace


@command(Model=MODEL_OPTIONS)
def load_model(
    model: Any, *, tokenizer: Any = None, workspace: Workspace | None = None, **more: Any
) -> Model:
    """Loads a hub model or a folder now, or takes a `transformers` model with its `tokenizer`.

    Pass the result as `model=`. Its options, such as `chat`, hold in those calls unless they give their own.
    """
    is_loaded = hasattr(model, "parameters") and not isinstance(model, Backend)
    if is_loaded != (tokenizer is not None):
        raise UserError("give `tokenizer` with a model that is already loaded, and only with one")
    judges = Judges({**more, "model": Loaded(model, tokenizer) if is_loaded else model}, workspace)
    judge = judges.resolve({}, None)
    judge.source.load()
    # Else a record's own dtype or revision would load it again.
    is_local = "dtype" in judge.stage and not is_loaded
    fixed = {name: judge.stage.get(name, False) for name in ("dtype", "revision", "int8") if is_local}
    return Model(judges.given | {k: v for k, v in fixed.items() if v or k == "int8"}, judges.workspace)
