from typing import Annotated

from typer import Option

from .options import Extra, Files, Seed, plugin_options, records_of
from .output import emit


def command(
    method: Annotated[str, Option(help="vote, trigger-demos or FILE.py:NAME.")],
    files: Files = None,
    groups: Annotated[int | None, Option(min=1, help="vote: how many groups.")] = None,
    trigger: Annotated[str | None, Option(help="trigger-demos: the suspected trigger.")] = None,
    count: Annotated[int | None, Option(min=0, help="trigger-demos: how many demos get it.")] = None,
    seed: Seed = None,
    extra: Extra = None,
) -> None:
    """Name a defence, which `score` and `attack` then apply.

    Before `attack`, the attacker queries the defended system. After it, `score` judges finished edits.
    """
    from icltools.stages.defend import defend

    options = {"groups": groups, "trigger": trigger, "count": count, **plugin_options(extra)}
    emit(defend(records_of(files), method=method, seed=seed, **options))
