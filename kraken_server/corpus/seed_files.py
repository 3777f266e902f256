"""Finds and reads the files that a campaign starts from."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple, Self

from kraken_server.errors import KrakenError
from kraken_server.ipc import parts, protocol
from kraken_server.store import archives
from kraken_server.store.campaign_reader import (
    COVERAGE_CACHE,
    DATABASE,
    MARKDOWN,
    OPTIONS,
    SARIF,
    SAVED_BUILDS,
    CampaignReader,
)
from kraken_server.store.database import COPIES
from kraken_server.store.input_files import PACKED, PARTS, parts_folder, parts_path
from kraken_server.util.text import printable

_SKIPPED_FOLDERS = {".git", ".hg", ".svn", "__MACOSX", ".state"}  # AFL++ makes .state.
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2")
_AFL_FILES = {"fuzzer_stats", "fuzzer_setup", "plot_data", "cmdline"}
_AFL_FOLDERS = ("queue", "crashes", "hangs")  # On resuming, AFL++ adds a date to the last two.
# Kraken keeps these in a campaign's folder, besides inputs. Everything else there is the user's.
_CAMPAIGN_FILES = re.compile(
    rf"{re.escape(DATABASE)}[^/]*|\.incoming[^/]*|{re.escape(SARIF)}|untriaged/|"
    rf"{re.escape(MARKDOWN)}|{SAVED_BUILDS}/|\.?{re.escape(COVERAGE_CACHE)}[^/]*|"
    rf"{re.escape(OPTIONS)}|bugs/[0-9a-f]{{12}}/|{COPIES}/campaign-format-\d+\.db[^/]*"
)
_STORED_NAME = r"[0-9a-f]{40}"  # Kraken names an input by its SHA-1.

# A campaign starts from these if it has no seeds, or if all of its seeds crash.
DEFAULT_SEEDS = [b"", b"\n", b"0", b"hello world\n", bytes(64), bytes(range(256)), b"A" * 4096]
# A server always gets these. The empty conversation is given the coverage of its start-up.
SERVER_SEEDS = [b"", b"hello world\r\n"]
# A server that has no seeds also gets this, since mutation may never make a valid request.
HTTP_SEED = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"


class SeedFile(NamedTuple):
    """An input in a file, or in a member of an archive."""

    size: int  # that of the plain file
    path: str
    data: bytes | None = None  # the content, for a member of an archive
    parts_path: str | None = None  # the file that holds its other parts, if it has one

    @classmethod
    def stored_at(cls, path: Path) -> Self:
        """Describes an input that Kraken has just written."""
        others = parts_path(path)
        return cls(path.stat().st_size, str(path), None, str(others) if others.exists() else None)

    @property
    def name(self) -> str:
        """The last part of its path."""
        return self.path.rpartition("/")[2]

    @property
    def has_parts(self) -> bool:
        """Whether it is known, without reading it, to be more than a plain file."""
        return bool(self.parts_path or (self.data and parts.split(self.data)[1:]))

    def read(self) -> bytes | None:
        """Returns the content up to the longest allowed input, or None if it cannot be read."""
        if self.data is not None:
            return self.data
        try:
            others = _read_start(self.parts_path) if self.parts_path else b""
            if self.parts_path == self.path + PACKED:  # The user may have edited the plain file.
                others = parts.detach(others)[1]
            return parts.attach(_read_start(self.path), others)
        except OSError:
            return None

    def read_or_fail(self) -> bytes:
        """Works as `read` does, but raises KrakenError if the file cannot be read."""
        if (data := self.read()) is None:
            others = f", or {self.parts_path}" if self.parts_path else ""
            cause = printable(f"Cannot read {self.path}{others}.")
            raise KrakenError(cause, "Check its permissions.")
        return data


def _read_start(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(protocol.MAX_INPUT)


class StartingInputs(NamedTuple):
    """The files that a build's corpus is loaded from."""

    seeds: list[SeedFile]
    stored: list[SeedFile]  # the campaign's own corpus
    finds: set[str]  # the names of the stored inputs that were not seeds


def list_seeds(paths: Iterable[str]) -> list[SeedFile]:
    """Lists the inputs in files, folders and archives, smallest first.

    In that order, the smaller of two inputs with the same coverage is the one that is kept.
    """
    files: dict[tuple[str, bytes | None], SeedFile] = {}
    visited: set[str] = set()  # Several paths may lead to one folder.
    for path in paths:
        if not os.path.exists(path):
            cause = f"The seed path {path} does not exist."
            raise KrakenError(cause, "Correct it, or leave it out.")
        if not os.access(path, os.R_OK):
            raise KrakenError(f"Cannot read the seed path {path}.", "Check its permissions.")
        if is_seed_archive(path):
            files |= {(file.path, file.data): file for file in _members(path)}
            continue
        for name, others in _walk(path, visited) if os.path.isdir(path) else [_with_parts(path)]:
            try:
                status = os.stat(name)
            except OSError:
                continue  # It is a broken symbolic link.
            if stat.S_ISREG(status.st_mode) and (others or (name, None) not in files):
                files[name, None] = SeedFile(status.st_size, name, None, others)
    # Two sorts by plain keys are quicker than one by a tuple.
    return sorted(sorted(files.values(), key=attrgetter("path")), key=attrgetter("size"))


def plain_first(files: Iterable[SeedFile]) -> list[SeedFile]:
    """Puts the plain files first, so that no coverage needlessly comes to depend on options."""
    return sorted(files, key=lambda file: file.has_parts)


def list_seeds_and_corpus(
    paths: Iterable[str], store: CampaignReader
) -> tuple[list[SeedFile], list[SeedFile]]:
    """Lists a campaign's seeds, and the inputs that it has stored. No file is in both lists.

    The seed paths may lead into the campaign's own folder, and its corpus/ may hold the user's
    files. Those are seeds: all of them before the first run, and later those with other names
    than Kraken gives.
    """
    folders = [str(folder) for folder in (store.corpus, store.added_seeds) if folder.is_dir()]
    # The corpus comes first, so that its files get this path even if other paths lead to them.
    files = list_seeds([*folders, *paths])
    is_stored = re.compile(re.escape(f"{store.corpus}/") + _STORED_NAME).fullmatch
    seeds: list[SeedFile] = []
    stored: list[SeedFile] = []
    for file in files:
        (stored if is_stored(file.path) else seeds).append(file)
    return (seeds, stored) if stored and _has_run(store) else (files, [])


def _has_run(store: CampaignReader) -> bool:
    with CampaignReader(store.folder) as reader:  # The store's own connection may be committing.
        return reader.last_point() is not None or bool(reader.finds())


def is_seed_archive(path: str) -> bool:
    """Tells whether a seed path is an archive to unpack. An archive within a folder is one seed."""
    return path.lower().endswith(_ARCHIVES) and os.path.isfile(path)


def _members(archive: str) -> Iterator[SeedFile]:
    """Yields the inputs in an archive, each joined with its other parts."""
    members = archives.read_files(Path(archive), protocol.MAX_INPUT)
    places = [os.path.split(os.path.normpath(name)) for name, _, _ in members]
    folders = {folder for folder, _ in places}
    others: dict[tuple[str, str], bytes] = {}
    inputs = []
    for (folder, base), member in zip(places, members, strict=True):
        owner = folder.removesuffix(PARTS).removesuffix("/")
        if folder.endswith(PARTS) and (owner in folders or os.path.basename(folder) == PARTS):
            others[owner, base] = member[2]
        else:
            inputs.append(((folder, base), member))
    for place, (name, size, data) in inputs:
        yield SeedFile(size, f"{archive}/{name}", parts.attach(data, others.get(place, b"")))


def _holds_parts(folder: str) -> bool:
    """Says whether a folder holds the other parts of another folder's inputs."""
    path = os.path.abspath(folder)
    return path.endswith(PARTS) and os.path.isdir(path.removesuffix(PARTS))


def _with_parts(path: str) -> tuple[str, str | None]:
    """Returns the path of one input, and of the file that holds its other parts, if it has one."""
    folder, name = os.path.split(path)
    places = [path + PACKED, *(str(each / name) for each in _parts_folders(folder))]
    return path, next(filter(os.path.isfile, places), None)


def _parts_folders(folder: str) -> list[Path]:
    """Returns the folders that may hold the other parts of a folder's inputs, the best first."""
    places = [parts_folder(folder), parts_folder(os.path.realpath(folder)), Path(folder, PARTS)]
    return list(dict.fromkeys(places))


def _parts_of(folder: str) -> dict[str, str]:
    """Returns the paths of the files that hold the other parts of a folder's inputs, by name."""
    found: dict[str, str] = {}
    for place in reversed(_parts_folders(folder)):
        with suppress(OSError), os.scandir(place) as entries:
            found |= {entry.name: entry.path for entry in entries if entry.is_file()}
    return found


def _walk(top: str, visited: set[str]) -> Iterator[tuple[str, str | None]]:
    """Yields the files under a folder, except the bookkeeping of Kraken, AFL++ and the like.

    Each comes with the file that holds its other parts, if it has one.
    """
    for folder, subfolders, names in os.walk(top, followlinks=True):
        if (real := os.path.realpath(folder)) in visited or _holds_parts(folder):
            subfolders[:] = []
            continue
        visited.add(real)
        subfolders[:] = sorted(set(subfolders) - _SKIPPED_FOLDERS)
        is_campaign = DATABASE in names
        if (place := _place_in_campaign(real, is_campaign)) is not None:
            subfolders[:] = [n for n in subfolders if not _CAMPAIGN_FILES.fullmatch(f"{place}{n}/")]
            names = [name for name in names if not _CAMPAIGN_FILES.fullmatch(place + name)]
        elif SARIF in names and any(_is_campaign(os.path.join(real, n)) for n in subfolders):
            # These sum up the campaigns of a folder of targets.
            names = [name for name in names if name not in (SARIF, MARKDOWN)]
        if "queue" in subfolders and _AFL_FILES & set(names):
            kept = (*_AFL_FOLDERS, "corpus") if is_campaign else _AFL_FOLDERS
            subfolders[:], names = [name for name in subfolders if name.startswith(kept)], []
        elif os.path.basename(real).startswith("crashes"):
            names = [name for name in names if name != "README.txt"]
        others = _parts_of(folder)
        prefix = os.path.join(folder, "")  # Joining each name would be slow in a large corpus.
        yield from ((prefix + name, others.get(name)) for name in names)


def _place_in_campaign(folder: str, is_campaign: bool) -> str | None:
    """Returns the folder's path within its campaign, or None if it holds none of Kraken's files."""
    if is_campaign:
        return ""
    parent, name = os.path.split(folder)
    return f"{name}/" if name in ("bugs", COPIES) and _is_campaign(parent) else None


def _is_campaign(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, DATABASE))
