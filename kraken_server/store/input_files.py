"""Stores inputs that have several parts so that users still get plain files. All calls block.

In a folder of inputs, `FOLDER/NAME` is the plain file and `FOLDER.parts/NAME` holds the other
parts. That file is written first and removed last, so a kill leaves no input without its parts. The
top of an archive has nothing beside it, so there they are in `.parts/NAME`.

A bug's input is replaced as it is minimised, and several files cannot be replaced at once. So it is
read from one file, `input.packed`, of which `input` and `input.second` are copies for the user.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from kraken_server.ipc import parts
from kraken_server.ipc.option_input import OptionInput
from kraken_server.ipc.protocol import SECOND_SUFFIX

PARTS = ".parts"
PACKED = ".packed"

# This writes a whole file.
Writer = Callable[[Path, bytes], object]


def parts_folder(folder: Path | str) -> Path:
    """Returns the folder that holds the other parts of a folder's inputs."""
    return Path(os.path.abspath(folder) + PARTS)


def parts_path(path: Path) -> Path:
    """Returns the file that holds an input's other parts, if it has any."""
    return parts_folder(path.parent) / path.name


def write_input(path: Path, data: bytes, write: Writer) -> None:
    """Writes an input into a folder of inputs."""
    file, others = parts.detach(data)
    if others:
        parts_path(path).parent.mkdir(exist_ok=True)
        write(parts_path(path), others)
    write(path, file)


def read_input(path: Path) -> bytes:
    """Reads a whole input from a folder of inputs. Raises OSError if it cannot."""
    others = b""
    with suppress(FileNotFoundError):
        others = parts_path(path).read_bytes()
    return parts.attach(path.read_bytes(), others)


def remove_input(path: Path) -> None:
    """Removes an input from a folder of inputs, if it is there."""
    path.unlink(missing_ok=True)
    parts_path(path).unlink(missing_ok=True)


def tree_with_parts(folder: Path) -> Iterator[tuple[Path, Path]]:
    """Yields each path in a folder and in its folder of parts, after its name in an archive."""
    for top, prefix in ((folder, Path()), (parts_folder(folder), Path(PARTS))):
        yield from ((prefix / path.relative_to(top), path) for path in sorted(top.rglob("*")))


def bug_input_files(name: str, data: bytes) -> dict[str, bytes]:
    """Returns the files that hold a bug's input, by name, in the order in which to write them."""
    parsed, file = OptionInput.parse(data), parts.plain(data)
    files = {} if file == data else {name + PACKED: data}
    if parsed.uses_second_file:
        files[name + SECOND_SUFFIX] = parsed.second_file
    return files | {name: file}


def write_bug_input(path: Path, data: bytes, write: Writer) -> None:
    """Writes a bug's input, and removes the files that only the one before it needed."""
    files = bug_input_files(path.name, data)
    for name, content in files.items():
        write(path.with_name(name), content)
    for name in (path.name + PACKED, path.name + SECOND_SUFFIX):
        if name not in files and path.with_name(name).exists():
            path.with_name(name).unlink()


def read_bug_input(path: Path) -> bytes:
    """Reads the whole of a bug's input, given its plain file. Raises OSError if it cannot."""
    try:
        return path.with_name(path.name + PACKED).read_bytes()
    except FileNotFoundError:
        return path.read_bytes()
