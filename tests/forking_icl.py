"""Writes an `icl` that starts at once: a fork of this process takes its arguments, variables and streams."""

import contextlib
import gc
import importlib
import json
import os
import pkgutil
import signal
import socket
import sys
import traceback
from pathlib import Path

CLIENT = """#!{python} -S
import json, os, socket, sys
link = socket.socket(socket.AF_UNIX)
link.connect({address!r})
socket.send_fds(link, [json.dumps([os.getcwd(), sys.argv, dict(os.environ)]).encode()], [0, 1, 2])
sys.exit(int(link.recv(8)))
"""


def serve(link):
    from icl_cli.main import main

    message, streams, *_ = socket.recv_fds(link, 2**16, 3)
    folder, sys.argv, variables = json.loads(message)
    os.chdir(folder)
    os.environ.update(variables)
    sys.path += filter(None, variables.get("PYTHONPATH", "").split(os.pathsep))
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        main()
    except SystemExit as stop:
        return stop.code or 0
    except BaseException:
        traceback.print_exc()
    return 1


def warm_up(model):
    """What each command would else import or build anew."""
    import sentence_transformers  # noqa: F401
    import transformers

    transformers.AutoModelForCausalLM.from_pretrained(model)
    transformers.AutoTokenizer.from_pretrained(model)
    for package in map(importlib.import_module, ("icltools", "icl_cli")):
        for each in pkgutil.walk_packages(package.__path__, f"{package.__name__}.", onerror=str):
            if "textattack" not in each.name and "__main__" not in each.name:
                with contextlib.suppress(ImportError):  # an extra that this environment lacks
                    importlib.import_module(each.name)
    gc.freeze()


if __name__ == "__main__":
    warm_up(sys.argv[2])
    folder = Path(sys.argv[1])
    (folder / "icl").write_text(CLIENT.format(python=sys.executable, address=str(folder / "socket")))
    (folder / "icl").chmod(0o755)
    server = socket.create_server(str(folder / "socket"), family=socket.AF_UNIX)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    print("ready", flush=True)
    while True:
        with server.accept()[0] as link:
            if not os.fork():
                status = serve(link)
                sys.stdout.flush()
                link.send(str(status).encode())
                os._exit(0)
