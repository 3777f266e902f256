import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from benchmarks.cluster.rig import ISOLATED, is_isolated
from tests.support import ROOT


@pytest.fixture
def short_folder():
    """For Ray's sockets."""
    with tempfile.TemporaryDirectory(prefix="r", dir="/tmp", ignore_cleanup_errors=True) as name:
        yield Path(name)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """A test marked `cluster` is run by another pytest, in namespaces of its own."""
    if not pyfuncitem.get_closest_marker("cluster") or is_isolated():
        return None
    folder = pyfuncitem.funcargs["tmp_path"] / "inner"
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", f"--basetemp={folder}"]
    # Pytest compiles every module of a plug-in again, and these tests need neither of these.
    command += ["-p", "no:schemathesis", "-p", "no:hypothesispytest"]
    variables = {name: text for name, text in os.environ.items() if "PYTEST" not in name}
    command = [*ISOLATED, *command, "--timeout=280", pyfuncitem.nodeid]
    done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return True
