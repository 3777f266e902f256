"""Whatever is read from outside gives a result or a plain refusal, and nothing else."""

import ctypes
import io
import os
import struct
import tarfile
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kraken_server.corpus.dictionary import parse_dictionary
from kraken_server.diff.patch import parse_patch
from kraken_server.errors import KrakenError
from kraken_server.ipc import protocol
from kraken_server.ipc.channel import Channel, CorruptChannelError
from kraken_server.ipc.coverage_map import numbers
from kraken_server.ipc.records import BatchResult, ExecMode, Find, Module, Target
from kraken_server.options.sources import Help
from kraken_server.settings import Settings
from kraken_server.store import archives
from kraken_server.target.files import find_sources, program_file_set, read_portably
from kraken_server.target.oss_fuzz import with_oss_fuzz_files
from kraken_server.util.framing import HEADER, frame
from kraken_server.worker.messages import Report, decode_for_pool

PATCHES = st.lists(
    st.tuples(st.integers(0, 1 << 16), st.binary(min_size=1, max_size=8)), max_size=4
)


def damaged(data, patches, within=None):
    """`within` are the places that may be hit."""
    copy, within = bytearray(data), within or range(len(data))
    for pick, patch in patches:
        at = within[pick % len(within)]
        copy[at : at + len(patch)] = patch
    return bytes(copy)


def soup(*pieces):
    return st.lists(st.sampled_from(pieces) | st.binary(max_size=3)).map(b"".join)


@given(soup(b'"', b"\\", b"\\x", b"41", b"=", b"#", b"\n", b"\r", b" ", b"\xff\xfe", b"@1"))
def test_a_dictionary(text):
    tokens, bad_lines = parse_dictionary(text)
    assert all(0 < len(token) < 256 for token in tokens)
    assert bad_lines == sorted(set(bad_lines))


@given(
    soup(
        b"[libfuzzer]\n",
        b"[env]\n",
        b"[asan]\n",
        b"max_len",
        b"dict",
        b"=",
        b"-1",
        b"9",
        b"\n",
        b" ",
    )
)
def test_an_options_file(text):
    Path("target.options").write_bytes(text)
    found, _ = with_oss_fuzz_files(Settings(command=["./target"]))
    assert 1 <= (found.max_len or 1) <= protocol.MAX_INPUT


PATCH = """\
diff --git a/old.c "b/new \\303\\251.c"
similarity index 90%
rename from old.c
rename to "new \\303\\251.c"
index 1111111..2222222 100644
--- a/old.c
+++ "b/new \\303\\251.c"
@@ -1,3 +1,4 @@ int main(void)
 int a;
-int b;
+int c;
+int d;
 int e;
\\ No newline at end of file
diff --git a/logo.png b/logo.png
deleted file mode 100644
Binary files a/logo.png and /dev/null differ
"""
HELP = """\
Usage: tool [-v] COMMAND FILE
  pack     Packs a file.
  -l N, --level=N   One of fast, best or 3.

  --mode {a|b}
"""


@settings(max_examples=500)
@given(patches=PATCHES, dropped=st.sets(st.integers(0, PATCH.count("\n")), max_size=3))
def test_a_patch(patches, dropped):
    lines = damaged(PATCH.encode(), patches).decode(errors="replace").split("\n")
    with suppress(KrakenError):
        files = parse_patch("\n".join(text for n, text in enumerate(lines) if n not in dropped))
        assert all(file.first_mismatch(file.quoted_source()) is None for file in files)
        assert all(hunk.added or hunk.removed for file in files for hunk in file.hunks)


@given(soup(*HELP.encode().split(b" "), b" ", b"\n", b"\r\n", b"\t", b"[", b"("))
def test_a_help_text(raw):
    found = Help(text := raw.decode("ascii", "replace"))
    for name in found.names:
        assert (name[0], name in text) == ("-", True)
        assert all(word in text for word in (*found.hints_for([name]), *found.aliases_of(name)))


def packed(kind):
    buffer = io.BytesIO()
    if kind.startswith("zip"):
        method = {"zip": zipfile.ZIP_DEFLATED, "zip-bz2": zipfile.ZIP_BZIP2}[kind]
        with zipfile.ZipFile(buffer, "w", method) as archive:
            for name in ("a/b", "c"):
                archive.writestr(zipfile.ZipInfo(name), b"text" * 9, method)
        return buffer.getvalue()
    with tarfile.open(fileobj=buffer, mode=f"w:{kind}") as archive:
        member = tarfile.TarInfo("a/" + "b" * 120)
        member.size = 4
        archive.addfile(member, io.BytesIO(b"text"))
    data = buffer.getvalue()
    return data[:4] + bytes(4) + data[8:] if kind == "gz" else data[:2048]


@pytest.mark.parametrize("kind", ["", "gz", "xz", "zip", "zip-bz2"])
@settings(max_examples=300)
@given(patches=PATCHES, cut=st.integers(0, 30))
def test_an_archive(kind, patches, cut):
    data = damaged(packed(kind), patches)
    with tempfile.TemporaryDirectory(dir=".") as top:
        (archive := Path(top, "archive")).write_bytes(data[: len(data) - cut])
        with suppress(KrakenError):
            names = (
                archives.unpack(archive, Path(top, "out")) if archives.is_archive(archive) else []
            )
            assert all(Path(top, "out", name).is_file() for name in names)
        assert set(os.listdir(top)) <= {"archive", "out"}


@settings(max_examples=300)
@given(patches=PATCHES)
def test_a_programs_file(build, patches):
    image = build("ladder.c").read_bytes()
    (table,) = struct.unpack_from("<Q", image, 40)
    Path("program").write_bytes(damaged(image, patches, [*range(64), *range(table, len(image))]))
    assert "program" in program_file_set("program", [])
    assert len(read_portably(Path("program"))) >= len(image)
    assert all(
        path.is_file() for path in find_sources("program", [Path("program")], None)[1].values()
    )


@settings(max_examples=500)
@given(PATCHES)
def test_a_channel(patches):
    channel = Channel(
        Target(command=["x"]), [Module(bytes(32), 0, 9, 0, 3, True, b"x")], 0, ExecMode.SEED
    )
    os.close(channel.descriptor)
    channel.write_measure_batch([b"x"])
    find = struct.pack("12I", 0, protocol.NONE, 1, 2, 1, 4, 1, protocol.NONE, 8, 16, 2, 0)
    channel.raw.finds[: len(find)] = find
    channel.raw.faults[0].outcome = protocol.Outcome.CRASHED
    channel.raw.stats = protocol.BatchStats(runs=1, finds_size=len(find), fault_count=1)
    assert len(channel.read_result().finds) == 1

    parts = {
        "stats": ctypes.sizeof(protocol.BatchStats),
        "module_count": 4,
        "jobs": 20,
        "faults": 80,
        "finds": 48,
    }
    places = [
        getattr(protocol.Channel, name).offset + i for name in parts for i in range(parts[name])
    ]
    for pick, patch in patches:
        ctypes.memmove(
            ctypes.addressof(channel.raw) + places[pick % len(places)], patch, len(patch)
        )
    with suppress(CorruptChannelError):
        for each in channel.read_result().finds:
            assert all(numbers(each.features) < 9 * 8)
            assert all(numbers(each.regions) < 3)
            assert (each.job, each.replaces, each.new_count * 4 <= len(each.features)) == (
                0,
                None,
                True,
            )


@given(st.binary(), st.integers(0, 2**48), PATCHES)
def test_a_workers_message(data, runs, patches):
    report = Report(
        [1], BatchResult(runs, [Find(data, bytes(4), b"", 1)], fault_hits={2**64 - 1: 1})
    )
    body = frame(report)[HEADER.size :]
    assert decode_for_pool(body) == report
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        assert isinstance(decode_for_pool(damaged(body, patches)), msgspec.Struct)
