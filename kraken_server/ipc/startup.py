"""Says why a target did not start, and what to do about it."""

import os
import re
import signal

from kraken_server.errors import KrakenError
from kraken_server.ipc import protocol
from kraken_server.ipc.binary_info import binary_info_of
from kraken_server.ipc.records import Target
from kraken_server.ipc.refusals import Refusal
from kraken_server.ipc.server_report import AUTO
from kraken_server.util.text import printable

STARTUP_LIMIT_S = 120
REBUILD = "Build it with kraken-cc or kraken-c++, and link it with them too."
_SHOWN_BYTES = 4000
_CLOSED_DESCRIPTORS = "kraken: the target closed the fuzzer's descriptors"


class StartupError(KrakenError):
    """The target did not get as far as its first input."""

    def __init__(
        self,
        error: KrakenError,
        reply: protocol.Reply | None,
        refusals: list[Refusal],
        listeners: list[str],
    ) -> None:
        super().__init__(error.cause, error.remedy, error.stderr)
        self.has_ended = reply is not None and reply.kind == protocol.ReplyKind.DIED
        self.refusals = refusals  # These are known only if it was traced.
        self.listeners = listeners  # These are known only if it was run as a server.


def stderr_tail(output: bytes) -> str:
    """Returns the end of the output. A cut line is left out: it could start inside a secret."""
    tail = output[-_SHOWN_BYTES:]
    if len(output) > _SHOWN_BYTES:
        tail = tail.partition(b"\n")[2] or tail
    return printable(tail)


def not_listening(program: str, socket: str, listeners: list[str], stderr: str) -> KrakenError:
    """Returns the error that a server never came to wait for a client on its socket."""
    if listeners and socket not in (AUTO, *listeners):
        cause = f"{program} listens on {' and '.join(listeners)}, but not on {socket}."
        return KrakenError(cause, "Correct --socket, or the server's configuration.", stderr)
    done = "waited for a client" if listeners else "listened"
    return KrakenError(
        f"{program} never {done} on {'any socket' if socket == AUTO else socket}.",
        "Check that it starts by hand with these arguments. Keep it in the foreground to see its "
        "messages. It must use the C library's sockets, and not io_uring.",
        stderr,
    )


def startup_error(
    target: Target, reply: protocol.Reply | None, output: bytes, listeners: list[str]
) -> KrakenError:
    """Returns the error that best explains a failed start, from the host's reply and stderr."""
    program, stderr = target.command[0], stderr_tail(output)
    if library := re.search(r"error while loading shared libraries: ([^:\n]+)", stderr):
        return KrakenError(
            f"{program} needs the shared library {library[1]}, which cannot be loaded.",
            "Install it, add its folder to LD_LIBRARY_PATH, or link with -Wl,-rpath.",
            stderr,
        )
    if version := re.search(r"version [`'](\S+)' not found", stderr):
        return KrakenError(
            f"{program} needs {version[1]}, which is newer than this machine's libraries.",
            "Build it on a system that is no newer than this one, or fuzz it where it was built.",
            stderr,
        )
    if binary_info_of(program).is_python and (error := _python_error(target, reply, stderr)):
        return error
    if symbol := re.search(r"symbol lookup error: .*undefined symbol: ([^,\s]+)", stderr):
        return KrakenError(
            f"{program} needs the symbol {symbol[1]}, which its libraries here do not have.",
            "Put the libraries that it was built with in LD_LIBRARY_PATH.",
            stderr,
        )
    if _CLOSED_DESCRIPTORS in stderr:
        return KrakenError(
            f"{program} closes the descriptors that Kraken talks to it through, before its fork "
            "point.",
            "Move __AFL_INIT() before the code that closes descriptors, or leave it out.",
            stderr,
        )
    if refusal := re.search(r"^kraken: (its AFL\+\+ forkserver .*)", stderr, re.MULTILINE):
        return KrakenError(f"{program} cannot be fuzzed: {refusal[1]}.", REBUILD, stderr)
    if reply is None:
        cause = "kraken-host ended before the target was ready."
        return KrakenError(cause, "Check that /dev/shm or $TMPDIR is writable.", stderr)
    has_crashed = reply.kind == protocol.ReplyKind.DIED and os.WIFSIGNALED(reply.status)
    if target.socket and not has_crashed and reply.kind != protocol.ReplyKind.OUT_OF_MEMORY:
        return not_listening(program, target.socket, listeners, stderr)
    if reply.kind == protocol.ReplyKind.TIMED_OUT:
        return KrakenError(
            f"{program} did not finish starting up within {STARTUP_LIMIT_S} s.",
            "Check that it was built with kraken-cc, and that its set-up waits for nothing.",
            stderr,
        )
    if reply.kind == protocol.ReplyKind.OUT_OF_MEMORY:
        cause = f"{program} ran out of memory while starting up."
        return KrakenError(cause, "Raise the memory limit.", stderr)
    if has_crashed:
        name = signal.strsignal(os.WTERMSIG(reply.status))
        return KrakenError(
            f"{program} crashed while starting up, before it read any input ({name}).",
            "Run it by hand, and fix its constructors or LLVMFuzzerInitialize.",
            stderr,
        )
    cause = (
        f"{program} exited with status {os.WEXITSTATUS(reply.status)} before fuzzing could begin"
    )
    if binary_info_of(program).is_instrumented:
        return KrakenError(
            f"{cause}: its set-up failed, or it never reached its fork point.",
            "Check that it runs by hand, with the same arguments.",
            stderr,
        )
    return KrakenError(
        f"{cause}: its set-up failed, or it is not instrumented.",
        f"Check that it runs by hand. {REBUILD}",
        stderr,
    )


def _python_error(target: Target, reply: protocol.Reply | None, stderr: str) -> KrakenError | None:
    if not reply or reply.kind != protocol.ReplyKind.DIED or os.WIFSIGNALED(reply.status):
        return None
    if "kraken: the target has too many instrumented modules" in stderr:
        cause = f"The script instruments more than {protocol.MAX_MODULES:,} files."
        return KrakenError(cause, "Name your packages in instrument_imports(include=[...]).")
    if sanitizer := re.search(r"undefined symbol: __(asan|ubsan)_", stderr):
        runtime = "asan" if sanitizer[1] == "asan" else "ubsan_standalone"
        return KrakenError(
            "An extension was built with a sanitizer, whose runtime must be loaded before Python.",
            f"Add --env LD_PRELOAD=$(clang -print-file-name=libclang_rt.{runtime}-x86_64.so).",
            stderr,
        )
    if missing := re.search(r"^ModuleNotFoundError: No module named (\S+)", stderr, re.MULTILINE):
        return KrakenError(
            f"{target.command[0]} cannot find the module {missing[1]}.",
            "Name the interpreter of the environment that has it, or give its folder's absolute "
            "path with --env PYTHONPATH=FOLDER.",
            stderr,
        )
    return KrakenError(
        "The script ended before it called atheris.Fuzz().",
        "Check that it is an Atheris script, and that it runs by hand with this interpreter.",
        stderr,
    )
