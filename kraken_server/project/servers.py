"""Tells whether one of a project's programs is a server, and how to start it."""

from collections.abc import Iterator

from msgspec.structs import replace

from kraken_server.ipc.listeners import find_listeners
from kraken_server.project.checkout import Checkout
from kraken_server.project.targets import NewTarget

NEEDS_SETTINGS = (
    "It looks like a server, but does not listen with any arguments that were tried. Add a "
    "campaign with its `command` and a `socket`."
)

_CONFIGURATIONS = (".conf", ".cfg", ".ini", ".example", ".sample")
_MOST_CONFIGURATIONS = 3
_PORT = "8080"


def find_socket(target: NewTarget, checkout: Checkout) -> list[str]:
    """Gives a server the first arguments with which it listens, and returns its sockets."""
    runnable = replace(target.runnable(checkout), twins=[])
    for arguments, names_file in _candidates(target, checkout):
        folder = str(checkout.root) if names_file else None
        started = replace(runnable, command=[runnable.command[0], *arguments], cwd=folder)
        if listeners := find_listeners(started):
            target.arguments = arguments
            target.more = {"socket": listeners[0], "leaks": False}
            target.more |= {"cwd": "."} if names_file else {}
            return listeners
    return []


def _candidates(target: NewTarget, checkout: Checkout) -> Iterator[tuple[list[str], bool]]:
    """Yields lists of arguments, each with whether it names one of the project's files."""
    yield from ((arguments, False) for arguments in ([], ["-p", _PORT], [_PORT]))
    own = (
        p for p in checkout.files if p.suffix in _CONFIGURATIONS and target.source.name in p.name
    )
    for path in sorted(own, key=lambda each: len(each.parts))[:_MOST_CONFIGURATIONS]:
        yield from (([*flag, str(path)], True) for flag in (["-c"], ["-f"], ["-C"], []))
