"""Shared memory with no name, so that it cannot outlive its users."""

import fcntl
import os


def create_memory(name: str, size: int) -> int:
    """The file is sparse, and sealed so that no target can shrink it under a reader."""
    descriptor = os.memfd_create(name, os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
    os.ftruncate(descriptor, size)
    fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW)
    return descriptor
