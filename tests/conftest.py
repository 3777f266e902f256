import functools
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support import TARGETS  # noqa: E402

os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """Compiles a program of tests/targets, once for each set of flags."""

    @functools.cache
    def compile_target(name, *flags, clang="clang-14"):
        source = TARGETS / name
        output = tmp_path_factory.mktemp("target") / source.stem
        compiler = "kraken-c++" if source.suffix == ".cpp" else "kraken-cc"
        if "-shared" not in flags and "int main(" not in source.read_text():
            flags = ("-fsanitize=fuzzer", *flags)
        command = [compiler, "-O1", source, *flags, "-o", output]
        subprocess.run(command, env=os.environ | {"KRAKEN_CLANG": clang}, check=True)
        return output

    return compile_target


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"
