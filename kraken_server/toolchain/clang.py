"""Finds clang, and the LLVM tools that belong to it."""

import os
from collections.abc import Iterator

from kraken_server.errors import KrakenError
from kraken_server.util.packages import COMPILER_PACKAGES, how_to_install

_NAMES = ["clang", *(f"clang-{major}" for major in range(30, 13, -1))]


def find_clang() -> str:
    """Returns the real path of $KRAKEN_CLANG, else of `clang`, else of the newest `clang-N`."""
    chosen = os.environ.get("KRAKEN_CLANG")
    for name in [chosen] if chosen else _NAMES:
        for path in _on_path(name):
            real = os.path.realpath(path)
            # A link to ccache, or back to kraken-cc, may be named clang.
            if not os.path.basename(real).startswith(("ccache", "kraken-c")):
                return real
    if chosen:
        cause = f"KRAKEN_CLANG is {chosen}, which is not a program."
        raise KrakenError(cause, "Correct it, or unset it.")
    raise KrakenError("clang is not installed.", how_to_install(COMPILER_PACKAGES))


def tool_beside(clang: str, name: str) -> str | None:
    """Returns the tool in clang's own folder, since only that one is sure to match its version."""
    path = os.path.join(os.path.dirname(clang), name)
    return path if os.access(path, os.X_OK) else None


def resource_folder() -> str:
    """Returns the folder of clang's own headers and runtimes."""
    import subprocess  # kraken-cc imports this module, and starts sooner without it.

    return subprocess.check_output([find_clang(), "-print-resource-dir"], text=True).strip()


def find_symbolizer() -> str | None:
    """Returns the path of llvm-symbolizer, preferring the one that belongs to clang."""
    try:
        own = tool_beside(find_clang(), "llvm-symbolizer")
    except KrakenError:
        own = None
    names = (name.replace("clang", "llvm-symbolizer") for name in _NAMES)
    return own or next((path for name in names for path in _on_path(name)), None)


def _on_path(name: str) -> Iterator[str]:
    for folder in [""] if os.sep in name else os.get_exec_path():
        path = os.path.join(folder, name)
        if os.path.isfile(path) and os.access(path, os.X_OK):
            yield path
