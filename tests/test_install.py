"""A git URL and the wheel each give a Kraken that works outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, TARGETS

# This is read before conftest.py replaces the authorities that pip and npm need.
ENVIRONMENT = dict(os.environ)
ENVIRONMENT.pop("PYTHONDONTWRITEBYTECODE", None)  # Each start would compile its imports.
UV = Path(sys.executable).with_name("uv")
# An optimised build takes longer. `make install` and the wheel's test make one.
UNOPTIMISED = ["--config-settings", "cmake.build-type=Debug"]


def run(*command, path=ENVIRONMENT["PATH"], status=0):
    done = subprocess.run(command, env=ENVIRONMENT | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout


def make_environment(folder, source):
    """Makes a virtual environment with only the dependencies, which uv installs faster than pip."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    packages = ["-r", source / "pyproject.toml", "-c", source / "constraints.txt", "pip"]
    run(UV, "pip", "install", "--python", folder / "bin/python", *packages)


def install_and_fuzz(*words, tools):
    """Installs Kraken into a fresh environment, with only these folders of tools on the path."""
    make_environment(Path("fresh"), ROOT)
    fresh = os.path.abspath("fresh/bin")
    options = ["--no-compile", "-c", ROOT / "constraints.txt"]
    run("pip", "install", *options, *words, path=":".join([fresh, *tools]))
    path = f"{fresh}:/usr/bin:/bin"
    version = run("kraken", "--version", path=path).split()[1]
    assert f"Version: {version}\n" in run("pip", "show", "kraken-server", path=path)
    run("kraken-cc", "-fsanitize=fuzzer", TARGETS / "ladder.c", path=path)
    run("kraken-c++", "--version", path=path)
    options = ["-o", "out", "-j", "1", "--seed", "1", "--execs", "2000000", "--until-bug"]
    assert "abort in climb" in run("kraken", "fuzz", *options, "./a.out", path=path, status=1)
    assert list(Path("fresh").glob("lib/*/site-packages/kraken_server/_native/dashboard/*.html"))


def test_pip_installs_the_last_commit():
    install_and_fuzz(*UNOPTIMISED, f"git+file://{ROOT}", tools=["/usr/bin", "/bin"])


@pytest.mark.skipif(not shutil.which("micromamba"), reason="Building the wheel needs micromamba.")
def test_the_wheel_needs_no_compiler_and_no_node_to_install(tmp_path):
    path = f"{Path(sys.executable).parent}:{ENVIRONMENT['PATH']}"
    run(ROOT / "scripts/build-wheel.sh", tmp_path, path=path)
    (wheel,) = tmp_path.glob("*-py3-none-manylinux_2_28_x86_64.whl")
    install_and_fuzz("--only-binary", ":all:", wheel, tools=[])
    native = list(Path("fresh").glob("lib/*/site-packages/kraken_server/_native/*kraken-*[!a]"))
    assert len(native) == 6
    assert "PATH)" not in run("readelf", "--dynamic", *native)
