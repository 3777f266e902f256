"""Tells whether two machines have the same Kraken."""

import hashlib
import platform
from pathlib import Path

import kraken_server


def describe_release() -> str:
    """Two commits can have one version, and still not understand each other."""
    sources = sorted(Path(kraken_server.__file__).parent.rglob("*.py"))
    digest = hashlib.sha1(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return f"Kraken {kraken_server.__version__} ({digest[:8]}) on {platform.machine()}"
