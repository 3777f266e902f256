import re
import subprocess
from pathlib import Path

import pytest

from benchmarks.boundaries import markers
from benchmarks.boundaries.planting import choose
from benchmarks.boundaries.scores import Score, render
from benchmarks.boundaries.survey import reachable_sites
from benchmarks.programs import RECIPES
from tests.support import fuzz, write_seeds

REPLAY = RECIPES / "replay_main.c"


class Harness:
    """checks.c, as it is and with a marker at every site."""

    def __init__(self, folder):
        self.plain, self.marked = folder / "plain.c", folder / "marked.c"
        source = Path(__file__).with_name("checks.c")
        subprocess.run(["clang", "-E", "-P", source, "-o", self.plain], check=True)
        self.sites = [site for _, site in reachable_sites([self.plain])]
        text = markers.add_markers(self.plain.read_bytes(), dict(enumerate(self.sites)))
        self.marked.write_bytes(text)
        self.runtime = markers.compile_runtime(folder)

    def build(self, source, *flags, compiler="clang"):
        program = Path(source.stem).absolute()
        command = [compiler, "-w", "-O2", source, self.runtime, *flags, "-o", program]
        subprocess.run(command, check=True)
        return program


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    return Harness(tmp_path_factory.mktemp("boundaries"))


def byte_file(value):
    (path := Path(f"byte-{value}")).write_bytes(bytes([value]))
    return path


def test_sites_are_the_reachable_checks_that_reject_guard_or_protect(harness):
    text = harness.plain.read_text()
    assert [(text[site.start : site.end], site.role) for site in harness.sites] == [
        ("length > 40", "rejects"),
        ("length < 10", "rejects"),
        ("index++ < 100", "guards"),
        ("used < 200", "protects"),
    ]


def test_a_marker_fires_only_for_the_first_value_that_its_check_keeps_out(harness):
    program, fired = harness.build(harness.marked, REPLAY), {}
    for value in range(256):
        marks = markers.create_marks(Path("marks"))
        command = [program, byte_file(value)]
        subprocess.run(command, env={markers.VARIABLE: "marks"}, check=True, capture_output=True)
        if numbers := markers.read_marks(marks):
            fired[value] = numbers
    assert fired == {41: {0}, 9: {1}, 100: {2}, 200: {3}}


def test_markers_do_not_change_what_the_program_does(harness):
    inputs = [byte_file(value) for value in range(256)]
    plain, marked = (
        subprocess.check_output([harness.build(source, REPLAY), *inputs])
        for source in (harness.plain, harness.marked)
    )
    assert plain == marked
    assert len(plain.splitlines()) == 256


def test_markers_add_no_edge_and_no_traced_comparison(harness):
    def hooks(source, *flags):
        command = ["clang", "-w", *flags, "-S", "-emit-llvm", source, "-o", "-"]
        return subprocess.check_output(command, text=True)

    coverage = "-fsanitize-coverage=trace-pc-guard,trace-cmp,no-prune"
    for hook in ("pc_guard", r"(?:const_)?cmp\d"):
        plain, marked = (
            len(re.findall(rf"call void @__sanitizer_cov_trace_{hook}\(", hooks(source, coverage)))
            for source in (harness.plain, harness.marked)
        )
        assert plain == marked > 0
    body = re.search(r"@boundary_marker\(.*?\n}", hooks(markers.RUNTIME, "-O2"), re.DOTALL)[0]
    assert re.findall(r"\b(?:br|call|store|ret)\b", body) == ["store", "ret"]


@pytest.mark.parametrize("runner", ["harness", "rewind", "fork"])
def test_marks_leave_the_sandbox_under_each_runner(harness, out, tmp_path, runner):
    program = harness.build(harness.marked, "-fsanitize=fuzzer", compiler="kraken-cc")
    marks = markers.create_marks(tmp_path / "marks")
    options = ["--env", f"{markers.VARIABLE}={marks}", "--writable", marks, "--runner", runner]
    seeds = write_seeds(tmp_path / "seeds", b"\x14")
    summary = fuzz(out, program, *options, "-i", seeds, runs=3000)
    assert summary["runner"] == runner
    assert markers.read_marks(marks) == {0, 1, 2, 3}


def test_the_seed_alone_decides_which_faults_are_chosen():
    first, again, other = (choose(range(60), "lua", seed) for seed in (1, 1, 2))
    assert first == again != other
    assert len(set(first)) == 30


def test_the_total_is_the_median_of_each_seeds_sum_against_the_best_peer():
    counts = {"Kraken": (4, 8), "libFuzzer": (5, 1), "AFL++": (2, 6), "Kraken 1.0": (4, 6)}
    scores = [
        Score(library, fuzzer, seed, 1000, list(range(count + seed - 2)))
        for fuzzer, both in counts.items()
        for library, count in zip(("lua", "libpng"), both, strict=True)
        for seed in (1, 2, 3)
    ]
    text = render(scores, {"lua": 20, "libpng": 30})
    assert "| lua | 20 | 6 | 4 (3 to 5) | 5 (4 to 6) | 2 (1 to 3) | 4 (3 to 5) | 0.80x |" in text
    assert text.endswith("| 6 (4 to 8) | 8 (6 to 10) | 10 (8 to 12) | 1.50x | 1.20x |")
    assert "| All | 50 | 15 | 12 (10 to 14) |" in text
