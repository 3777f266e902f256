import ast
import re
from contextlib import closing

import pytest

from kraken_server.errors import KrakenError
from kraken_server.models import CoveragePoint, Summary, now
from kraken_server.settings import Settings
from kraken_server.store.campaign_writer import CampaignWriter
from kraken_server.store.changes import Changes
from kraken_server.store.database import open_for_reading, open_for_writing
from tests.support import ROOT

OLD = ["CREATE TABLE t (a); INSERT INTO t VALUES (1)"]
NEW = [*OLD, "ALTER TABLE t ADD b DEFAULT 2"]


def rows(connection):
    with closing(connection):
        return connection.execute("SELECT * FROM t").fetchall()


def test_only_a_writer_migrates_the_file_and_a_newer_one_is_refused(tmp_path):
    path = tmp_path / "a?b.db"
    open_for_writing(path, OLD).close()
    assert rows(open_for_reading(path, NEW)) == [(1, 2)]
    assert rows(open_for_reading(path, OLD)) == [(1,)]
    assert rows(open_for_writing(path, NEW)) == [(1, 2)]
    assert rows(open_for_reading(tmp_path / "copies/a?b-format-1.db", OLD)) == [(1,)]
    for opener in (open_for_reading, open_for_writing):
        with pytest.raises(KrakenError, match="newer Kraken"):
            opener(path, OLD)


# What SQLite has gained since 3.34, the version in RHEL 9.
TOO_NEW = re.compile(
    r"\b(RETURNING|MATERIALIZED|STRICT|DROP COLUMN|DISTINCT FROM|(RIGHT|FULL)( OUTER)? JOIN)\b"
    r"|ON CONFLICT DO UPDATE|ON CONFLICT.*ON CONFLICT|->>|-> *'|PRAGMA table_list"
    r"|\b(unixepoch|timediff|format|concat\w*|string_agg|octet_length|unhex|if|sign|jsonb\w*"
    r"|json_pretty|json_error_position|ceil\w*|floor|trunc|ln|log\d*|exp|pow\w*|sqrt|mod)\("
)


def test_no_statement_needs_an_sqlite_newer_than_3_34():
    texts = [
        node.value
        for package in ("store", "daemon")
        for path in (ROOT / "kraken_server" / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]
    assert any("CREATE TABLE" in text for text in texts)
    assert [text for text in texts if TOO_NEW.search(text)] == []


def test_a_damaged_database_is_named_and_left_alone(tmp_path):
    (tmp_path / "campaign.db").write_text("not a database, " * 100)
    with pytest.raises(KrakenError, match=r"is damaged: .*campaign\.db"):
        CampaignWriter(tmp_path)
    assert (tmp_path / "campaign.db").read_text().startswith("not a database")


def test_a_long_curve_is_thinned_with_both_ends(out):
    same = {"time": now(), "elapsed_s": 0, "build": "b", "core_seconds": 0}
    points = [
        CoveragePoint(**same, execs=n, edges=0, regions=0, corpus_size=0) for n in range(2500)
    ]
    with CampaignWriter(out) as store:
        summary = Summary(id="a", name="a", created_at=now())
        store.commit(Settings(command=["a"]), summary, Changes(points=points))
        thinned = [point.execs for point in store.points()]
    assert 500 < len(thinned) <= 1000
    assert (thinned[0], thinned[-1]) == (0, 2499)
