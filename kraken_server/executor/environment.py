"""The environment that a target runs in."""

import os

from kraken_server.executor.records import Role, Target

# The user's own options come after these, and win.
_PREFERRED = "allocator_may_return_null=1:detect_odr_violation=0"

# The rest come last, so that nothing hides a bug. These go into every variable, since each
# sanitizer reads the others' too.
_SHARED = (
    "abort_on_error=1:halt_on_error=1:exitcode=1:print_summary=1:report_error_type=1:color=never:"
    "log_path=stderr:suppressions='':strip_path_prefix='':stack_trace_format=DEFAULT:"
    "leak_check_at_exit=1:intercept_strlen=1:intercept_memcmp=1:intercept_intrin=1"
)
_OWN = {
    "ASAN_OPTIONS": "poison_heap=1:poison_partial=1:report_globals=1:replace_str=1:"
    "replace_intrin=1:start_deactivated=0:quarantine_size_mb=16:detect_stack_use_after_return=1:"
    "sleep_before_dying=0:verify_asan_link_order=0",  # the clock's pin is preloaded
    "LSAN_OPTIONS": "use_unaligned=0:use_poisoned=0",
    "MSAN_OPTIONS": "report_umrs=1:poison_in_malloc=1:keep_going=0",
    "UBSAN_OPTIONS": "",
}
LIBRARIES = ".libs"
_PATH = "/usr/local/bin:/usr/bin:/bin"
_SIGNALS = ("segv", "sigbus", "sigfpe", "sigill", "abort", "sigtrap")


def own_libraries(program: str) -> list[str]:
    """A program that was pushed has them in a folder beside it, which its twins do not share."""
    folder = program + LIBRARIES
    return [folder, os.path.dirname(program)] if os.path.isdir(folder) else []


def library_folders(target: Target) -> list[str]:
    given = target.environment.get("LD_LIBRARY_PATH", "").split(":")
    return own_libraries(target.command[0]) + list(filter(None, given))


def target_environment(target: Target, role: Role) -> dict[str, str]:
    kept = _OWN if target.fence.is_on else os.environ.keys() - {"KRAKEN_TOKEN", "RAY_AUTH_TOKEN"}
    environment = {name: os.environ[name] for name in kept if name in os.environ}
    environment = {"PATH": _PATH} | environment | target.environment
    if folders := library_folders(target):
        environment["LD_LIBRARY_PATH"] = ":".join(folders)
    # The engine's handlers take the signals, so that a crash looks the same with and without a
    # sanitizer. A program without the engine has only its sanitizer to say what happened.
    alone = int(role is Role.ALONE)
    required = [
        _SHARED,
        *(f"handle_{name}={alone}" for name in _SIGNALS),
        f"use_sigaltstack={alone}:symbolize={alone}:print_stacktrace={alone}",
        f"detect_leaks={int(target.leaks)}",
        # Recording each allocation's stack is worth its time only for a report.
        f"malloc_context_size={30 if role.is_triage else 0}",
    ]
    for name, own in _OWN.items():
        preferred = _PREFERRED if name != "UBSAN_OPTIONS" else ""
        parts = (preferred, environment.get(name), *required, own)
        environment[name] = ":".join(filter(None, parts))
    environment.setdefault("LD_BIND_NOW", "1")  # or every child would look up symbols again
    return environment
