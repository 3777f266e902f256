"""Says why a target did not start, and what to do about it."""

import os
import re
import signal

from kraken_server.errors import KrakenError
from kraken_server.executor import wire
from kraken_server.text import printable

STARTUP_LIMIT_S = 120
REBUILD = "Build it with kraken-cc or kraken-c++, and link it with them too."
_SHOWN_BYTES = 4000


def stderr_tail(output: bytes) -> str:
    return printable(output[-_SHOWN_BYTES:])


def startup_error(program: str, reply: wire.Reply | None, output: bytes) -> KrakenError:
    stderr = stderr_tail(output)
    if library := re.search(r"error while loading shared libraries: ([^:\n]+)", stderr):
        return KrakenError(
            f"{program} needs the shared library {library[1]}, which cannot be loaded.",
            "Install it, add its folder to LD_LIBRARY_PATH, or link with -Wl,-rpath.",
            stderr,
        )
    if refusal := re.search(r"^kraken: (its AFL\+\+ forkserver .*)", stderr, re.MULTILINE):
        return KrakenError(f"{program} cannot be fuzzed: {refusal[1]}.", REBUILD, stderr)
    if reply is None:
        cause = "kraken-host ended before the target was ready."
        return KrakenError(cause, "Check that /dev/shm or $TMPDIR is writable.", stderr)
    if reply.kind == wire.ReplyKind.SILENT:
        return KrakenError(
            f"{program} did not finish starting up within {STARTUP_LIMIT_S} s.",
            "Check that it was built with kraken-cc, and that its set-up waits for nothing.",
            stderr,
        )
    if reply.kind == wire.ReplyKind.BLOATED:
        cause = f"{program} ran out of memory while starting up."
        return KrakenError(cause, "Raise the memory limit.", stderr)
    if os.WIFSIGNALED(reply.status):
        name = signal.strsignal(os.WTERMSIG(reply.status))
        return KrakenError(
            f"{program} crashed while starting up, before it read any input ({name}).",
            "Run it by hand, and mend its constructors or LLVMFuzzerInitialize.",
            stderr,
        )
    return KrakenError(
        f"{program} exited with status {os.WEXITSTATUS(reply.status)} before fuzzing could begin: "
        "its set-up failed, or it is not instrumented.",
        f"Check that it runs by hand. {REBUILD}",
        stderr,
    )
