"""The messages between the daemon, its Ray driver and the nodes.

About twice a second, the daemon sends each node a `PollRequest` and gets a `PollReply`. Both pass
through the driver in an `Envelope`. The driver admits a node only if `describe_release` gives the
same text there.
"""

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
    """An entry of one machine's corpus, on its way to another machine."""

    find: Find
    parent: str | None
    worker: int | None
    is_seed: bool


class BuildManifest(Struct):
    """What a node needs to run a build. All paths are as the daemon sees them."""

    target: Target
    files: dict[str, str]  # each file's digest, by its path
    origins: dict[str, str]  # the real paths of the files that the daemon keeps somewhere else
    sandbox_warnings: list[str]  # the codes of the warnings that the daemon's own sandbox has too


class SessionStart(Struct):
    """Tells a node to start a session for a build."""

    manifest: BuildManifest
    seed: int
    is_leased: bool  # whether the campaign has a budget of runs


class SessionRequest(Struct, omit_defaults=True):
    """The daemon's instructions and new corpus entries for one session on a node."""

    parallelism: Parallelism
    ceiling: int
    cores: int
    start: SessionStart | None = None
    modules: ModuleMap | None = None
    guidance: Guidance | None = None
    entries: list[SharedEntry] = []
    is_behind: bool = False  # whether more entries are waiting to be sent
    lease: int = 0  # further runs that the session may make, if the campaign has a budget
    is_last: bool = False  # whether the session must stop


class FileChunk(Struct):
    """A part of a file that a node lacks."""

    digest: str
    data: bytes
    is_last: bool


class PollRequest(Struct, omit_defaults=True):
    """The daemon's message to a node. The node closes any session that it does not mention."""

    requests: dict[str, SessionRequest] = {}
    chunks: list[FileChunk] = []  # parts of the files that the node has asked for


class SessionReport(Struct, omit_defaults=True):
    """What one session on a node has done since its last report."""

    want: int | None = None  # the workers that its controller wants, once it has had time to judge
    degree: int = 0
    reason: str = ""
    result: BatchResult | None = None  # the sum of its batches, without their finds
    seconds: float = 0
    collisions: int = 0
    entries: list[SharedEntry] = []
    is_behind: bool = False
    loaded: ModuleMap | None = None
    restarts: list[tuple[int, str]] = []
    workers: list[dict[str, Any]] | None = None
    returned: int = 0  # the leased runs that it gives back unused
    error: str | None = None
    is_gone: bool = False  # whether the node has no such session


class PollReply(Struct, omit_defaults=True):
    """A node's answer to a `PollRequest`."""

    reports: dict[str, SessionReport] = {}
    missing: list[str] = []  # the digests of the files that it lacks


class NodeStatus(Struct):
    """What the driver knows of one node of the cluster."""

    name: str
    address: str
    state: NodeState = NodeState.WAITING
    cores: int = 0
    actor: str | None = None  # This is set while it is ready. A new actor starts with no sessions.
    error: str | None = None


class NodeStatuses(Message):
    """The driver's regular list of the nodes. It also shows that Ray's head is answering."""

    statuses: list[NodeStatus]


class Envelope(Message):
    """A message to or from an actor. A body of None ends the actor, or says that it has ended."""

    actor: str
    body: bytes | None


class Failure(Message):
    """Tells the daemon why the driver could not connect to Ray."""

    cause: str


decode_for_daemon = msgspec.msgpack.Decoder(NodeStatuses | Envelope | Failure).decode
decode_for_driver = msgspec.msgpack.Decoder(Envelope).decode


def describe_release() -> str:
    """Returns a text that is equal on two machines only if they have the same Kraken.

    It includes a hash of the source, because two commits can have one version and still not
    understand each other. For the native code it hashes the sources that were installed with it,
    because two machines' compilers make different binaries of them.
    """
    sources = sorted(Path(kraken_server.__file__).parent.rglob("*.py"))
    for folder in ("executor", "llvm_pass"):
        paths = Path(native_path(folder)).rglob("*")
        sources += sorted(path for path in paths if path.suffix in _NATIVE_SUFFIXES)
    digest = hashlib.sha1(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return f"Kraken {kraken_server.__version__} ({digest[:8]}) on {platform.machine()}"
