"""Options that commands share, declared once."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any

import orjson
from typer import Argument, Option

from icltools.errors import UserError
from icltools.records.jsonl import Reader

Values = dict[str, Any]

Files = Annotated[list[Path] | None, Argument(help="JSON Lines files; stdin if none.", show_default=False)]
Seed = Annotated[int | None, Option(help="Seed of all randomness. Default: the records' last, else 1.")]
Out = Annotated[Path | None, Option(help="Write to this file, resumably, instead of stdout.")]
KeepGoing = Annotated[bool, Option("--keep-going", help="Pass on a record that fails, marked as an error.")]
Device = Annotated[str | None, Option(help="cpu, cuda, cuda:N or mps. Default: ICL_DEVICE, else the best.")]
Revision = Annotated[str | None, Option(help="A hub model's branch, tag or commit.")]
Dtype = Annotated[
    str | None, Option(help="auto, fp32, bf16 or fp16. auto is bf16 where the hardware has it.")
]
Threads = Annotated[int | None, Option(min=1, help="CPU threads.")]
Trust = Annotated[bool, Option("--trust-remote-code", help="Let a model's own code run.")]
Plugin = Annotated[
    list[str] | None, Option(metavar="NAME", help="Let a plug-in that the records name run. Needed once.")
]
Extra = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="An option of your own plug-in.")
]

_model = partial(Option, rich_help_panel="Model")
_recipe = partial(Option, rich_help_panel="Recipe")


def scoring_options(
    model: Annotated[
        str | None, _model(help="Hub id or folder. Default: the records' last, else ICL_MODEL.")
    ] = None,
    revision: Revision = None,
    calibrate: Annotated[bool | None, _model(help="Divide by the answer to content-free input.")] = None,
    chat: Annotated[bool | None, _model(help="Use the chat template, with the demos as turns.")] = None,
    system: Annotated[str | None, _model(help="System message, with --chat.")] = None,
    dtype: Dtype = None,
    int8: Annotated[bool | None, _model(help="Load the weights in 8 bits (the int8 extra).")] = None,
    drop_demos: Annotated[
        bool | None, _model(help="Drop the first demos of a prompt that is too long.")
    ] = None,
    device: Device = None,
    threads: Threads = None,
    engine: Annotated[str, _model(help="auto, or plain for whole forward passes.")] = "auto",
    batch_tokens: Annotated[int | None, _model(min=1, help="Tokens in one forward pass.")] = None,
    cache_mb: Annotated[int | None, _model(min=1, help="Size of the KV cache, in MiB.")] = None,
    trust_remote_code: Trust = False,
    plugin: Plugin = None,
) -> None:
    """The fields of `Scoring`."""


def word_options(
    fields: Annotated[str | None, _recipe(help="Fields to edit, with commas. Default: the last.")] = None,
    synonyms: Annotated[
        Path | None, _recipe(help="Word vectors as text, or a .json table. Default: WordNet.")
    ] = None,
    candidates: Annotated[int | None, _recipe(min=1, help="Most replacements for a word.")] = None,
    min_similarity: Annotated[
        float | None, _recipe(min=0, max=1, help="Least cosine to the original.")
    ] = None,
    max_share: Annotated[
        float | None, _recipe(min=0, max=1, help="Share of words to edit, rounded up. Default: 0.15.")
    ] = None,
    any_word: Annotated[
        bool | None, _recipe("--any-word", help="bert-attack: allow unrelated words.")
    ] = None,
    rate: Annotated[
        float | None, _recipe(min=0, max=1, help="Share of rows (irrelevant) or characters.")
    ] = None,
    extra: Extra = None,
) -> None:
    """Those of the recipes that edit the query."""


def recipe_options(words: Values) -> Values:
    options = {**words, "fields": words["fields"] and comma_list(words["fields"])}
    extra = plugin_options(options.pop("extra"))
    return options | extra


def shared(**groups: Callable[..., None]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command the parameters of each group, and hands it their values as one dictionary."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        members = {name: inspect.signature(group).parameters for name, group in groups.items()}
        own = [each for each in inspect.signature(command).parameters.values() if each.name not in groups]
        every = [*own, *(each for parameters in members.values() for each in parameters.values())]

        @wraps(command)
        def expanded(**values: Any) -> None:
            packed = {name: {key: values.pop(key) for key in keys} for name, keys in members.items()}
            command(**values, **packed)

        signature = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in every])
        vars(expanded).update(__signature__=signature)
        expanded.__annotations__ = {each.name: each.annotation for each in every}
        return expanded

    return decorate


def records_of(files: Sequence[Path] | None) -> Reader:
    return Reader(*files or ())


def comma_list(text: str) -> list[str]:
    return [part.strip() for part in text.split(",")]


def pairs(items: Sequence[str] | None, option: str) -> dict[str, str]:
    if wrong := [item for item in items or () if "=" not in item]:
        raise UserError(f"{option} {wrong[0]}: write it as KEY=VALUE")
    return {key.strip(): value.strip() for key, _, value in (item.partition("=") for item in items or ())}


def plugin_options(items: Sequence[str] | None) -> Values:
    """A value that is JSON, such as 3 or true, is read as JSON."""
    options: Values = dict(pairs(items, "--set"))
    for key, text in options.items():
        with suppress(orjson.JSONDecodeError):
            options[key] = orjson.loads(text)
    return options
