"""A model from the Hugging Face hub or a folder. Naming it imports no torch."""

from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

from icltools.core.declared import Option
from icltools.core.errors import UserError
from icltools.core.traits import declares
from icltools.models.base import Backend, Chat, ModelOptions, Source, SystemMessage
from icltools.models.naming import LOCAL, content_name, training_facts

Revision = Annotated[str | None, Option("A hub model's branch, tag or commit.")]
Dtype = Annotated[
    str | Any, Option("auto (bf16 where the hardware has it), fp32, bf16, fp16, or torch's name.")
]
Threads = Annotated[int | None, Option("CPU threads.", ge=1, recorded=False)]
Trust = Annotated[bool, Option("Let a model's own code run.", recorded=False)]


class EngineOptions(ModelOptions):
    """Those of any model that runs in this process."""

    dtype: Dtype = "auto"
    chat: Chat = False
    system: SystemMessage = None
    threads: Threads = None
    engine: Annotated[
        Literal["auto", "plain"], Option("plain runs whole forward passes.", recorded=False)
    ] = "auto"
    batch_tokens: Annotated[int | None, Option("Tokens in one forward pass.", ge=1, recorded=False)] = None
    cache_mb: Annotated[int | None, Option("Size of the KV cache, in MiB.", ge=1, recorded=False)] = None

    def screens(self, family: str | None) -> bool:
        from icltools.models.local.attention import FAMILIES

        return self.engine != "plain" and family in FAMILIES

    def language_model(self, key: Any, weights: Callable[[], tuple[Any, Any]]) -> Backend:
        """`weights` gives the model and its tokenizer, and `key` tells them from any others."""
        import torch

        from icltools.models.local.language_model import LanguageModel
        from icltools.models.local.seq2seq import Seq2Seq

        if self.threads:
            torch.set_num_threads(self.threads)
        settings = self.chat, self.system or None, self.engine == "plain", self.batch_tokens, self.cache_mb

        def build() -> Backend:
            if not (both := weights())[0].config.is_encoder_decoder:
                return LanguageModel(both, *settings)
            if self.chat or self.system:
                raise UserError("an encoder-decoder has no chat template; give --no-chat")
            return Seq2Seq(*both, self.batch_tokens)

        return self.keeper.keep((LanguageModel, key, settings), build)


class LocalOptions(EngineOptions):
    revision: Revision = None
    int8: Annotated[bool | None, Option("Load the weights in 8 bits (the int8 extra).")] = None
    trust_remote_code: Trust = False

    @classmethod
    def accepts(cls, given: Mapping[str, Any]) -> bool:
        return isinstance(given["model"], str | PathLike)

    @classmethod
    def inherited(cls, last: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        kept = super().inherited(last, given)
        return (
            kept
            if given["model"] == last.get("model") and not last.get("served")
            else {**kept, "revision": None}
        )


@declares(gives=["weights"])
def source(options: LocalOptions) -> Source:
    """A causal model, an encoder-decoder or a PEFT adapter, run in this process."""
    from icltools.models.local import loading

    model, device = str(options.model), loading.resolve_device(options.device)
    name, commit = content_name(model), loading.commit_of(model, options.revision)
    dtype = loading.resolve_dtype(options.dtype, device)
    base, base_commit = loading.base_of(model) or (None, None)
    base_name = base and "@".join(filter(None, (content_name(base), base_commit)))
    checkpoint = loading.Checkpoint(
        model, commit, dtype, device, bool(options.int8), options.trust_remote_code
    )
    settings = {"model": name, "base_model": base_name, "revision": commit, "dtype": dtype}
    key = name, base_name, commit, dtype, device, checkpoint.int8

    def weights() -> tuple[Any, Any]:
        return options.keeper.keep(key, lambda: loading.load_both(checkpoint))

    place = str(Path(model).resolve()) if name.startswith(LOCAL) else model
    run = {"model": place, "device": device, "training": training_facts(model)}
    family = loading.config_of(base or model, base_commit or commit).get("model_type")
    return Source(lambda: options.language_model(key, weights), settings, run, options.screens(family))
