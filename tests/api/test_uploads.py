import hashlib
import io
import os
import shutil
import tarfile
import zipfile

import pytest

from tests.daemon import problem
from tests.support import TARGETS, write_seeds


def tar(*entries):
    """Each is a name, and then content, or a type and the target of a link."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, *rest in entries:
            member = tarfile.TarInfo(name)
            if len(rest) == 2:
                member.type, member.linkname = rest
            else:
                member.size = len(rest[0])
            archive.addfile(member, io.BytesIO(rest[0]))
    return buffer.getvalue()


def zipped(name, content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


@pytest.fixture
def strict(serve, tmp_path):
    (tmp_path / "allowed").mkdir()
    return serve("--allow-path", tmp_path / "allowed")


def test_a_client_needs_no_path_of_the_server(strict, build):
    target = strict.upload(
        tar(
            ("bin/ladder", build("ladder.c").read_bytes()),
            *(
                (f"targets/{name}", (TARGETS / name).read_bytes())
                for name in ("ladder.c", "ladder.h")
            ),
            (os.fsdecode(b"odd \xff\n<b>"), b""),
        )
    )
    seeds = strict.upload(zipped("deep/er/seed", b"FUZZ"))
    path = strict.create(f"{target}/bin/ladder", seeds=[seeds], until_bug=True)
    assert strict.wait_for_state(path, "finished")["name"] == "ladder"
    (bug,) = strict.all("/bugs")
    assert (bug["location"]["file"], bool(bug["snippet"])) == ("targets/ladder.h", True)
    assert "odd \\xff\n<b>" in strict.api.get(f"/uploads/{target}").json()["files"]

    problem(strict.api.delete(f"/uploads/{target}"), 409)
    strict.api.delete(path)
    assert strict.api.delete(f"/uploads/{target}").status_code == 204
    assert [upload["id"] for upload in strict.all("/uploads")] == [seeds]


def test_an_archive_brings_its_libraries(strict, build):
    library = build("library.c", "-shared", "-fPIC", "-Wl,-soname,libparse.so.1")
    target = strict.upload(
        tar(
            ("fuzz", build("uses_library.c", str(library)).read_bytes()),
            ("lib/libparse.so.1", tarfile.SYMTYPE, "libparse.so.1.0"),
            ("lib/libparse.so.1.0", library.read_bytes()),
        )
    )
    strict.wait_for_state(strict.create(f"{target}/fuzz", execs=1), "finished")
    assert (
        "ID/PATH"
        in problem(strict.api.post("/campaigns", json={"command": [target]}), 422)["detail"]
    )
    for inner in ("../upload.json", "/bin/true", "none"):
        problem(strict.api.post("/campaigns", json={"command": [f"{target}/{inner}"]}), 422)


def test_an_id_is_a_hash_and_an_archive_can_stay_packed(server):
    content = zipped("a", b"a")
    expected = f"sha256-{hashlib.sha256(content).hexdigest()}"
    assert server.upload(content) == server.upload(content, name="again") == expected
    packed = server.api.get(f"/uploads/{server.upload(content, unpack=False, name='a.zip')}").json()
    assert (packed["is_archive"], packed["files"]) == (False, ["a.zip"])
    assert not server.api.get(f"/uploads/{server.upload(bytes(2048))}").json()["is_archive"]


def test_bad_archives_are_refused_and_leave_nothing(server, tmp_path):
    outside = tmp_path / "outside"
    for content, status in [
        (tar(("../../../../outside", b"x")), 422),
        (tar((str(outside), b"x")), 422),
        (zipped("..\\..\\..\\..\\outside", b"x"), 422),
        (tar(("link", tarfile.SYMTYPE, str(tmp_path)), ("link/outside", b"x")), 422),
        (tar(("link", tarfile.SYMTYPE, "../../../daemon.db")), 422),
        (tar(("a", tarfile.SYMTYPE, "."), ("b", tarfile.SYMTYPE, "a/..")), 422),
        (tar(("a", tarfile.SYMTYPE, "b"), ("b", tarfile.SYMTYPE, "a")), 422),
        (tar(("link", tarfile.LNKTYPE, "../../../daemon.db")), 422),
        (tar(("pipe", tarfile.FIFOTYPE, "")), 422),
        (tar(("a", b""), ("a/b", b"")), 422),
        (tar(("x" * 300, b"")), 422),
        (tar(("a/" * 40 + "a", b"")), 422),
        (tar(("a", os.urandom(100_000)))[:50_000], 422),
        (zipped("a", b"a")[:40], 422),
        (zipped("a", bytes(100 << 20)), 413),
    ]:
        problem(server.api.post("/uploads", content=content), status)
    problem(server.api.post("/uploads", content=b"x", params={"name": "../outside"}), 422)
    problem(server.api.post("/uploads", files={"file": b"x"}), 415)
    assert (outside.exists(), list(server.folder.glob("uploads/*"))) == (False, [])


def test_paths_are_allowed_only_under_the_roots(strict, build, tmp_path):
    allowed, others = tmp_path / "allowed", write_seeds(tmp_path / "allowed-not", b"secret")
    inside = str(shutil.copy(build("maze.c"), allowed))
    strict.wait_for_state(path := strict.create(inside, execs=1), "finished")
    (allowed / "seeds").mkdir()
    (allowed / "seeds" / "link").symlink_to(others / "seed0")
    for fields in [
        {"command": [str(build("maze.c"))]},
        {"command": ["true"]},
        {"sanitized": [str(build("maze.c"))]},
        {"seeds": [f"{allowed}/../allowed-not"]},
        {"seeds": [f"{allowed}/seeds"]},
        {"dictionaries": [f"{allowed}/seeds/link"]},
        {"source_root": "/"},
        {"writable": [str(others)]},
        {"confinement": False},
    ]:
        problem(strict.api.post("/campaigns", json={"command": [inside]} | fields), 403)
    problem(strict.api.post(f"{path}/seeds", json={"seeds": [str(others)]}), 403)
    problem(strict.api.post(f"{path}/tokens", json={"dictionaries": [f"{others}/seed0"]}), 403)


def test_a_target_cannot_read_what_the_daemon_keeps(server, build, tmp_path):
    other = server.upload(b"of another team", name="theirs")
    first = server.create(build("maze.c"), execs=1)
    target = server.upload(build("does_harm.c").read_bytes())
    for secret in [
        server.folder / "daemon.db",
        server.folder / first.lstrip("/") / "campaign.db",
        server.folder / "uploads" / other / "upload.json",
        f"/proc/{server.process.pid}/environ",
    ]:
        assert os.path.exists(secret)
        server.create(target, "read", secret, execs=1)
    for readable in (str(server.log), other):
        body = {"command": [target, "read", readable]}
        assert "always crashes" in problem(server.api.post("/campaigns", json=body), 422)["detail"]
    body = {"command": [target], "writable": [str(tmp_path)]}
    problem(server.api.post("/campaigns", json=body), 403)
