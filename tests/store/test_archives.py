"""An archive that is cut short or too large is refused before any of it is written."""

import io
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest

from kraken_server.errors import DiskFullError, KrakenError, TooLargeError
from kraken_server.store import archives
from kraken_server.store.packing import add_bytes

ARCHIVE, OUT = Path("archive"), Path("out")


def tar(mode="w"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name in ("a", "b" * 200, "c"):
            add_bytes(archive, name, b"x" * 600)
        end = archive.offset
    return buffer.getvalue(), end


def test_a_tar_that_is_cut_anywhere_is_refused():
    (plain, end), (packed, _) = tar(), tar("w:gz")
    cuts = [plain[:size] for size in (300, *range(512, end + 512, 128))]
    for content in cuts + [packed[:-size] for size in (1, 4, 8, 20)]:
        ARCHIVE.write_bytes(content)
        assert archives.is_archive(ARCHIVE)
        with pytest.raises(KrakenError, match="cannot be unpacked"):
            archives.unpack(ARCHIVE, OUT)
        assert not OUT.exists()
    ARCHIVE.write_bytes(plain[: end + 512])
    assert len(archives.unpack(ARCHIVE, OUT)) == 3


@pytest.mark.parametrize("limits", [archives.Limits(entries=2), archives.Limits(size=1500)])
@pytest.mark.parametrize("kind", ["tar", "zip"])
def test_an_archive_over_a_limit_is_refused_before_its_first_file(kind, limits):
    ARCHIVE.write_bytes(tar()[0])
    if kind == "zip":
        with zipfile.ZipFile(ARCHIVE, "w") as archive:
            for name in "abc":
                archive.writestr(name, b"x" * 600)
    with pytest.raises(TooLargeError):
        archives.unpack(ARCHIVE, OUT, limits)
    assert not OUT.exists()


def test_a_zips_entries_are_counted_before_they_are_parsed(monkeypatch):
    with zipfile.ZipFile(ARCHIVE, "w") as archive:
        for name in "abc":
            archive.writestr(name, b"")
    monkeypatch.setattr(zipfile, "ZipInfo", lambda *_: pytest.fail("An entry was parsed."))
    with pytest.raises(TooLargeError):
        archives.unpack(ARCHIVE, OUT, archives.Limits(entries=2))


def test_an_archive_that_would_fill_the_disk_is_not_begun(monkeypatch):
    ARCHIVE.write_bytes(tar()[0])
    monkeypatch.setattr(shutil, "disk_usage", lambda _: (10_000, 9000, 1000))
    with pytest.raises(DiskFullError):
        archives.unpack(ARCHIVE, OUT)
    assert not list(OUT.iterdir())


@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_huge_header_is_refused(form):
    with tarfile.open(ARCHIVE, "w", format=form) as archive:
        for name in ("a", "b" * (2 << 20)):
            add_bytes(archive, name, b"")
    with pytest.raises(KrakenError, match="a header is too long"):
        archives.unpack(ARCHIVE, OUT)
