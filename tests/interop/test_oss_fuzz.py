import json
import os
import shutil
import zipfile
from pathlib import Path

import pytest

from tests.support import ROOT, TARGETS, bugs_in, codes, corpus_of, fuzz, kraken, run, titles

BUILD_SH = """
for name in hashed maze; do
  $CC $CFLAGS -c $SRC/$name.c -o $WORK/$name.o
  $CXX $CXXFLAGS $WORK/$name.o -o $OUT/$name $LIB_FUZZING_ENGINE
done
echo '"hocus pocus"' > $OUT/hashed.dict
printf '[libfuzzer]\\nmax_len = 12\\nonly_ascii = 1\\n' > $OUT/maze.options
cp /bin/true $OUT/llvm-symbolizer
"""


@pytest.fixture(scope="module")
def targets(tmp_path_factory):
    """Built by the commands of the manual."""
    top = tmp_path_factory.mktemp("project")
    (top / "build.sh").write_text(BUILD_SH)
    page = (ROOT / "docs/from-oss-fuzz.md").read_text()
    commands = page.split("```sh\n")[1].split("kraken fuzz")[0]
    run("bash", "-ec", f"cd {top}; " + commands.replace("SRC=$PWD/..", f"SRC={TARGETS}"))
    with zipfile.ZipFile(top / "out/hashed_seed_corpus.zip", "w") as archive:
        archive.writestr("deep/../a seed", "open sesame")
        archive.writestr("empty", "")
    return top / "out"


def test_a_folder_gets_a_campaign_for_each_target(targets, out):
    done = kraken("fuzz", "-o", out, "--json", "--execs", 100_000, "--seed", 1, "-j1", targets)
    hashed, maze = json.loads(done.stdout)["items"]
    assert (done.returncode, hashed["name"], maze["execs"]) == (1, "hashed", 100_000)
    assert titles(out) == titles(out / "hashed") == ["abort in sesame", "ill in pocus"]
    assert max(map(len, corpus_of(out / "maze"))) <= 12
    assert "only_ascii = 1" in maze["warnings"][0]["message"]
    (sarif,) = json.loads(kraken("bugs", out, "--sarif").stdout)["runs"]
    assert len(sarif["results"]) == 2


def test_a_broken_target_does_not_stop_the_others(build, out):
    os.mkdir("targets")
    for name in ("always_aborts.c", "maze.c"):
        shutil.copy(build(name), "targets")
    done = kraken("fuzz", "-o", out, "--execs", 1000, "targets")
    assert (done.returncode, sorted(os.listdir(out))) == (2, ["kraken.sarif", "maze"])
    assert "always_aborts: " in done.stderr
    assert "finished" in done.stdout


def test_more_targets_than_cores_each_get_their_time(build, out):
    os.mkdir("targets")
    for name in "abc":
        shutil.copy(build("dozes.c"), f"targets/{name}")
    done = kraken("fuzz", "-o", out, "--duration", 12, "-j1", "--json", "targets")
    assert [each["execs"] > 0 for each in json.loads(done.stdout)["items"]] == [True] * 3


def test_a_daemon_takes_the_folder_too(targets, server):
    environment = os.environ | {"KRAKEN_URL": server.url, "KRAKEN_TOKEN": server.token}
    done = kraken("start", "--json", "--", targets, env=environment)
    hashed, _ = json.loads(done.stdout)["items"]
    server.wait_until(f"/campaigns/{hashed['id']}", lambda campaign: campaign["bugs"] == 2)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_options_as_windows_saves_them(build, out, encoding):
    shutil.copy(build("leaks_main.c", "-fsanitize=address"), "t")
    Path("t.options").write_text("[libfuzzer]\r\ndetect_leaks=0\r\nmax_len=0\r\n", encoding)
    assert (codes(fuzz(out, "./t", runs=1)), bugs_in(out)) == ([], [])
