"""What the daemon and a node say to each other, in one call and its answer, twice a second."""

import hashlib
import platform
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

import kraken_server
from kraken_server.ipc.coverage_map import ModuleMap
from kraken_server.ipc.records import BatchResult, Find, Target
from kraken_server.resources import NodeState
from kraken_server.settings import Parallelism
from kraken_server.util.framing import Message
from kraken_server.util.system import native_path
from kraken_server.worker.messages import Guidance

_NATIVE_SUFFIXES = (".c", ".cpp", ".h", ".S")


class SharedEntry(Struct, array_like=True):
    """An entry of an arena."""

    find: Find
    parent: str | None
    worker: int | None
    is_seed: bool


class BuildManifest(Struct):
    """A build. Its paths are the daemon's."""

    target: Target
    files: dict[str, str]  # their digests, by path
    origins: dict[str, str]  # for those that the daemon has under another path
    sandbox_warnings: list[str]  # in the daemon's own confinement


class SessionStart(Struct):
    manifest: BuildManifest
    seed: int
    is_leased: bool


class SessionRequest(Struct, omit_defaults=True):
    """For one station."""

    parallelism: Parallelism
    ceiling: int
    cores: int
    start: SessionStart | None = None
    modules: ModuleMap | None = None
    guidance: Guidance | None = None
    entries: list[SharedEntry] = []
    is_behind: bool = False  # more entries are waiting
    lease: int = 0  # more runs, where they are budgeted
    is_last: bool = False


class FileChunk(Struct):
    digest: str
    data: bytes
    is_last: bool


class PollRequest(Struct, omit_defaults=True):
    """A station that gets no orders is closed."""

    requests: dict[str, SessionRequest] = {}
    chunks: list[FileChunk] = []  # of the files that it has asked for


class SessionReport(Struct, omit_defaults=True):
    """Of one station, since its last."""

    want: int | None = None  # once its controller has had time to judge
    degree: int = 0
    reason: str = ""
    result: BatchResult | None = None  # without its finds
    seconds: float = 0
    collisions: int = 0
    entries: list[SharedEntry] = []
    is_behind: bool = False
    loaded: ModuleMap | None = None
    restarts: list[tuple[int, str]] = []
    workers: list[dict[str, Any]] | None = None
    returned: int = 0  # of its lease
    error: str | None = None
    is_gone: bool = False


class PollReply(Struct, omit_defaults=True):
    reports: dict[str, SessionReport] = {}
    missing: list[str] = []  # digests


class NodeStatus(msgspec.Struct):
    """A node of the cluster."""

    name: str
    address: str
    state: NodeState = NodeState.WAITING
    cores: int = 0
    actor: str | None = None  # if it is ready; another one has none of the last one's stations
    error: str | None = None


class NodeStatuses(Message):
    """Also shows that the head is answering."""

    statuses: list[NodeStatus]


class Envelope(Message):
    """To an actor, or its answer. None ends it, or says that it has ended."""

    actor: str
    body: bytes | None


class Failure(Message):
    """What the daemon and its Ray driver say to each other."""

    cause: str


decode_for_daemon = msgspec.msgpack.Decoder(NodeStatuses | Envelope | Failure).decode
decode_for_driver = msgspec.msgpack.Decoder(Envelope).decode


# Tells whether two machines have the same Kraken.


def describe_release() -> str:
    """Two commits can have one version, and still not understand each other.

    The native code counts by the sources that were installed with it, since two machines' compilers
    do not make the same binaries of them.
    """
    sources = sorted(Path(kraken_server.__file__).parent.rglob("*.py"))
    for folder in ("executor", "llvm_pass"):
        paths = Path(native_path(folder)).rglob("*")
        sources += sorted(path for path in paths if path.suffix in _NATIVE_SUFFIXES)
    digest = hashlib.sha1(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return f"Kraken {kraken_server.__version__} ({digest[:8]}) on {platform.machine()}"
