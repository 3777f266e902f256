import json
import shutil
from pathlib import Path

import pytest

from tests.support import TARGETS, fuzz, kraken, run, write_seeds

NOTES = TARGETS / "notes"
SEEDS = [b"t" + bytes(15), b"?" + bytes(40)]
CRASH = b"t\0\0\xee" + bytes(12)


def line_of(text, file="parse.c", folder=NOTES):
    lines = (folder / file).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def cover(*words):
    done = kraken("cover", *words)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout) if "--json" in words else done.stdout


def make_notes(*flags, clang="clang-14", archiver=("ar", "rcs"), link=("libnotes.a",)):
    """Builds the library in ./notes as an archive, and its two harnesses."""
    if not Path("notes").exists():
        shutil.copytree(NOTES, "notes")
    compiler = ["env", f"KRAKEN_CLANG={clang}", "kraken-cc", "-O2", *flags]
    run(*compiler, "-c", "notes/parse.c", "notes/format.c")
    Path("libnotes.a").unlink(missing_ok=True)
    run(*archiver, "libnotes.a", "parse.o", "format.o")
    for name in ("fuzz_parse", "fuzz_format"):
        run(*compiler, "-fsanitize=fuzzer", f"notes/{name}.c", *link, "-o", name)


def run_seeds(out, *seeds, target="./fuzz_parse"):
    """A campaign that runs little more than its seeds, so that it solves no blocker."""
    folder = write_seeds(Path(f"seeds-{Path(out).name}"), *(seeds or SEEDS))
    return fuzz(out, target, "-i", folder, "--source-root", "notes", runs=1)


@pytest.fixture
def notes(out):
    make_notes()
    run_seeds(out)
    return out
