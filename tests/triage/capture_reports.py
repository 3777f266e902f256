"""Writes tests/triage/reports/ anew: `python -m tests.triage.capture_reports`."""

import os
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.planted.suite import BUGS, PROGRAMS
from kraken_server.ipc.records import Target
from kraken_server.triage.verify import Replayer
from tests.support import CLANGS, TARGETS

REPORTS = Path(__file__).parent / "reports"


def capture(clang, program, sanitizer, data, folder):
    compiler = "kraken-c++" if program.endswith(".cpp") else "kraken-cc"
    flags = ["-O1", f"-fsanitize=fuzzer,{sanitizer}", "-o", f"{folder}/target"]
    environment = os.environ | {"KRAKEN_CLANG": clang}
    subprocess.run([compiler, program, *flags], cwd=PROGRAMS, env=environment, check=True)
    with closing(Replayer(Target(command=[f"{folder}/target"]))) as replayer:
        report = replayer.replay(0, data)[0].fault.report
    for line in report.split():
        if line.startswith(b"(/") and b"+0x" in line:
            path = line[1:].partition(b"+0x")[0]
            report = report.replace(path, b"/build/" + os.path.basename(path))
    return report


if __name__ == "__main__":
    kinds = {
        bug.title.split()[0]: (bug.program, bug.sanitizer, bug.inputs[0])
        for bug in reversed(BUGS)
        if bug.sanitizer
    }
    kinds["data-race"] = str(TARGETS / "races.c"), "thread", b"a#!!"
    for clang in CLANGS:
        for kind, bug in kinds.items():
            with tempfile.TemporaryDirectory() as scratch:
                (REPORTS / f"{kind}.{clang}.txt").write_bytes(capture(clang, *bug, scratch))
