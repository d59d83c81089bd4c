"""The entry point, and the one place where errors become messages."""

import logging
import os
import signal
import sys
from typing import Annotated

import typer

from icltools.errors import NOT_UTF8, UserError, log, printable

from . import (
    asr,
    attack,
    augment_dard,
    build_pool,
    defend,
    fetch,
    finetune,
    inject_backdoor,
    list_,
    map_,
    prompt,
    remove_backdoor,
    report,
    retrieve,
    score,
    show,
    split,
)
from .output import Terminated, as_stage

PANELS = {
    "Data": (build_pool, split),
    "Pipeline": (retrieve, prompt, defend, score, attack, augment_dard),
    "Results": (asr, show, report),
    "Training": (inject_backdoor, remove_backdoor, finetune),
    "Tools": (map_, fetch, list_),
}
NEWLINE = "\n"
ENVIRONMENT = {
    "HF_HUB_VERBOSITY": "error",
    # On a CPU in bf16, torch keeps a kernel for each shape it meets. The usual 1,024 take most of a gigabyte.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "128",
    "LRU_CACHE_CAPACITY": "128",
}

app = typer.Typer(
    name="icl",
    help="How easily in-context learning breaks, and whether a defence helps.\n\n"
    "Commands are filters over JSON Lines: icl retrieve | icl attack | icl asr",
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
for panel, modules in PANELS.items():
    for module in modules:
        name = module.__name__.rpartition(".")[2].strip("_").replace("_", "-")
        is_stage = panel in ("Data", "Pipeline", "Training") or module is map_
        app.command(name, rich_help_panel=panel)(
            as_stage(name, module.command) if is_stage else module.command
        )


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"icl {version('icltools')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


class _Messages(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
        return f"{' '.join(['icl', *sys.argv[1:2]])}: {level}{printable(record.getMessage(), NEWLINE)}"


def _terminate(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    raise Terminated("it was terminated")


def main() -> None:
    # A stream that the caller has closed is None. Writing to this stdout fails, with a message.
    sys.stdout = sys.stdout or os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    sys.stderr = sys.stderr or os.fdopen(os.open(os.devnull, os.O_WRONLY), "w")
    signal.signal(signal.SIGTERM, _terminate)
    handler = logging.StreamHandler()
    handler.setFormatter(_Messages())
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    try:
        app()
    except UserError as error:
        log.error("%s", error)
        sys.exit(2)
    except Terminated:
        signal.raise_signal(signal.SIGTERM)
    except UnicodeEncodeError as error:
        log.error("%s", NOT_UTF8 if error.encoding == "utf-8" else f"{error}; set PYTHONUTF8=1")
        sys.exit(2)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        log.error("%s%s", place, error.strerror or error)
        sys.exit(2)
