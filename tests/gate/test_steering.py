"""A diff steers the search toward its lines."""

import json
from pathlib import Path

import pytest

from tests.support import bugs_in, kraken, run

# The fault needs a value that is computed from the input, and it adds no coverage on the way.
FAULT = """static volatile char seen[4];
  unsigned length = size >= 3 ? digits[0] << 16 | digits[1] << 8 | digits[2] : 0;
  if (length * 3 - 22958003 <= 4)
    seen[length * 3 - 22958003] = 1;"""
# Without steering, the many ways through this code take most of the time.
DECOYS = "\n".join(
    f"if (size > 2 && data[0] == {n} && data[1] * {n + 3} + data[2] == {n * 7}) sink += {n};"
    for n in range(128, 256)
)


@pytest.mark.parametrize("has_twin", [False, True], ids=["sanitized", "twin"])
def test_a_fault_in_the_diff_is_found_in_runs_that_are_too_few_without_it(
    project, has_twin, monkeypatch
):
    monkeypatch.setenv("KRAKEN_WITHOUT", "boundaries")  # That stage finds this fault by itself.
    project.add(DECOYS, before="sink = 0;")
    project.commit()
    project.add(FAULT)
    project.build("-fsanitize=address", to="out/twin" if has_twin else "out/records")
    options = ["--until-bug"]
    if has_twin:
        project.build()
        options += ["--sanitized", "out/twin"]
    assert project.fuzz("plain", *options, runs=30_000).returncode == 0
    assert project.fuzz("aimed", *options, "--diff", "HEAD", runs=30_000).returncode == 1
    assert bugs_in("aimed")[0]["location"]["line"] == project.line_of("seen[length")


def test_a_target_gets_time_by_how_much_of_the_change_it_can_reach(project):
    # Both targets doze, which leaves the cores to other tests.
    project.replace("#include <string.h>", "#include <string.h>\n#include <unistd.h>")
    project.add("usleep(1000);", before="if (size)")
    project.commit()
    project.add("sink += 5;")
    project.build()
    Path("other.c").write_text(
        '#define LLVMFuzzerTestOneInput unused\n#include "src/records.c"\n'
        "#undef LLVMFuzzerTestOneInput\n"
        "int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {\n"
        "  return usleep(1000), read_flags(data, size), 0;\n}\n"
    )
    run("kraken-cc", "-O1", "-fsanitize=fuzzer", "other.c", "-o", "out/other")
    options = ("-j", 1, "--duration", 20, "--diff", "HEAD", "-i", "seeds", "--json")
    done = kraken("fuzz", "-o", "gate", *options, "--", "out")
    result = json.loads(done.stdout)
    other, records = result["items"]
    assert records["elapsed_s"] > 1.3 * other["elapsed_s"] > 0
    assert [len(each["changes"]["reached"]) for each in (other, records, result)] == [0, 1, 1]
    assert "other: Its calls could lead to 0 changed lines." in done.stderr
