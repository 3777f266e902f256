"""Starts kraken-host, through which every run of a target goes."""

import os
import subprocess
import tempfile

from kraken_server.executor.channel import Channel
from kraken_server.executor.environment import target_environment
from kraken_server.executor.marks import marks_of
from kraken_server.executor.memory import create_memory
from kraken_server.executor.records import Role, Target
from kraken_server.executor.wire import MAX_EDGES, RunnerKind
from kraken_server.native import native_path

_AFL_VARIABLES = {
    "AFL_MAP_SIZE": str(MAX_EDGES),
    "AFL_IGNORE_PROBLEMS": "1",  # or it would abort on opening a plug-in
    "AFL_NO_IJON": "1",  # these two add bytes that are not coverage to the map
    "AFL_NO_C11": "1",
}


def start_host(
    target: Target, role: Role, channel: Channel, arena: int | None, startup_ms: int
) -> subprocess.Popen[bytes]:
    """Closes the channel's descriptor."""
    # Each run writes a file, which is much cheaper in memory than on a disk.
    folder = (
        "/dev/shm" if os.access("/dev/shm", os.W_OK) else os.path.abspath(tempfile.gettempdir())
    )
    environment, marks = target_environment(target, role), marks_of(target.command[0])
    command, options = target.command, _options(target)
    options += {Role.ALONE: ["-o"], Role.TRACE: ["-t"]}.get(role, [])
    is_afl = marks.is_afls or (target.runner is RunnerKind.AFL and not marks.is_ours)
    if is_afl and role is not Role.ALONE:
        command, options = [native_path("kraken-afl"), *command], [*options, "-a"]
        environment |= _AFL_VARIABLES | dict.fromkeys(marks.afl_modes, "1")
        if role.is_triage or target.runner is RunnerKind.FORK:
            environment.pop("__AFL_PERSISTENT", None)
    arena = create_memory("kraken-no-arena", 1) if arena is None else os.dup(arena)
    try:
        arguments = [
            *options,
            channel.descriptor,
            arena,
            native_path("libkraken-engine.so"),
            native_path("libkraken-pin.so") if target.pinning else "",
            f"{folder}/kraken-{os.getuid()}-{role}-",
            target.memory_bytes,
            startup_ms,
        ]
        return subprocess.Popen(
            [native_path("kraken-host"), *map(str, arguments), *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            pass_fds=(channel.descriptor, arena),
            # Disguised, or kraken-host would itself obey the target's LD_PRELOAD, unconfined.
            env={f"TARGET_{name}": text for name, text in environment.items()},
            start_new_session=True,  # Ctrl-C is for the command, which then stops things in order
        )
    finally:
        os.close(arena)
        os.close(channel.descriptor)


def _options(target: Target) -> list[str]:
    fence = target.fence
    paths = {"-w": fence.writable, "-h": fence.hidden, "-r": fence.readable}
    options = [f"{flag}{os.path.realpath(path)}" for flag in paths for path in paths[flag]]
    named = {"-d": target.cwd, "-e": target.extension}
    options += [f"{flag}{value}" for flag, value in named.items() if value]
    return options + ["-u"] * (not fence.is_on) + ["-n"] * fence.network
