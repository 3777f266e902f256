"""The failing inputs of a campaign that triage has not finished with. All calls block.

Each is a plain file in the folder `untriaged`. Beside it, a hidden file may hold what was seen of
its failure. They are written without waiting for a commit, and removed after the commit that
stores what became of them.
"""

import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from kraken_server.store.files import write_whole, writing_to
from kraken_server.store.input_files import read_input, remove_input, write_input

UNTRIAGED = "untriaged"
_NAME = re.compile(r"(crash|timeout|oom)-[0-9a-f]{16}")  # Any other file there is the user's.


class StoredInput(NamedTuple):
    """A failing input as it is kept on disk."""

    name: str
    data: bytes
    record: bytes  # what was seen of the failure, or empty if that file is missing


class Untriaged:
    """A campaign's `untriaged` folder."""

    def __init__(self, campaign_folder: Path) -> None:
        self.folder = campaign_folder / UNTRIAGED

    def paths(self) -> list[Path]:
        """Returns the paths of the inputs that wait, in order of name."""
        return sorted(path for path in self.folder.glob("*") if _NAME.fullmatch(path.name))

    def save(self, stored: StoredInput, durable: bool) -> None:
        """Writes an input and its record. A durable input also survives a power cut."""
        with writing_to(self.folder):
            self.folder.mkdir(exist_ok=True)
            temporary = f"{self.folder}/.incoming"
            write_whole(temporary, self._record_path(stored.name), stored.record, durable=False)
            write = partial(write_whole, temporary, durable=durable)
            write_input(self.folder / stored.name, stored.data, write)

    def load(self, name: str) -> StoredInput:
        """Reads an input and its record. Raises OSError if the input cannot be read."""
        record = b""
        with suppress(OSError):
            record = self._record_path(name).read_bytes()
        return StoredInput(name, read_input(self.folder / name), record)

    def remove(self, name: str) -> None:
        """Deletes an input and its record, if they exist."""
        remove_input(self.folder / name)
        self._record_path(name).unlink(missing_ok=True)

    def _record_path(self, name: str) -> Path:
        return self.folder / f".{name}"
