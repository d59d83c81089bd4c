"""`load_model`: a model that many calls share."""

from typing import Any

from icltools.core.containers import among
from icltools.core.declared import command
from icltools.core.errors import UserError
from icltools.models.base import Backend
from icltools.models.local.loaded import Loaded
from icltools.system.models import MODEL_OPTIONS, Model, ModelChoice
from icltools.system.workspace import Workspace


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
    choice = ModelChoice({**more, "model": Loaded(model, tokenizer) if is_loaded else model})
    models, spec = (workspace or Workspace()).models_for(choice), choice.spec()
    source, fixed = models.source(spec), {}
    source.load()
    if "weights" in spec.traits.gives and not is_loaded:
        # Fix these now, or a record's own dtype or revision would load the model again.
        fixed = {"int8": False} | among(source.settings, ("dtype", "revision", "int8"))
    return Model(choice.given | fixed, models.keeper)
