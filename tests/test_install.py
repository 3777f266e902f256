import os
import subprocess
import sys

from tests.support import ROOT, TARGETS

# This is read before conftest.py replaces the authorities that pip and npm need.
ENVIRONMENT = dict(os.environ)


def test_pip_installs_the_last_commit_into_a_fresh_environment(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "fresh"], check=True)
    environment = ENVIRONMENT | {"PATH": f"{tmp_path}/fresh/bin:/usr/bin:/bin"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # Each start would compile its imports.

    def run(*command):
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    options = ["--no-compile", "-c", ROOT / "constraints.txt"]
    installed = run("pip", "install", *options, f"git+file://{ROOT}")
    assert installed.returncode == 0, installed.stderr
    version = run("kraken", "--version").stdout.split()[1]
    assert f"Version: {version}\n" in run("pip", "show", "kraken-server").stdout
    assert run("kraken-cc", "-fsanitize=fuzzer", TARGETS / "ladder.c").returncode == 0
    options = ["-j", "1", "--seed", "1", "--execs", "2000000", "--until-bug"]
    assert "abort in climb" in run("kraken", "fuzz", "-o", "out", *options, "./a.out").stdout
