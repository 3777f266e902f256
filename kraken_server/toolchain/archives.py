"""Carries the records of a static library's objects into whatever is linked against it.

The linker takes only the members of an archive that are needed. Coverage reports must count the
others too, so their records (see coverage/units.py) are linked in as one more object.
"""

import mmap
import os
import struct
from collections.abc import Iterator
from contextlib import suppress

from kraken_server.errors import KrakenError

SECTION = "__kraken_units"
_MAGIC = b"\x89KKSRC\n\x1a"
_HEADER = struct.Struct("<8sQQ")  # the magic, the record's id, and the length of its JSON
_BITCODE = (
    b"`\nBC\xc0\xde"  # This is the end of a member's header, and the start of LLVM's bitcode.
)
_THIN = b"!<thin>\n"
_MEMBER_HEADER_BYTES = 60
# The R keeps the section under --gc-sections.
_ASSEMBLY = """.section {},"aR",@progbits
.balign 8
.incbin "/proc/self/fd/{}"
.section .note.GNU-stack,"",@progbits
"""


def find_records(data: bytes | mmap.mmap) -> Iterator[tuple[int, bytes]]:
    """Yields the id and the JSON of each record in a section, an object or an archive."""
    at = 0
    while 0 <= (at := data.find(_MAGIC, at)) < len(data) - _HEADER.size:
        _, unit, size = _HEADER.unpack_from(data, at)
        at += _HEADER.size
        if data[at : at + 1] == b"{" and data[at + size - 1 : at + size] == b"}":
            yield unit, data[at : at + size]
            at += size


def object_with_records(clang: str, words: list[str]) -> str | None:
    """Returns the path of an object that has the records of a link's archives, if they have any.

    The path leads to a descriptor of this process, which clang and the linker inherit.
    """
    records: dict[int, bytes] = {}
    for path in dict.fromkeys(_archives_in(words)):
        with suppress(OSError, ValueError):  # The linker says what is wrong with it.
            records.update(records_of(path))
    if not records:
        return None
    import subprocess  # Most commands only compile, and start sooner without it.

    packed = (_HEADER.pack(_MAGIC, unit, len(text)) + text for unit, text in records.items())
    source = _in_memory(b"".join(packed))
    done = subprocess.run(
        [clang, "-c", "-x", "assembler", "-", "-o", "-"],
        input=_ASSEMBLY.format(SECTION, source).encode(),
        capture_output=True,
        pass_fds=[source],
    )
    os.close(source)
    if done.returncode:
        cause = f"The list of the libraries' code cannot be assembled: {os.fsdecode(done.stderr)}"
        raise KrakenError(cause, "Check that /proc is mounted.")
    return f"/proc/self/fd/{_in_memory(done.stdout)}"


def _in_memory(data: bytes) -> int:
    descriptor = os.memfd_create("kraken-units", 0)
    with open(descriptor, "wb", closefd=False) as file:
        file.write(data)
    return descriptor


def _archives_in(arguments: list[str]) -> Iterator[str]:
    """Yields the static libraries that a link names, by their paths or with -l and -L."""
    words = [p for word in arguments for p in (word.split(",") if word[:4] == "-Wl," else [word])]
    pairs = list(zip(words, [*words[1:], ""], strict=True))
    folders = [word[2:] or following for word, following in pairs if word.startswith("-L")]
    for word, following in pairs:
        if word.startswith("-l"):
            name = word[2:] or following
            names = [name[1:]] if name.startswith(":") else [f"lib{name}.a", f"lib{name}.so"]
            paths = (os.path.join(folder, each) for folder in folders for each in names)
            word = next(filter(os.path.isfile, paths), "")
        if word.endswith(".a") and os.path.isfile(word):
            yield word


def records_of(path: str) -> Iterator[tuple[int, bytes]]:
    """Yields the id and the JSON of each record in an archive, an object or a program."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        if data[: len(_THIN)] == _THIN:
            for member in _thin_members(data):
                yield from records_of(os.path.join(os.path.dirname(path), member))
        elif data[:4] == _BITCODE[2:] or data.find(_BITCODE) >= 0:
            # Bitcode hides its records, so this one tells the report that its total is short.
            yield 0, b'{"format":1,"has_bitcode":true}'
        yield from find_records(data)


def _thin_members(data: mmap.mmap) -> list[str]:
    """Returns the paths in a thin archive, which has them all in its member named `//`."""
    at = len(_THIN)
    while header := data[at : at + _MEMBER_HEADER_BYTES]:
        at, size = at + _MEMBER_HEADER_BYTES, int(header[48:58])
        if header.startswith(b"// "):
            return os.fsdecode(data[at : at + size]).split("/\n")[:-1]
        at += size + size % 2
    return []
