"""Builds a target's sandbox policy, and reports which protections this machine provides."""

import ctypes
import os

from msgspec.structs import replace

from kraken_server.errors import KrakenError
from kraken_server.ipc.protocol import Protection
from kraken_server.ipc.records import Sandbox
from kraken_server.models import Notice
from kraken_server.settings import Settings

_CREATE_RULESET, _ASK_VERSION = 444, 1  # a system call, and its flag

_NO_LANDLOCK = Notice(
    code="no-landlock",
    message="Landlock is not available here, so the target can change any file that you can.",
    remedy="Use Linux 5.13 or later with Landlock on, or run Kraken in a container.",
)
_NO_SECCOMP = Notice(
    code="no-seccomp",
    message="seccomp filters are not available here, so the target can use the network.",
    remedy="Run Kraken in a container that has no network.",
)


def has_landlock() -> bool:
    """Asks the kernel for its version of Landlock, which must be known before a target starts."""
    return int(ctypes.CDLL(None).syscall(_CREATE_RULESET, None, 0, _ASK_VERSION)) > 0


def sandbox_of(settings: Settings, sandbox: Sandbox) -> Sandbox:
    """Returns the daemon's sandbox policy with a campaign's own settings applied."""
    if missing := [path for path in settings.writable if not os.path.exists(path)]:
        raise KrakenError(f"The writable path {missing[0]} does not exist.", "Create it.")
    if settings.isolated and not settings.confinement:
        raise KrakenError("A target cannot be isolated without its sandbox.", "Leave that on.")
    return replace(
        sandbox,
        is_isolated=settings.isolated,
        is_on=settings.confinement,
        network=settings.network,
        writable=settings.writable,
    )


def describe_confinement(sandbox: Sandbox, protections: int) -> tuple[list[str], list[Notice]]:
    """Returns the protections in force, and a warning for each that is wanted but missing."""
    names = [each.name.lower() for each in Protection if protections & each]
    if not sandbox.is_on:
        return sorted([*names, "processes"]), []
    notices = [] if "files" in names else [_NO_LANDLOCK]
    if "network" not in names and not sandbox.network:
        notices.append(_NO_SECCOMP)
    return sorted([*names, "processes", "environment"]), notices
