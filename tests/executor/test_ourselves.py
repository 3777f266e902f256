"""Kraken on its own code, and against a target that spoils their shared memory."""

import hashlib
import json
import struct
import sys
from pathlib import Path

import dpkt
import pytest

from kraken_server.ipc import parts
from tests.servers.test_seeds import SESSION, capture
from tests.support import ROOT, TARGETS, fuzz, kraken, titles, write_seeds
from tests.test_parsers import HELP, PATCH

EXECUTOR = ROOT / "executor"
FLAGS = ["-fsanitize=address,undefined", "-D_GNU_SOURCE", f"-I{EXECUTOR}"]
COMMON = [EXECUTOR / "engine/tokens.c", EXECUTOR / "engine/bytes.c", EXECUTOR / "engine/parts.c"]
OPTION_MUTATORS = EXECUTOR / "engine/mutate_options.c"


def coverage_by_file(folder):
    files = json.loads(kraken("cover", folder, "--json").stdout)["files"]
    return {Path(each["file"]).name: each["lines"] / each["lines_total"] for each in files}


def test_the_mutators_and_the_comparison_trace(build, out):
    sources = [*EXECUTOR.glob("engine/mutate_*.c"), EXECUTOR / "engine/cmp_encode.c"]
    sources.remove(OPTION_MUTATORS)
    # The shared corpus's inputs lie after it, but these are blocks of their own.
    flags = [*FLAGS, "-fno-sanitize=pointer-overflow"]
    tracing = [EXECUTOR / "engine/cmp_trace.c", EXECUTOR / "engine/range_checks.c"]
    target = build("own_mutators.c", *flags, *COMMON, *sources, *tracing)
    fuzz(out, target, runs=400_000)
    assert titles(out) == []
    covered = coverage_by_file(out)
    assert min(covered[source.name] for source in sources) > 0.9


def test_the_option_mutators_make_up_no_name_and_no_unsafe_value(build, out):
    target = build("own_options.c", *FLAGS, *COMMON, OPTION_MUTATORS)
    fuzz(out, target, "--max-len", 200, runs=30_000)
    assert titles(out) == []
    assert coverage_by_file(out)[OPTION_MUTATORS.name] > 0.8


def test_the_handshake_with_afl(build, out, tmp_path):
    hello = 0x41464C01
    seeds = [
        struct.pack("<4I4sI", hello, 0x803, 64, 4, b"\3key", hello),
        struct.pack("<2I", 0xD1000081, 0),
    ]
    target = build("own_handshake.c", *FLAGS, *COMMON, EXECUTOR / "afl/handshake.c")
    fuzz(out, target, "-i", write_seeds(tmp_path / "seeds", *seeds), runs=3000)
    assert titles(out) == []
    assert coverage_by_file(out)["handshake.c"] > 0.8


PARSERS = {
    "patches": ("patch.py", [PATCH.encode()]),
    "help_text": ("sources.py", [HELP.encode()]),
    "captures": ("captures.py", [capture(SESSION), capture(SESSION, 113, dpkt.pcapng.Writer)]),
    "packed_inputs": (
        "parts.py",
        [parts.join([b"file", b"second", b"-f\0\2", b"-a"]), parts.join_messages([b"a", b"bc"])],
    ),
}


@pytest.mark.parametrize("name", PARSERS)
def test_the_parsers_in_python(name, out, tmp_path):
    file, seeds = PARSERS[name]
    options = ["-i", write_seeds(tmp_path / "seeds", *seeds), "--source-root", ROOT]
    fuzz(out, sys.executable, *options, arguments=[TARGETS / "own_parsers.py", name], runs=10_000)
    assert titles(out) == []
    assert coverage_by_file(out)[file] > 0.2


@pytest.mark.parametrize("seed", [1, 2])
def test_a_target_that_scribbles_spoils_nothing_that_is_stored(build, out, seed):
    target = build("scribbles.c", f"-I{EXECUTOR}")
    done = kraken("fuzz", "-o", out, "--json", "-j1", "--seed", seed, "--execs", 40_000, target)
    assert "Traceback" not in done.stderr
    campaign = json.loads(done.stdout)
    assert campaign["state"] == "finished" or "writing over" in campaign["error"]
    assert 0 < campaign["edges"] <= campaign["edges_total"]
    assert campaign["execs"] <= 40_000
    inputs = list((out / "corpus").iterdir())
    assert all(hashlib.sha1(path.read_bytes()).hexdigest() == path.name for path in inputs)
    assert len(inputs) == campaign["corpus_size"]
    assert (kraken("bugs", out).returncode, kraken("cover", out).returncode) == (0, 0)
    assert fuzz(out, build("maze.c"))["state"] == "finished"
