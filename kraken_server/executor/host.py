"""Starts kraken-host, through which every run of a target goes."""

import os
import subprocess
import tempfile

from kraken_server.executor.channel import Channel
from kraken_server.executor.environment import target_environment
from kraken_server.executor.memory import create_memory
from kraken_server.executor.records import Fence, Role, Target
from kraken_server.native import native_path


def start_host(
    target: Target, role: Role, channel: Channel, arena: int | None, startup_ms: int
) -> subprocess.Popen[bytes]:
    """Closes the channel's descriptor."""
    # Each run writes a file, which is much cheaper in memory than on a disk.
    folder = (
        "/dev/shm" if os.access("/dev/shm", os.W_OK) else os.path.abspath(tempfile.gettempdir())
    )
    arena = create_memory("kraken-no-arena", 1) if arena is None else os.dup(arena)
    try:
        arguments = [
            *_options(target.fence),
            channel.descriptor,
            arena,
            "" if role is Role.ALONE else native_path("libkraken-engine.so"),
            native_path("libkraken-pin.so") if target.pinning else "",
            f"{folder}/kraken-{os.getuid()}-{role}-",
            target.memory_bytes,
            startup_ms,
        ]
        return subprocess.Popen(
            [native_path("kraken-host"), *map(str, arguments), *target.command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            pass_fds=(channel.descriptor, arena),
            # Disguised, or kraken-host would itself obey the target's LD_PRELOAD, unconfined.
            env={f"TARGET_{name}": text for name, text in target_environment(target, role).items()},
            start_new_session=True,  # Ctrl-C is for the command, which then stops things in order
        )
    finally:
        os.close(arena)
        os.close(channel.descriptor)


def _options(fence: Fence) -> list[str]:
    paths = {"-w": fence.writable, "-h": fence.hidden, "-r": fence.readable}
    options = [f"{flag}{os.path.realpath(path)}" for flag in paths for path in paths[flag]]
    return options + ["-u"] * (not fence.is_on) + ["-n"] * fence.network
