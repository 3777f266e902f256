"""Runs `kraken` commands as forks of one process, which spares each a second of imports.

Each line of input is a JSON list: the file for the command's output, and then its arguments. The
answer is the process's id. Its exit status appears later, in a file beside its output.
"""

import gc
import importlib
import json
import os
import sys
import threading
from pathlib import Path

import typer

from kraken_server.cli import main as program

MODULES = [
    *("kraken_server.api.app", "kraken_server.api.server", "kraken_server.cli.uploader"),
    *("anyio._backends._asyncio", "httpcore", "numpy.ma"),
    *("uvicorn.lifespan.on", "uvicorn.protocols.websockets.auto"),
]


def run(output, arguments):
    descriptor = os.open(output, os.O_WRONLY | os.O_CREAT)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    sys.argv[1:] = arguments
    try:
        program.main()
    except SystemExit as leaving:
        sys.stdout.flush()
        os._exit(leaving.code or 0)


def report(pid, output):
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    Path(f"{output}.status").write_text(str(status))


if __name__ == "__main__":
    del os.environ["LD_PRELOAD"]  # Targets and workers run without the faults.
    for name in MODULES:
        importlib.import_module(name)
    app = typer.main.get_command(program.build_app())  # Each command would build this.
    program.build_app = lambda _: app
    gc.freeze()
    for line in sys.stdin:
        output, *arguments = json.loads(line)
        if not (pid := os.fork()):
            run(output, arguments)
        threading.Thread(target=report, args=(pid, output)).start()
        print(pid, flush=True)
