"""Turns a server's seeds into conversations: folders of numbered messages, and packet captures."""

import io
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from kraken_server.corpus.seed_files import SeedFile
from kraken_server.ipc import parts
from kraken_server.ipc.protocol import MAX_INPUT, MAX_PARTS
from kraken_server.models import Notice
from kraken_server.util.text import format_count, printable

# These are the names 1, 02.bin, msg3 and 04-quit.txt, for example.
_NUMBERED = re.compile(r"[A-Za-z]*[-_ .]?([0-9]{1,4})(?:[-_ .].*)?")
_NO_MESSAGE = re.compile(r"\..*|readme.*|thumbs\.db|desktop\.ini", re.IGNORECASE)
_CAPTURE_MARKS = tuple(
    map(bytes.fromhex, ("a1b2c3d4", "d4c3b2a1", "a1b23c4d", "4d3cb2a1", "0a0d0d0a"))
)
_COMPRESSED_CAPTURES = re.compile(r".*\.(?:p?cap|pcapng)\.(?:gz|zst|lz4|xz|bz2)", re.IGNORECASE)
_MOST_NOTICES = 5


def as_conversations(
    files: Sequence[SeedFile], socket: str | None, named: Collection[str]
) -> tuple[list[SeedFile], list[Notice]]:
    """Returns a target's seeds, smallest first, and warnings about what was left out. It blocks.

    Without a `socket`, they stay as they are. The numbered files of a folder that the user has
    `named` may well be separate seeds, so those are used both ways.
    """
    if not socket:
        return list(files), []
    reader = _Reader(socket)
    by_folder = defaultdict(list)
    for file in files:
        if not reader.read_capture(file):
            by_folder[os.path.dirname(file.path)].append(file)
    for folder, inside in by_folder.items():
        if not reader.read_folder(folder, inside) or folder in map(os.path.normpath, named):
            reader.seeds += inside
    notices = reader.notices[:_MOST_NOTICES]
    if hidden := len(reader.notices) - len(notices):
        message = f"There are problems with {format_count(hidden, 'more seed')}."
        remedy = "Fix the seeds that the other warnings name, and start again to see the rest."
        notices.append(Notice(code="server-seeds", message=message, remedy=remedy))
    return sorted(reader.seeds, key=lambda file: file.size), notices


class _Reader:
    """Collects conversations, and warnings about them."""

    def __init__(self, socket: str) -> None:
        self._socket = socket
        self.seeds: list[SeedFile] = []
        self.notices: list[Notice] = []

    def read_folder(self, folder: str, files: Iterable[SeedFile]) -> bool:
        """Adds a folder's files as one conversation if they are numbered, and says if they are."""
        messages = [file for file in files if not _NO_MESSAGE.fullmatch(file.name)]
        matches = [_NUMBERED.fullmatch(file.name) for file in messages]
        numbers = [int(match[1]) for match in matches if match]
        if len(messages) < 2 or len(set(numbers)) < len(messages):
            return False
        in_order = [file for _, file in sorted(zip(numbers, messages, strict=True))]
        contents = [data for file in in_order if (data := file.read()) is not None]
        if len(contents) < len(messages):
            cause = f"The conversation {folder} is left out, since a file of it cannot be read."
            self._warn(cause, "Check the permissions of its files.")
            return True
        if any(parts.split_messages(data)[1:] for data in contents):
            return False  # They are whole conversations already.
        self._add(folder, contents)
        return True

    def read_capture(self, file: SeedFile) -> bool:
        """Adds each client's side of a packet capture, and says whether the file is one."""
        if _COMPRESSED_CAPTURES.fullmatch(file.name):
            self._warn(f"{file.path} is left out, because it is compressed.", "Unpack it.")
            return True
        with (
            suppress(OSError),
            open(file.path, "rb") if file.data is None else io.BytesIO(file.data) as stream,
        ):
            if not stream.read(4).startswith(_CAPTURE_MARKS):
                return False
            from kraken_server.corpus.captures import read_capture

            stream.seek(0)
            flows, problem = read_capture(stream, self._socket)
            for number, messages in enumerate(flows, 1):
                self._add(f"{file.path}#{number}", messages)
            if problem and file.data is not None and file.size > len(file.data):
                problem = "has only its first 1 MiB read, because it is in an archive"
            if problem:
                remedy = "Capture whole packets of a client again, and name the file itself."
                self._warn(f"The capture {file.path} {problem}.", remedy)
            return True
        return False

    def _add(self, name: str, messages: Sequence[bytes]) -> None:
        data = parts.join_messages(messages)
        if parts.split_messages(data) != list(messages):
            limits = f"{MAX_PARTS} messages and {MAX_INPUT >> 20} MiB"
            cause = f"Only the start of {name} is used, since a conversation has at most {limits}."
            self._warn(cause, "Use shorter conversations.")
        self.seeds.append(SeedFile(len(parts.plain(data)), name, data))

    def _warn(self, message: str, remedy: str) -> None:
        self.notices.append(Notice(code="server-seeds", message=printable(message), remedy=remedy))
