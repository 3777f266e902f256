import os

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kraken_server.corpus.cmin import choose_cover
from tests.support import fuzz, kraken, write_seeds


@given(st.lists(st.sets(st.integers(0, 30))))
def test_a_cover_holds_everything_and_nothing_spare(sets):
    chosen = [sets[i] for i in choose_cover([np.array(list(each), np.uint32) for each in sets])]
    assert set().union(*chosen) == set().union(*sets)
    for index, each in enumerate(chosen):
        assert each - set().union(*chosen[:index], *chosen[index + 1 :])


def test_cmin_keeps_every_edge(build, out, tmp_path):
    whole = fuzz(out, build("maze.c"), runs=100_000)
    sizes = []
    for name, options in (("counts", []), ("edges", ["--edges-only"])):
        done = kraken("cmin", "-i", out, "-o", name, *options, "--", build("maze.c"))
        assert f"cover {whole['edges']} edges" in done.stdout
        again = fuzz(tmp_path / f"{name}-out", build("maze.c"), "-i", name, runs=1)
        assert again["edges"] == whole["edges"]
        sizes.append(len(os.listdir(name)))
    assert whole["corpus_size"] > sizes[0] > sizes[1]


def test_cmin_leaves_out_crashes_and_overwrites_nothing(build, tmp_path):
    seeds = write_seeds(tmp_path / "seeds", b"FUZZ", b"FUZ.", b"FUZ..", b"")
    command = ["cmin", "-i", seeds, "-o", "small", "--", build("ladder_main.c"), "@@"]
    assert "1 of the inputs are left out: crashed" in kraken(*command).stderr
    assert sorted(path.read_bytes() for path in (tmp_path / "small").iterdir()) == [b"", b"FUZ."]
    again = kraken(*command)
    assert (again.returncode, "not an empty folder" in again.stderr) == (2, True)
    assert len(os.listdir(seeds)) == 4
