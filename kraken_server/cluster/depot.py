"""A node's copies of builds. Each file is kept once, by its digest. Calls block."""

import hashlib
import os
import secrets
import shutil
import time
from contextlib import suppress
from pathlib import Path

from kraken_server.cache import cache_folder
from kraken_server.cluster.messages import Piece
from kraken_server.errors import KrakenError
from kraken_server.store.database import lock_folder
from kraken_server.store.space import writing_to

_UNUSED_S = 3 * 86400


class Tree:
    """The files of one build, at the daemon's paths under a root of its own."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._lock = lock_folder(root)

    def remove(self) -> None:
        shutil.rmtree(self.root, ignore_errors=True)
        os.close(self._lock)


class Depot:
    def __init__(self) -> None:
        self.folder = Path(cache_folder(), "node").resolve()
        self._files = self.folder / "files"
        self._incoming = self._files / f".{secrets.token_hex(8)}"
        self._receiving: str | None = None
        self._files.mkdir(parents=True, exist_ok=True)
        self.faults: dict[str, KrakenError] = {}  # by digest

    def lacks(self, digest: str) -> bool:
        return not (self._files / digest).exists()

    def receive(self, pieces: list[Piece]) -> None:
        for piece in pieces:
            try:
                with writing_to(self.folder):
                    self._add(piece)
            except KrakenError as error:
                self.faults[piece.digest] = error
            self._receiving = None if piece.is_last else piece.digest

    def plant(self, files: dict[str, str], folders: list[str]) -> Tree:
        tree = Tree(self.folder / "builds" / secrets.token_hex(8))
        try:
            with writing_to(self.folder):
                for folder in (*folders, *map(os.path.dirname, files)):
                    os.makedirs(f"{tree.root}{os.path.normpath(folder)}", exist_ok=True)
                for path, digest in files.items():
                    os.utime(self._files / digest)
                    with suppress(FileExistsError):
                        os.link(self._files / digest, f"{tree.root}{os.path.normpath(path)}")
        except KrakenError:
            tree.remove()
            raise
        self._sweep()
        return tree

    def _add(self, piece: Piece) -> None:
        with open(self._incoming, "ab" if piece.digest == self._receiving else "wb") as file:
            file.write(piece.data)
        if piece.is_last:
            if hashlib.sha256(self._incoming.read_bytes()).hexdigest() != piece.digest:
                raise KrakenError("One of its files changed as it was being sent.", "")
            self._incoming.chmod(0o755)
            self._incoming.rename(self._files / piece.digest)

    def _sweep(self) -> None:
        """What actors that were killed have left, and files that nothing has used for days."""
        for root in self.folder.glob("builds/*"):
            with suppress(KrakenError, OSError):
                if time.time() - root.stat().st_mtime > 60:  # else it may be about to be locked
                    Tree(root).remove()
        for path in self._files.iterdir():
            with suppress(OSError):
                status = path.stat()
                if status.st_nlink == 1 and time.time() - status.st_mtime > _UNUSED_S:
                    path.unlink()
