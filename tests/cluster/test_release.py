import shutil
import sys
import sysconfig
from pathlib import Path

import kraken_server
from kraken_server.cluster.messages import describe_release
from kraken_server.util.system import native_path
from tests.support import run

PROGRAM = "from kraken_server.cluster.messages import *; print(describe_release(), end='')"


def test_installs_agree_exactly_when_their_sources_do():
    shutil.copytree(Path(kraken_server.__file__).parent, "kraken_server")
    native = Path("kraken_server/_native")
    shutil.copytree(native_path(""), native, dirs_exist_ok=True)

    def release_after_changing(name):
        (native / name).write_bytes((native / name).read_bytes() + b"\n")
        # -S keeps an editable install from hiding the copy, so the libraries must be named.
        return run(sys.executable, "-Sc", PROGRAM, PYTHONPATH=sysconfig.get_path("platlib")).stdout

    # Another compiler makes other binaries of the same sources.
    assert release_after_changing("libkraken-engine.so") == describe_release()
    sources = ["executor/protocol.h", "executor/runtime/core.c", "llvm_pass/trace_flag.cpp"]
    for pattern in ("executor/engine/*.c", "executor/*/*.S"):
        sources.append(min(native.glob(pattern)).relative_to(native))
    sources.append("../cluster/agent.py")
    assert len({describe_release(), *map(release_after_changing, sources)}) == 1 + len(sources)
