import functools
from pathlib import Path

import pytest

from tests.support import TARGETS, run


@pytest.fixture(scope="session")
def build_with(tmp_path_factory):
    """Compiles a program of tests/targets with the named compiler, once for each set of flags."""

    @functools.cache
    def compile_target(compiler, name, *flags):
        output = tmp_path_factory.mktemp("afl") / Path(name).stem
        run(compiler, "-O1", "-w", TARGETS / name, *flags, "-o", output)
        return output

    return compile_target
