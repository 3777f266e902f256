"""A Ray cluster on loopback, in namespaces of its own: no route out, and no process left."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

# Ends with a command to run in them. The shell stays, to reap orphans.
ISOLATED = [
    *("unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"),
    *("sh", "-c", 'PATH=$PATH:/usr/sbin ip link set lo up && "$@"; exit $?', "-"),
]
HEAD_PORT = 6379

_TOKEN = secrets.token_hex()  # Ray reads it only once in a process
_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_NODE = {"node_ip_address": "127.0.0.1", "num_gpus": 0, "resources": {"TPU": 0}}
_HEAD = {"include_dashboard": False, "no_monitor": True, "gcs_server_port": HEAD_PORT}


def is_isolated() -> bool:
    return os.getppid() == 1 and not Path("/proc/net/route").read_text().splitlines()[1:]


def quiet_variables(home: Path) -> dict[str, str]:
    """Without these, Ray asks cloud metadata services and public DNS about the machine."""
    (home / "ray").mkdir(parents=True, exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return _QUIET | {"HOME": str(home), "RAY_TMPDIR": str(home)}


class Rig:
    def __init__(self, home: Path) -> None:
        self.address = f"127.0.0.1:{HEAD_PORT}"
        self.home = home
        self._cluster: Any = None

    def start_head(self) -> None:
        from ray.cluster_utils import Cluster

        self._cluster = Cluster()
        self._cluster.add_node(num_cpus=0, **_NODE, **_HEAD)

    def kill_head(self) -> None:
        self.kill(self._cluster.head_node)

    def add_node(self, core: int | None = None, **variables: str) -> Any:
        """With one CPU, and a cache of its own."""
        cores = os.sched_getaffinity(0)
        cache = {"XDG_CACHE_HOME": tempfile.mkdtemp(dir=self.home)}
        with patch.dict(os.environ, cache | variables):
            os.sched_setaffinity(0, cores if core is None else {core})
            try:
                return self._cluster.add_node(num_cpus=1, **_NODE)
            finally:
                os.sched_setaffinity(0, cores)

    def close(self) -> None:
        for node in filter(None, [*self._cluster.worker_nodes, self._cluster.head_node]):
            self.kill(node)

    def kill(self, node: Any) -> None:
        self._cluster.remove_node(node, allow_graceful=False)


@contextmanager
def rig() -> Iterator[Rig]:
    """What is started meanwhile has the cluster's token."""
    if not is_isolated():
        raise RuntimeError("Ray is run only under ISOLATED.")
    # Short, for the paths of Ray's sockets.
    with tempfile.TemporaryDirectory(prefix="r", dir="/tmp", ignore_cleanup_errors=True) as name:
        (token := Path(name, "token")).write_text(_TOKEN)
        access = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN_PATH": str(token)}
        with patch.dict(os.environ, quiet_variables(Path(name)) | access):
            cluster = Rig(Path(name))
            cluster.start_head()
            try:
                yield cluster
            finally:
                cluster.close()
