"""The environment that a target runs in."""

import os

from kraken_server.executor.records import Target

# The user's own options come after these, and win.
_PREFERRED = "allocator_may_return_null=1:detect_odr_violation=0:quarantine_size_mb=16"

# These come last, so that nothing hides a bug. Each sanitizer reads the others' variables too. Our
# own handlers take the signals, so that a crash looks the same with and without a sanitizer.
_REQUIRED = (
    "abort_on_error=1:halt_on_error=1:symbolize=0:detect_leaks=0:print_summary=1:color=never:"
    "log_path=stderr:handle_segv=0:handle_sigbus=0:handle_sigfpe=0:handle_sigill=0:"
    "handle_abort=0:handle_sigtrap=0:use_sigaltstack=0:report_error_type=1"
)


def target_environment(target: Target, replay: bool) -> dict[str, str]:
    environment = {name: value for name, value in os.environ.items() if name != "KRAKEN_TOKEN"}
    environment |= target.environment
    # Recording each allocation's stack is worth its time only for a report.
    required = f"{_REQUIRED}:malloc_context_size={30 if replay else 0}"
    for name in ("ASAN_OPTIONS", "LSAN_OPTIONS", "MSAN_OPTIONS", "UBSAN_OPTIONS"):
        preferred = _PREFERRED if name == "ASAN_OPTIONS" else ""
        environment[name] = ":".join(filter(None, (preferred, environment.get(name), required)))
    environment["ASAN_OPTIONS"] += ":verify_asan_link_order=0"  # the clock's pin is preloaded
    environment.setdefault("LD_BIND_NOW", "1")  # or every child would look up symbols again
    return environment
