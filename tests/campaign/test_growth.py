"""A long campaign reclaims the inputs that it has replaced, and their rows."""

import hashlib
import sqlite3
import subprocess
import sys
from contextlib import closing

from kraken_server.models import Summary, now
from kraken_server.settings import Settings
from kraken_server.store.campaign_reader import CampaignReader
from kraken_server.store.campaign_writer import KEPT_LINEAGE, CampaignWriter
from kraken_server.store.changes import Changes, NewInput
from tests.support import mapped_corpora, wait_for, write_seeds

# This is `kraken`, but with no allowance of memory for replaced inputs.
THRIFTY = """
from kraken_server.campaign import session
from kraken_server.cli.main import main
session.MOST_REPLACED_BYTES = 0
main()
"""


def test_replaced_inputs_are_freed_by_a_reload(build, out, tmp_path):
    def reloaded():
        with CampaignReader(out) as store:
            return any("loaded again" in each.reason for each in store.degrees()[:-1])

    seeds = write_seeds(tmp_path / "seeds", bytes(range(256)) * 64)
    command = [sys.executable, "-c", THRIFTY, "fuzz", "-o", out, "-i", seeds, "-j", "1"]
    with subprocess.Popen([*command, "--", build("maze.c")]) as fuzzer:
        try:
            wait_for(lambda: (out / "corpus").exists() and reloaded())
            wait_for(lambda: len(mapped_corpora(fuzzer.pid)) == 1, 20)
        finally:
            fuzzer.terminate()
    with CampaignReader(out) as store:
        edges = [point.edges for point in store.points()]
        assert (store.summary().state, len(store.builds())) == ("stopped", 1)
    assert edges == sorted(edges)


def test_a_daemon_frees_the_corpus_of_a_campaign_that_has_stopped(server, build):
    path = server.create(build("dozes.c"), max_cores=1)
    server.wait_for_state(path, "running")
    assert mapped_corpora(server.process.pid)
    server.api.post(f"{path}/stop")
    wait_for(lambda: not mapped_corpora(server.process.pid), 20)


def test_old_rows_of_replaced_inputs_are_dropped(out):
    def new_input(number):
        return NewInput(hashlib.sha1(b"%d" % number).hexdigest(), b"%d" % number, "parent")

    settings, kept = Settings(command=["t"]), new_input(-1)
    summary = Summary(id="a", name="t", created_at=now(), corpus_size=1)
    with CampaignWriter(out) as store:
        store.commit(settings, summary, Changes(inputs=[kept]))
        for first in range(0, 5 * KEPT_LINEAGE, KEPT_LINEAGE):
            inputs = list(map(new_input, range(first, first + KEPT_LINEAGE)))
            gone = {each.name for each in inputs}
            store.commit(settings, summary, Changes(inputs=inputs, removed_inputs=gone))
        assert store.finds() >= {kept.name, *gone}
    with closing(sqlite3.connect(out / "campaign.db")) as connection:
        assert (
            connection.execute("SELECT count(*) FROM inputs").fetchone()[0] <= 2 * KEPT_LINEAGE + 1
        )
