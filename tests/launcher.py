"""Runs `kraken` commands as forks of one process, which spares each its imports.

A fork has its own arguments, environment, folder and pipes. It waits for its threads and runs its
exit handlers. All forks share the launcher's hash seed and the modules that it has loaded.
"""

import atexit
import gc
import importlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pydantic
import typer

# Python, the loader and /proc see these variables only as they were when the process started.
_READ_AT_START = ("PYTHON", "LD_", "LANG", "LC_", "TZ", "KRAKEN_TEST_MARK")
_MODULES = [
    *("kraken_server.cli.main", "kraken_server.cli.local", "kraken_server.client"),
    *("kraken_server.triage.repro", "httpcore", "numpy.ma"),
    *("kraken_server.cli.coverage_places", "scipy.sparse.csgraph"),
    "kraken_server.target.discovery",
]
_LONGEST_REQUEST = 1 << 16


class Launcher:
    """The tests' side of the launcher, whose process starts with the first command."""

    def __init__(self):
        self._in_use = threading.Lock()
        self._process = None
        atexit.register(self._stop)

    def try_to_run(self, command, env=None, cwd=None, **others):
        """Does as `subprocess.run` does with captured text. Returns None if a fork cannot."""
        variables = dict(os.environ if env is None else env)
        request = json.dumps([command, variables, os.path.abspath(cwd or ".")], default=os.fspath)
        if others or len(request) > _LONGEST_REQUEST or not self._in_use.acquire(blocking=False):
            return None
        try:
            if not self._process:
                self._start()
            if _read_at_start(variables) != self._variables:
                return None
            return subprocess.CompletedProcess(command, *self._run(request.encode()))
        finally:
            self._in_use.release()

    def _start(self):
        self._variables = _read_at_start(os.environ)
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__, str(theirs.fileno())],
                # Python sets up its streams for what they are at its start.
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                cwd="/",
            )

    def _stop(self):
        if process := self._process:
            self._process = None
            self._socket.close()
            process.kill()
            process.communicate()

    def _run(self, request):
        """Returns the command's exit status, stdout and stderr."""
        readers, writers = zip(os.pipe(), os.pipe(), strict=True)
        pool, pid = ThreadPoolExecutor(2), None
        try:
            texts = pool.map(_read_all, readers)
            try:
                socket.send_fds(self._socket, [request], writers)
            finally:
                for writer in writers:
                    os.close(writer)
            pid = self._receive()
            status, pid = self._receive(), None
            return status, *texts
        except BaseException:  # The test's time may be up.
            if pid:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self._stop()
            raise
        finally:
            pool.shutdown(wait=False)

    def _receive(self):
        with suppress(ConnectionResetError):
            if number := self._socket.recv(32):
                return int(number)
        raise RuntimeError(f"The launcher has ended: {self._process.stderr.read().decode()}")


def _read_at_start(variables):
    return {name: text for name, text in variables.items() if name.startswith(_READ_AT_START)}


def _read_all(descriptor):
    with open(descriptor) as pipe:
        return pipe.read()


def _fork_for_each_request(connection):
    """Returns only in a fork, with its request and its pipes."""
    while True:
        request, pipes, *_ = socket.recv_fds(connection, _LONGEST_REQUEST, 2)
        if not request:
            sys.exit()
        if not (pid := os.fork()):
            return json.loads(request), pipes
        for pipe in pipes:
            os.close(pipe)
        connection.send(b"%d" % pid)
        connection.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _leave(statuses):
    """Ends a fork before Python takes its modules apart, which would copy most of its pages."""
    if statuses:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(*statuses)


def _build_models(parent):
    """Builds the validators that each command would otherwise build on first use."""
    for model in parent.__subclasses__():
        model.model_rebuild(raise_errors=False)
        _build_models(model)


def main():
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # A process that forks should have one thread.
    statuses = []
    atexit.register(_leave, statuses)  # The first to be registered runs last.
    program, local, *_ = map(importlib.import_module, _MODULES)
    app = typer.main.get_command(program.build_app())  # Each command would build this.
    program.build_app = lambda _: app
    _build_models(pydantic.BaseModel)
    gc.freeze()
    with socket.socket(fileno=int(sys.argv[1])) as connection:
        (command, variables, folder), pipes = _fork_for_each_request(connection)
    for number, pipe in enumerate(pipes, 1):
        os.dup2(pipe, number)
        os.close(pipe)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    sys.argv[:] = command
    local.STARTED = time.monotonic()  # --duration counts from here.
    try:
        program.main()
    except SystemExit as leaving:
        statuses.append(leaving.code or 0)
        raise


if __name__ == "__main__":
    main()
