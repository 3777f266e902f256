"""Says why a program that was made for another fuzzer cannot run, and what to do about it."""

from kraken_server.errors import KrakenError
from kraken_server.ipc.binary_info import Obstacle, binary_info_of
from kraken_server.languages import python

_REASONS = {
    Obstacle.GO: (
        "is a Go program. Kraken forks its targets, which Go's runtime does not survive.",
        "Fuzz it with `go test -fuzz`.",
    ),
    Obstacle.JVM: (
        "runs on the JVM. Kraken cannot instrument Java's bytecode, or fork the JVM.",
        "Fuzz it with Jazzer.",
    ),
    Obstacle.PACKED_PYTHON: (
        "is a Python program that PyInstaller has packed, and Kraken instruments Python's source.",
        "Give the script itself: kraken fuzz -o out -- python fuzz_parser.py",
    ),
    Obstacle.STRIPPED: (
        "was built for libFuzzer, but is stripped of the symbols by which Kraken takes it over.",
        "Use the file as it was before `strip`, or link it without -s.",
    ),
    Obstacle.NO_GLIBC: (
        "was built for libFuzzer, but is not dynamically linked with the GNU C library for x86-64.",
        "Build it for x86-64, without -static or musl.",
    ),
}


def check_supported(path: str) -> None:
    """Raises KrakenError if a program is of a kind that Kraken knows, and cannot fuzz."""
    if obstacle := binary_info_of(path).obstacle:
        cause, remedy = _REASONS[obstacle]
        raise KrakenError(f"The target {path} {cause}", remedy)


def check_sendable(program: str) -> None:
    """Raises KrakenError for a Python target, which is more than the files that it names."""
    if binary_info_of(program).is_python:
        raise KrakenError(
            "A Python target cannot be sent to another machine, because it needs its virtual "
            "environment.",
            "Install that and the script on the daemon's machine, and give their paths there: "
            "kraken start --no-upload -- /srv/venv/bin/python /srv/fuzz_parser.py",
        )


def check_python_command(command: list[str]) -> None:
    """Raises KrakenError if a command would not get as far as Kraken's stand-in for Atheris."""
    if not python.is_interpreter(command[0]) or not binary_info_of(command[0]).is_python:
        return
    if not command[1:]:
        raise KrakenError(f"{command[0]} is given no script.", "Name an Atheris script after it.")
    options = command[1 : python.script_index(command) or 2]
    if ignoring := [each for each in options if each in ("-I", "-E")]:
        cause = f"With {ignoring[0]}, Python ignores PYTHONPATH, through which Kraken is loaded."
        raise KrakenError(cause, "Leave it out.")
