"""Writes a file so that it appears whole, or not at all."""

import os
from pathlib import Path


def write_whole(temporary: str, path: Path | str, data: bytes, durable: bool) -> None:
    """A durable file also survives a power cut."""
    with open(temporary, "wb") as file:
        file.write(data)
        if durable:
            file.flush()
            os.fsync(file.fileno())
    os.replace(temporary, path)
