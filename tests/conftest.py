import fcntl
import functools
import hashlib
import os
import subprocess
import sys
from pathlib import Path

import certifi
import hypothesis
import pytest

pytest.register_assert_rewrite("tests.support", "tests.daemon")

from tests.daemon import Receiver, Server  # noqa: E402
from tests.support import TARGETS  # noqa: E402

os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")
os.environ.pop("PYTHONUNBUFFERED", None)  # users have buffers, and bugs can hide in them
os.environ["no_proxy"] = os.environ["NO_PROXY"] = "127.0.0.1,localhost"

_LONGEST = (
    *("tests/cluster/", "tests/project/test_drafting", "tests/api/test_schema"),
    *("tests/test_install", "tests/languages/test_rust", "tests/promises/test_first_release"),
)


def pytest_collection_modifyitems(items):
    """Puts the longest tests first, since at the end they would leave the other processes idle."""
    items.sort(key=lambda item: not item.nodeid.startswith(_LONGEST))


def pytest_configure(config):
    """Linux shares the cores by session, and each target has its own. If all tests had one between
    them, a target that fuzzes while its test waits would starve the others."""
    if hasattr(config, "workerinput"):
        os.setsid()


@pytest.fixture(scope="session")
def build(tmp_path_factory, worker_id):
    """Compiles a program of tests/targets, once for each set of flags and for all processes."""
    own = tmp_path_factory.getbasetemp()
    shared = own if worker_id == "master" else own.parent

    @functools.cache
    def compile_target(name, *flags, clang="clang-14"):
        source = TARGETS / name
        key = hashlib.sha256(repr((str(name), flags, clang)).encode()).hexdigest()[:10]
        (folder := shared / f"target-{key}").mkdir(exist_ok=True)
        output = folder / source.stem
        compiler = "kraken-c++" if source.suffix == ".cpp" else "kraken-cc"
        if "-shared" not in flags and "int main(" not in source.read_text():
            flags = ("-fsanitize=fuzzer", *flags)
        command = [compiler, "-O1", source, *flags, "-o", output]
        with open(folder.with_suffix(".lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not output.exists():
                subprocess.run(command, env=os.environ | {"KRAKEN_CLANG": clang}, check=True)
        return output

    return compile_target


@pytest.fixture(scope="session", autouse=True)
def _one_authority(tmp_path_factory):
    """Each HTTP client loads every authority that it trusts, which costs more than its requests."""
    first, end, _ = Path(certifi.where()).read_text().partition("-----END CERTIFICATE-----\n")
    path = tmp_path_factory.mktemp("trust") / "authority.pem"
    path.write_text(first + end)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(path))
        yield


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def serve(tmp_path):
    """Starts a daemon with the given options. It must not log a bug of its own."""
    servers = []

    def start(*options, **details):
        servers.append(Server(tmp_path / "data", *options, **details))
        return servers[-1].start()

    yield start
    for server in servers:
        server.stop()
        assert "Traceback" not in server.log.read_text()


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver
        receiver.shutdown()


@pytest.fixture
def provider():
    """A provider of single sign-on, which the test starts."""
    from tests.teams.support import Provider

    yield (provider := Provider())
    provider.stop()
