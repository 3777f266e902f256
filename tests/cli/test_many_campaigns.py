"""Commands on several campaigns go on past a damaged one, and can filter their bugs."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import kraken, wait_for, write_seeds


@pytest.fixture(scope="module")
def made(build, tmp_path_factory):
    """It holds the targets `bad` and `good`, and in `out` their campaigns, with a bug each."""
    top = tmp_path_factory.mktemp("many")
    (top / "targets").mkdir()
    for name in ("bad", "good"):
        shutil.copy(build("ladder.c"), top / "targets" / name)
    seeds = write_seeds(top / "seeds", b"FUZZ", b"FU..")
    options = ["-i", seeds, "--project", "mine", "--execs", 10, "-j", 1]
    done = kraken("fuzz", "-o", top / "out", *options, "--", top / "targets")
    assert done.returncode == 1, done.stderr
    return top


def overwrite_page(database, table):
    with closing(sqlite3.connect(database)) as connection:
        query = "SELECT rootpage FROM sqlite_master WHERE name = ?"
        (page,) = connection.execute(query, (table,)).fetchone()
    with open(database, "r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xa5" * 4096)


DAMAGE = {
    "header": lambda database: database.write_bytes(b"\xa5" * 8192),
    "bugs": lambda database: overwrite_page(database, "bugs"),
    "coverage": lambda database: overwrite_page(database, "coverage"),
    "missing": Path.unlink,
}


def damaged_copy(made, how):
    shutil.copytree(made / "out", "out")
    DAMAGE[how](Path("out/bad/campaign.db"))


def naming_damage(*words, status=2, **options):
    done = kraken(*words, **options)
    assert done.returncode == status, done.stderr
    assert "is damaged" in done.stderr
    assert "Restore it from a backup" in done.stderr
    assert "Traceback" not in done.stderr
    assert "No bugs" not in done.stdout
    return done


@pytest.mark.parametrize("how", DAMAGE)
def test_bugs_lists_what_can_be_read(made, how):
    damaged_copy(made, how)
    done = naming_damage("bugs", "out")
    assert "out/bad is damaged" in done.stderr
    assert "out/good/bugs/" in done.stdout
    assert ("out/bad/bugs/" in done.stdout) == (how == "coverage")
    if how == "coverage":
        naming_damage("cover", "out/bad")


def test_fuzz_goes_on_with_the_other_targets(made):
    damaged_copy(made, "bugs")
    assert json.loads(naming_damage("bugs", "out", "--sarif").stdout)["runs"][0]["results"]
    (bug,) = json.loads(naming_damage("bugs", "out", "--json").stdout)["items"]
    assert kraken("mark", "out/good", bug["id"], "ignored").returncode == 0
    options = ["--execs", 10, "-j", 1, "--json", "--", made / "targets"]
    (summary,) = json.loads(naming_damage("fuzz", "-o", "out", *options).stdout)["items"]
    assert (summary["name"], summary["execs"]) == ("good", 20)

    done = naming_damage("fuzz", "-o", "new", "--baseline", "out", *options)
    assert "the baseline has no readable campaign bad" in done.stderr
    assert [each["execs"] for each in json.loads(done.stdout)["items"]] == [10, 10]


def test_status_names_a_damaged_campaign(made, serve, tmp_path):
    for name in ("bad", "good"):
        with closing(sqlite3.connect(made / "out" / name / "campaign.db")) as connection:
            (summary,) = connection.execute("SELECT summary FROM campaign").fetchone()
        place = tmp_path / "data/campaigns" / json.loads(summary)["id"]
        shutil.copytree(made / "out" / name, place)
        if name == "bad":
            DAMAGE["header"](place / "campaign.db")
    server = serve()
    wait_for(lambda: len(server.all("/campaigns")) == 2)  # It lists them as it finds them.
    environment = os.environ | {"KRAKEN_URL": server.url, "KRAKEN_TOKEN": server.token}
    assert "mine/good" in naming_damage("status", env=environment).stdout


def test_bugs_are_filtered(made):
    def count(*filters):
        return len(json.loads(kraken("bugs", made / "out", "--json", *filters).stdout)["items"])

    assert count("--project=mine", "--severity=low", "--kind=abort", "--search=CLIMB ladder") == 2
    for narrower in ("--project=other", "--severity=high", "--search=climb nowhere"):
        assert count(narrower) == 0
    assert "No bug matches" in kraken("bugs", made / "out", "--kind=leak").stdout
    sarif = json.loads(kraken("bugs", made / "out", "--kind=leak", "--sarif").stdout)
    assert sarif["runs"][0]["results"] == []
