"""Starts kraken-host, through which every run of a target goes, with the target's environment."""

import os
import subprocess
import tempfile

from msgspec.structs import replace

from kraken_server.ipc.binary_info import binary_info_of
from kraken_server.ipc.channel import Channel, create_memory
from kraken_server.ipc.protocol import MAX_EDGES, RunnerKind
from kraken_server.ipc.records import ExecMode, Target
from kraken_server.util.system import native_path

# The user's own options come after these, and win. As on OSS-Fuzz, neither an unsigned overflow nor
# a mismatch of new and free is a bug.
_ALLOCATOR = "allocator_may_return_null=1:detect_odr_violation=0"
_PREFERRED = {
    "ASAN_OPTIONS": f"{_ALLOCATOR}:alloc_dealloc_mismatch=0",
    "LSAN_OPTIONS": _ALLOCATOR,
    "MSAN_OPTIONS": _ALLOCATOR,
    "TSAN_OPTIONS": f"{_ALLOCATOR}:report_thread_leaks=0",
    "UBSAN_OPTIONS": "silence_unsigned_overflow=1",
}
# Frames take turns in ASan's fake stack, so a run soon writes all of it, and each rewind must then
# restore all of it. This is its least size. docs/fuzzing.md says which bugs that can hide.
_SMALL_FAKE_STACK = "max_uar_stack_size_log=16"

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
    "sleep_before_dying=0:verify_asan_link_order=0",  # Kraken's libraries are preloaded.
    "LSAN_OPTIONS": "use_unaligned=0:use_poisoned=0",
    "MSAN_OPTIONS": "report_umrs=1:poison_in_malloc=1:keep_going=0",
    "TSAN_OPTIONS": "report_bugs=1:atexit_sleep_ms=0:die_after_fork=0",
    "UBSAN_OPTIONS": "",
}
LIBRARIES = ".libs"
# An isolated target may read these, which any program may need.
SYSTEM_PATHS = (
    *("/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/local/lib"),
    *("/usr/share/locale", "/usr/share/zoneinfo", "/etc/ld.so.cache", "/etc/localtime"),
    *("/dev/random", "/dev/urandom", "/proc", "/sys/devices/system/cpu", "/sys/kernel/mm"),
)
_PATH = "/usr/local/bin:/usr/bin:/bin"
_PYTHON_TARGET = os.path.join(os.path.dirname(os.path.dirname(__file__)), "python_target")
_SIGNALS = ("segv", "sigbus", "sigfpe", "sigill", "abort", "sigtrap")

_AFL_VARIABLES = {
    "AFL_MAP_SIZE": str(MAX_EDGES),
    "AFL_IGNORE_PROBLEMS": "1",  # It would otherwise abort on opening a plug-in.
    "AFL_NO_IJON": "1",  # These two would add bytes to the map that are not coverage.
    "AFL_NO_C11": "1",
}


def own_libraries(program: str) -> list[str]:
    """Returns the library folders of a pushed program. Its sanitized builds have their own."""
    folder = program + LIBRARIES
    return [folder, os.path.dirname(program)] if os.path.isdir(folder) else []


def library_folders(target: Target) -> list[str]:
    """Returns the folders in which the target's libraries are looked for first."""
    given = target.environment.get("LD_LIBRARY_PATH", "").split(":")
    return own_libraries(target.command[0]) + list(filter(None, given))


def target_environment(target: Target, mode: ExecMode) -> dict[str, str]:
    """Returns the target's environment variables, with the options for its sanitizers."""
    kept = _OWN if target.sandbox.is_on else os.environ.keys() - {"KRAKEN_TOKEN", "RAY_AUTH_TOKEN"}
    environment = {name: os.environ[name] for name in kept if name in os.environ}
    environment = {"PATH": _PATH} | environment | target.environment
    if folders := library_folders(target):
        environment["LD_LIBRARY_PATH"] = ":".join(folders)
    binary = binary_info_of(target.command[0])
    if binary.is_python:
        environment |= _python_variables(environment, mode)
        target = replace(target, leaks=False)  # The interpreter keeps much that it never frees.
    fuzzes_program = mode is ExecMode.FUZZ and not binary.is_harness
    for name, preferred in _PREFERRED.items():
        fast = _SMALL_FAKE_STACK if name == "ASAN_OPTIONS" and fuzzes_program else None
        parts = (preferred, fast, environment.get(name), *_required_options(name, target, mode))
        environment[name] = ":".join(filter(None, parts))
    environment.setdefault("LD_BIND_NOW", "1")  # Each child would otherwise look up symbols.
    return environment


def _python_variables(environment: dict[str, str], mode: ExecMode) -> dict[str, str]:
    # The target's home is its scratch folder, where `pip install --user` has put nothing.
    defaults = {"PYTHONHASHSEED": "0", "PYTHONUSERBASE": os.path.expanduser("~/.local")}
    if "san" in environment.get("LD_PRELOAD", ""):  # A sanitizer cannot see into Python's pools.
        defaults["PYTHONMALLOC"] = "malloc"
    stand_in = "" if mode is ExecMode.STANDALONE else f"{_PYTHON_TARGET}/path"
    folders = ":".join(filter(None, [stand_in, environment.get("PYTHONPATH")]))
    return defaults | environment | {"PYTHONPATH": folders, "PYTHONDONTWRITEBYTECODE": "1"}


def enforced_options(variable: str) -> dict[str, str]:
    """Returns the sanitizer options that a user cannot change, with their values in triage."""
    parts = _required_options(variable, Target(command=[]), ExecMode.REPLAY)
    return dict(option.split("=") for part in parts for option in part.split(":") if option)


def _required_options(variable: str, target: Target, mode: ExecMode) -> list[str]:
    # The engine's handlers take the signals, so that a crash looks the same with and without a
    # sanitizer. A program without the engine has only its sanitizer to say what happened.
    standalone = int(mode is ExecMode.STANDALONE)
    options = [
        _SHARED,
        *(f"handle_{name}={standalone}" for name in _SIGNALS),
        f"use_sigaltstack={standalone}:symbolize={standalone}:print_stacktrace={standalone}",
        f"detect_leaks={int(target.leaks)}",
        # Recording each allocation's stack is worth its time only for a report. But LeakSanitizer
        # ignores an allocation that has none.
        f"malloc_context_size={30 if mode.is_triage or target.leaks else 0}",
        _OWN[variable],
    ]
    # Suppressions name functions, so the sanitizer needs the names. Its report keeps the addresses.
    if not standalone and any(name != "lsan" or target.leaks for name in target.suppressing):
        options.append("symbolize=1:stack_trace_format='    #%n %p (%m+%o)'")
        if target.symbolizer:
            options.append(f"external_symbolizer_path='{target.symbolizer}'")
    return options


def scratch_prefix(mode: ExecMode) -> str:
    """Returns how the paths of scratch folders start. The host adds a number."""
    # Each run writes a file, which is much cheaper in memory than on a disk.
    has_memory = os.access("/dev/shm", os.W_OK)
    folder = "/dev/shm" if has_memory else os.path.abspath(tempfile.gettempdir())
    return f"{folder}/kraken-{os.getuid()}-{mode}-"


def start_host(
    target: Target, mode: ExecMode, channel: Channel, shared_corpus: int | None, startup_ms: int
) -> subprocess.Popen[bytes]:
    """Starts kraken-host, which starts the target. It closes the channel's descriptor."""
    environment, binary = target_environment(target, mode), binary_info_of(target.command[0])
    command, options = target.command, _options(target)
    options += {ExecMode.STANDALONE: ["-o"], ExecMode.TRACE: ["-t"]}.get(mode, [])
    is_afl = binary.is_afl or (target.runner is RunnerKind.AFL and not binary.is_ours)
    if is_afl and mode is not ExecMode.STANDALONE:
        command, options = [native_path("kraken-afl"), *command], [*options, "-a"]
        environment |= _AFL_VARIABLES | dict.fromkeys(binary.afl_modes, "1")
        if mode.is_triage or target.runner is RunnerKind.FORK:
            environment.pop("__AFL_PERSISTENT", None)
    shared_corpus = (
        create_memory("kraken-no-corpus", 1) if shared_corpus is None else os.dup(shared_corpus)
    )
    variant = "python-" if binary.is_python else "socket-" if target.socket else ""
    try:
        arguments = [
            *options,
            channel.descriptor,
            shared_corpus,
            native_path(f"libkraken-{variant}engine.so"),
            native_path("libkraken-pin.so") if target.pinning else "",
            scratch_prefix(mode),
            target.memory_bytes,
            startup_ms,
        ]
        return subprocess.Popen(
            [native_path("kraken-host"), *map(str, arguments), *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            pass_fds=(channel.descriptor, shared_corpus),
            # The prefix keeps kraken-host, which has no sandbox, from obeying an LD_PRELOAD.
            env={f"TARGET_{name}": text for name, text in environment.items()},
            start_new_session=True,  # Ctrl-C goes to the command, which stops things in order.
        )
    finally:
        os.close(shared_corpus)
        os.close(channel.descriptor)


def _options(target: Target) -> list[str]:
    sandbox = target.sandbox
    paths = {"-w": sandbox.writable, "-h": sandbox.hidden, "-r": sandbox.readable}
    if sandbox.is_isolated:
        own = [
            os.path.dirname(native_path("libkraken-engine.so")),
            _PYTHON_TARGET,
            *filter(None, [target.symbolizer]),
        ]
        paths |= {"-h": [*sandbox.hidden, "/"], "-r": [*sandbox.readable, *own, *SYSTEM_PATHS]}
    options = [f"{flag}{os.path.realpath(path)}" for flag in paths for path in paths[flag]]
    named = {"-d": target.cwd, "-e": target.extension}
    options += [f"{flag}{value}" for flag, value in named.items() if value]
    flags = {"-u": not sandbox.is_on, "-n": sandbox.network}
    return options + [flag for flag, is_set in flags.items() if is_set]
