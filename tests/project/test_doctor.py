"""`kraken doctor` reports a harness that misuses its library."""

from pathlib import Path

import pytest

from tests.support import kraken, run, write_seeds

SOURCE = """
#include <stdlib.h>
#include <string.h>
__attribute__((noinline)) char *parse(const char *data, size_t size) {
  return size > 3 && data[0] == 'o' && data[1] == 'k' ? strndup(data, size) : NULL;
}
char *volatile kept;
volatile int calls;
int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  BODY
  return 0;
}
"""


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("free(parse(data, size));", "no sign of misusing"),
        ("kept = parse(data, size); kept = NULL;", "fails on 1 of 2 seeds. It leaks memory on"),
        ("free(kept = parse(data, size)); free(kept);", "It crashes (double-free) on"),
        ("if (size == 3) calls = data[3]; free(parse(data, size));", "The harness itself has a"),
        ('free(parse("okay", 4));', "does the same whatever its input"),
        ("if (calls++ % 2 == 0) free(parse(data, size));", "keeps state between runs"),
    ],
    ids=["sound", "leak", "crash", "own-frame", "ignored", "state"],
)
def test_each_kind_of_misuse(body, words):
    Path("harness.c").write_text(SOURCE.replace("BODY", body))
    run("kraken-cc", "-O0", "-fsanitize=fuzzer,address", "harness.c", "-o", "harness")
    seeds = write_seeds(Path("seeds"), b"okay", b"no")
    lines = kraken("doctor", "-i", seeds, "--", "./harness").stdout.splitlines()
    about_harness = [line for line in lines if line.split()[1] == "harness"]
    assert words in about_harness[0]
    assert about_harness[0].startswith("ok" if "no sign" in words else "warning")
