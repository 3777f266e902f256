"""What the daemon and a node say to each other, in one call and its answer, twice a second."""

from typing import Any

from msgspec import Struct

from kraken_server.executor.layout import Layout
from kraken_server.executor.records import BatchResult, Find, Target
from kraken_server.settings import Parallelism


class Shared(Struct, array_like=True):
    """An entry of an arena."""

    find: Find
    parent: str | None
    worker: int | None
    is_seed: bool


class Consignment(Struct):
    """A build. Its paths are the daemon's."""

    target: Target
    files: dict[str, str]  # their digests, by path
    origins: dict[str, str]  # for those that the daemon has under another path
    gaps: list[str]  # in the daemon's own confinement


class Opening(Struct):
    consignment: Consignment
    seed: int
    is_leased: bool


class Orders(Struct, omit_defaults=True):
    """For one station."""

    parallelism: Parallelism
    ceiling: int
    cores: int
    opening: Opening | None = None
    layout: Layout | None = None
    dictionary: list[bytes] | None = None
    entries: list[Shared] = []
    is_behind: bool = False  # more entries are waiting
    lease: int = 0  # more runs, where they are budgeted
    is_last: bool = False


class Piece(Struct):
    digest: str
    data: bytes
    is_last: bool


class Dispatch(Struct, omit_defaults=True):
    """A station that gets no orders is closed."""

    orders: dict[str, Orders] = {}
    pieces: list[Piece] = []  # of the files that it has asked for


class News(Struct, omit_defaults=True):
    """Of one station, since its last."""

    want: int | None = None  # once its controller has had time to judge
    degree: int = 0
    reason: str = ""
    result: BatchResult | None = None  # without its finds
    seconds: float = 0
    collisions: int = 0
    entries: list[Shared] = []
    is_behind: bool = False
    loaded: Layout | None = None
    restarts: list[tuple[int, str]] = []
    workers: list[dict[str, Any]] | None = None
    returned: int = 0  # of its lease
    error: str | None = None
    is_gone: bool = False


class Answer(Struct, omit_defaults=True):
    news: dict[str, News] = {}
    missing: list[str] = []  # digests
