"""Holds the Python mirror equal to executor/protocol.h."""

import ctypes
import re
import subprocess
from enum import IntEnum

from kraken_server.ipc import protocol
from tests.support import ROOT

ENUM_PREFIXES = {
    "ReplyKind": "REPLY_",
    "RunnerKind": "RUNNER_",
    "BatchKind": "BATCH_",
    "Sanitizer": "SANITIZER_",
    "Protection": "PROTECT_",
    "StringKind": "STRING_",
    "Fallback": "FALLBACK_",
    "RefusalKind": "REFUSED_",
    "ServerNote": "NOTE_",
}


def facts():
    for name, value in vars(protocol).items():
        if isinstance(value, int) and name.isupper():
            yield f"KRAKEN_{name} == {value}"
        elif isinstance(value, str) and name.isupper():
            yield f'!__builtin_strcmp(KRAKEN_{name}, "{value}")'
        elif isinstance(value, type) and issubclass(value, IntEnum):
            yield from (f"KRAKEN_{ENUM_PREFIXES.get(name, '')}{m.name} == {m}" for m in value)
        elif hasattr(value, "_fields_"):
            struct = "struct kraken" + re.sub("([A-Z])", r"_\1", name).lower()
            yield f"sizeof({struct}) == {ctypes.sizeof(value)}"
            for field, kind in value._fields_:
                yield f"__builtin_offsetof({struct}, {field}) == {getattr(value, field).offset}"
                yield f"sizeof((({struct} *)0)->{field}) == {ctypes.sizeof(kind)}"


def test_every_size_offset_and_constant_agrees():
    checks = [f'_Static_assert({fact}, "");' for fact in facts()]
    assert len(checks) > 200
    command = ["clang", "-fsyntax-only", "-include", ROOT / "executor/protocol.h", "-xc", "-"]
    done = subprocess.run(command, input="\n".join(checks), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_stage_names_are_those_of_the_table():
    source = '#include "engine/stages.h"\n#define NAME(name, ...) name\nSTAGES(NAME)'
    command = ["clang", "-E", "-P", f"-I{ROOT / 'executor'}", "-xc", "-"]
    expanded = subprocess.check_output(command, input=source, text=True)
    assert tuple(expanded.strip().splitlines()[-1].split()) == protocol.STAGE_NAMES
