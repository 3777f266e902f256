"""Finds the campaigns in a folder, and lets a command go on past those that it cannot use."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kraken_server.cli.output import complain
from kraken_server.errors import DamagedError, KrakenError
from kraken_server.store.campaign_reader import DATABASE, MIGRATIONS, CampaignReader, reading
from kraken_server.store.database import open_for_reading
from kraken_server.store.files import explain_os_errors


class Skipped:
    """Keeps the names of the campaigns that a command has had to leave out."""

    def __init__(self) -> None:
        self.names: list[str] = []

    @contextmanager
    def on_error(self, name: object, is_one_of_many: bool = True) -> Iterator[None]:
        """Reports an error in the block and goes on, unless the command has no other campaign."""
        try:
            yield
        except KrakenError as error:
            if not is_one_of_many:
                raise
            complain(error if str(name) in error.cause else f"{name}: {error}")
            self.names.append(str(name))

    def raise_if_any(self) -> None:
        """Ends the command with an error if its result lacks a campaign."""
        if names := ", ".join(dict.fromkeys(self.names)):
            raise KrakenError(f"These campaigns could not be read in full: {names}.", "See above.")


def is_campaign(folder: Path) -> bool:
    """Tells whether a folder is a campaign's, even one that has lost its database."""
    try:
        return (folder / DATABASE).exists() or _has_bugs(folder)
    except OSError:
        return True  # Opening it will say why it cannot be read.


def campaigns_in(top: Path, pattern: str) -> list[Path]:
    """Lists the campaigns' folders under `top` that match a pattern."""
    return sorted(filter(is_campaign, top.glob(pattern)))


def read_campaign(folder: Path, leave_no_trace: bool = False) -> CampaignReader:
    """Opens a campaign for reading. A missing or empty database beside bugs counts as damage."""
    path = folder / DATABASE
    with explain_os_errors("Check its permissions.", f"Cannot read {folder}"):
        is_there = path.is_file()
        if not (is_there and path.stat().st_size) and _has_bugs(folder):
            raise DamagedError(folder, f"{DATABASE} is {'empty' if is_there else 'missing'}")
    if not leave_no_trace:
        return CampaignReader(folder)
    with reading(folder):
        return CampaignReader(folder, open_for_reading(path, MIGRATIONS, leave_no_trace=True))


def _has_bugs(folder: Path) -> bool:
    return (folder / "corpus").is_dir() and any(folder.glob("bugs/*/input"))
