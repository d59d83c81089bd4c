"""The entry point."""

import atexit
import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Container
from importlib import import_module
from typing import Annotated, Any

import typer

from icltools.core.errors import log, printable
from icltools.core.files import installed_version
from icltools.core.secrets import Secrets

from .output import Terminated, as_stage
from .status import status_of_error, with_status

COMMANDS = {
    "Before you ship": {
        "audit": "Attack your application or model with every threat, and give a verdict on each.",
        "harden": "Search for the defences that help most, and write them as a guard that you can deploy.",
    },
    "Data": {
        "build-pool": "Turn a table or a hub data set into records.",
        "split": "Split records into a pool and a test set, in the classes' proportions.",
    },
    "Pipeline": {
        "retrieve": "Give each record its demos.",
        "prompt": "Choose the template, and add the prompt that it gives.",
        "defend": "Name a defence, which `score` and `attack` then apply.",
        "score": "Add a model's predictions. On attacked records this measures transfer.",
        "attack": "Search for edits that change the prediction.",
        "augment-dard": "Add to a pool the successful attacks on its own rows (DARD).",
    },
    "Detection": {
        "scan-backdoor": "Look for a word or phrase that makes a model give one answer.",
        "audit-pool": "Flag the rows of a pool that look poisoned or mislabelled.",
    },
    "Results": {
        "asr": "Accuracy and attack success rate, for each setup in the stream. Seeds are averaged.",
        "show": "Print records for reading, with their edits marked.",
        "report": "Tables, plots and examples in one HTML file, from results, findings and training logs.",
    },
    "Training": {
        "inject-backdoor": "Train a backdoor into a model, as a test bed for defences.",
        "remove-backdoor": "Unlearn a known trigger, or fine-tune a model on plain text.",
        "finetune": "Fine-tune a model on a pool; on DARD's, this is adversarial training.",
    },
    "Tools": {
        "map": "Run a pipeline over chunks of the input, in parallel, and give the results in input order.",
        "fetch": "Download models, so that everything runs with HF_HUB_OFFLINE=1.",
        "list": "What is built in, with its options: a table on a terminal, else JSON Lines.",
    },
}
NEWLINE = "\n"


def build_app(only: Container[str] | None = None) -> typer.Typer:
    """The commands that are not in `only` are named and not imported, so that a light one starts at once."""
    app = typer.Typer(
        name="icl",
        help="How easily in-context learning breaks, and whether a defence helps.\n\n"
        "Start with `icl audit`. The others are filters over JSON Lines: icl retrieve | icl attack | icl asr",
        add_completion=False,
        context_settings={"help_option_names": ["-h", "--help"]},
        no_args_is_help=True,
        pretty_exceptions_enable=False,
    )
    app.callback()(_options)
    for panel, commands in COMMANDS.items():
        for name, summary in commands.items():
            command = _command(name, panel) if only is None or name in only else lambda: None
            about = f"{summary}\n\n{command.__doc__ or ''}".strip()
            app.command(name, help=about, rich_help_panel=panel)(command)
    return app


def _command(name: str, panel: str) -> Callable[..., None]:
    module = f"{name}_" if name in ("list", "map") else name.replace("-", "_")
    command = import_module(f".{module}", __package__).command
    is_in_a_pipe = panel not in ("Before you ship", "Results", "Tools") or name == "map"
    return with_status(as_stage(name, command) if is_in_a_pipe else command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"icl {installed_version()}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


class _Messages(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
        message = printable(Secrets().hide_keys(record.getMessage()), NEWLINE)
        return f"{' '.join(['icl', *sys.argv[1:2]])}: {level}{message}"


def _terminate(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    raise Terminated("it was terminated")


def _interrupt_again(lost: Any) -> None:
    """Python drops an exception that arises in a destructor. A Ctrl-C must still stop the run."""
    signals = {KeyboardInterrupt: signal.SIGINT, Terminated: signal.SIGTERM}
    if lost.exc_type in signals:
        threading.Timer(0.01, os.kill, [os.getpid(), signals[lost.exc_type]]).start()
    else:
        sys.__unraisablehook__(lost)


def main() -> None:
    # A stream that the caller has closed is None. Writing to this stdout fails, with a message.
    sys.stdout = sys.stdout or os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    sys.stderr = sys.stderr or os.fdopen(os.open(os.devnull, os.O_WRONLY), "w")
    signal.signal(signal.SIGTERM, _terminate)
    sys.unraisablehook = _interrupt_again
    # Importing torch and reading word lists make millions of objects that stay. Looking for cycles among
    # them, again and again and once more at exit, takes seconds.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    handler = logging.StreamHandler()
    handler.setFormatter(_Messages())
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    try:
        build_app(only=[word for word in sys.argv[1:] if not word.startswith("-")][:1])()
    except (Exception, Terminated) as error:  # before any command has begun
        sys.exit(status_of_error(error))
