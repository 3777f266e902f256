"""Tells the user why a program runs through the fork runner, and not the faster rewind runner."""

from kraken_server.executor.records import Retreat
from kraken_server.executor.wire import Fallback
from kraken_server.models import Notice

_HARNESS = "A harness that calls its code directly would be faster."
_REASONS = {
    Fallback.SANITIZER: ("it is built with a sanitizer", _HARNESS),
    Fallback.UNSUPPORTED: (
        "this machine or process does not allow it",
        "It needs Linux 5.9, seccomp filters, a readable /proc/self/pagemap, and a target with "
        "under 16 GiB of writable memory at the start of main().",
    ),
    Fallback.SYSTEM_CALL: ("most runs {call}, which cannot be undone", _HARNESS),
    Fallback.DEATHS: ("many runs crash", "Mend its commonest bug."),
    Fallback.DISAGREED: (
        "rewound runs behaved differently from fresh ones",
        "It may depend on its process id, or on files that earlier runs wrote.",
    ),
    Fallback.NO_FASTER: ("that was no faster", _HARNESS),
}
# The usual ones, by their numbers on x86-64.
_CALLS = {
    10: "mprotect", 11: "munmap", 13: "sigaction", 28: "madvise", 41: "socket", 56: "clone",
    57: "fork", 58: "vfork", 59: "execve", 62: "kill", 80: "chdir", 81: "fchdir", 95: "umask",
    131: "sigaltstack", 157: "prctl", 160: "setrlimit", 302: "setrlimit", 435: "clone",
}  # fmt: skip


def explain_retreat(retreat: Retreat) -> Notice:
    reason, remedy = _REASONS[retreat.reason]
    if (number := retreat.system_call) is None:
        call = "start a thread or a process"
    else:
        call = f"call {_CALLS[number]}" if number in _CALLS else f"make system call {number}"
    message = f"The target is forked for each run, not rewound, because {reason.format(call=call)}."
    return Notice(code="no-rewind", message=message, remedy=remedy)
