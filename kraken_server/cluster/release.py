"""Tells whether two machines have the same Kraken."""

import hashlib
import platform
from pathlib import Path

import kraken_server
from kraken_server.native import native_path

_NATIVE_SUFFIXES = (".c", ".cpp", ".h", ".S")


def describe_release() -> str:
    """Two commits can have one version, and still not understand each other.

    The native code counts by the sources that were installed with it, since two machines' compilers
    do not make the same binaries of them.
    """
    sources = sorted(Path(kraken_server.__file__).parent.rglob("*.py"))
    for folder in ("executor", "llvm_pass"):
        paths = Path(native_path(folder)).rglob("*")
        sources += sorted(path for path in paths if path.suffix in _NATIVE_SUFFIXES)
    digest = hashlib.sha1(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return f"Kraken {kraken_server.__version__} ({digest[:8]}) on {platform.machine()}"
