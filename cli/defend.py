from typing import Any

from icltools import defend

from .flags import Files, flags_of
from .output import emit, records_of


@flags_of(defend)
def command(files: Files = None, **options: Any) -> None:
    """Before `attack`, the attacker queries the defended system. After it, `score` judges finished edits."""
    emit(defend(records_of(files), **options))
