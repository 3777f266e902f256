"""Backups and exports are whole and private, or say what they lack."""

import os
import shutil
import sqlite3
import stat
import tarfile
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from kraken_server.daemon import backup
from kraken_server.errors import KrakenError
from kraken_server.store import archives
from kraken_server.store.files import PendingFile, clear_scratch_folders, scratch_folder
from kraken_server.store.packing import add_bytes, pack
from tests.daemon import problem
from tests.support import write_seeds


@pytest.fixture
def campaign(ci, build):
    """Returns the folder of a finished campaign that has a bug and an upload."""
    target = ci.server.upload(build("nightly.c", "-DSHALLOW").read_bytes())
    seeds = ci.server.upload(b"S")
    ci.path = ci.server.create(target, seeds=[seeds], until_bug=True, max_cores=1)
    ci.server.wait_for_state(ci.path, "finished")
    return ci.server.folder / ci.path.lstrip("/")


def test_a_backup_names_what_it_lacks_and_saves_the_rest(ci, campaign):
    damaged = shutil.copytree(campaign, campaign.with_name("damaged"))
    write_seeds(damaged / "corpus", b"worth keeping")
    with closing(sqlite3.connect(damaged / "campaign.db")) as database:
        query = "SELECT rootpage FROM sqlite_master WHERE name = 'points'"
        (page,) = database.execute(query).fetchone()
    with open(damaged / "campaign.db", "r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)
    (campaign / "corpus" / "loop").symlink_to("loop")  # Even root cannot read this.
    os.mkfifo(campaign / "corpus" / "pipe")
    lacking = ["damaged/campaign.db", *(f"{campaign.name}/corpus/{n}" for n in ("loop", "pipe"))]

    Path("backup").write_text("the last whole backup")
    for arguments in (["backup"], ["local", "--data", ci.server.folder]):
        done = ci.kraken("backup", *arguments)
        assert (done.returncode, done.stderr.count("lacks campaigns/")) == (2, 3), done.stderr
        assert all(path in done.stderr for path in lacking)
    assert Path("backup").read_text() == "the last whole backup"

    done = ci.kraken("restore", "backup.incomplete", "--data", "new")
    assert (done.returncode, all(path in done.stderr for path in lacking)) == (0, True)
    assert Path("new/campaigns/damaged/corpus/seed0").read_bytes() == b"worth keeping"
    assert Path("new/campaigns/damaged/campaign.db.damaged").exists()
    assert list(Path("new/campaigns/damaged").glob("bugs/*/input"))
    restored = Path("new/campaigns", campaign.name, "campaign.db")
    for path in ("backup.incomplete", "local", "new", restored, restored.parent):
        assert stat.S_IMODE(os.stat(path).st_mode) & 0o077 == 0, path

    assert "corpus/loop" in problem(ci.server.api.get(f"{ci.path}/corpus"), 409)["detail"]
    done = ci.kraken("export", campaign.name, "export")
    assert (done.returncode, "corpus/loop" in done.stderr) == (2, True)
    shutil.copy(damaged / "campaign.db", campaign)
    assert campaign.name in problem(ci.server.api.get(f"{ci.path}/export"), 409)["detail"]
    shutil.rmtree(campaign)
    assert f"{campaign.name}/campaign.db" in ci.kraken("backup", "without").stderr


def test_an_export_that_compresses_very_well_is_imported(ci, campaign):
    with open(campaign / "corpus" / "zeros", "wb") as file:
        file.truncate(128 << 20)
    for path in ci.server.folder.glob("uploads/*/content/*"):
        path.write_bytes(b"")  # The target would lower the ratio.
    assert ci.kraken("export", campaign.name, "export").returncode == 0
    assert (128 << 20) / os.path.getsize("export") > 200
    uploads = ci.server.all("/uploads")
    ci.server.api.delete(ci.path).raise_for_status()
    done = ci.kraken("import", "export")
    assert done.returncode == 0, done.stderr
    assert (campaign / "corpus" / "zeros").stat().st_size == 128 << 20
    assert ci.server.all("/uploads") == uploads


def test_a_late_failure_reaches_the_user_with_its_cause(ci, campaign):
    """The campaign is deleted when much of its export has been sent."""
    (campaign / "corpus" / "large").write_bytes(os.urandom(24 << 20))
    with ci.server.api.stream("GET", f"{ci.path}/export") as response, open("export", "wb") as file:
        ci.server.api.delete(ci.path).raise_for_status()
        with pytest.raises(httpx.RemoteProtocolError, match="without sending complete"):
            file.writelines(response.iter_bytes())
    with pytest.raises(backup.UnfinishedError, match="deleted during its export"):
        backup.read_manifest(Path("export"), "export")


def test_an_export_may_hold_the_deepest_upload():
    name = "uploads/id/content/" + "a/" * (archives.UPLOAD.depth - 1) + "a"
    with open("export", "wb") as file:
        pack(lambda archive: add_bytes(archive, name, b""), file)
    for limits in (archives.EXPORT, archives.BACKUP):
        assert archives.unpack(Path("export"), Path("out"), limits) == [name]


def test_an_import_of_too_much_is_refused_before_anything_is_written():
    member = tarfile.TarInfo("campaigns/x/corpus/bomb")
    member.size = 9 << 30
    Path("export").write_bytes(member.tobuf() + bytes(1024))
    with pytest.raises(KrakenError, match="8 GiB"):
        backup.unpack_export(Path("export"), Path("out"), None)
    assert not Path("out").exists()


def test_only_abandoned_scratch_space_is_cleared(tmp_path, monkeypatch):
    (tmp_path / "copies" / "tmpold").mkdir(parents=True)
    (tmp_path / "copies" / "daemon-format-1.db").touch()
    with scratch_folder(tmp_path / "copies") as folder:
        clear_scratch_folders(tmp_path / "copies")
        assert sorted(os.listdir("copies")) == ["daemon-format-1.db", folder.name]

    monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY)  # This fails, as O_TMPFILE does on NFS.
    Path(".out.partial").touch()
    with PendingFile(tmp_path / "out") as first, PendingFile(tmp_path / "out") as second:
        assert sorted(tmp_path.glob(".*")) == sorted([first.path, second.path])
        first.file.write(b"whole")
        first.keep(tmp_path / "out")
    assert (Path("out").read_bytes(), list(tmp_path.glob(".*"))) == (b"whole", [])
