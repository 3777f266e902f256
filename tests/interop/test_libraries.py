"""A target's shared libraries are found where the loader would find them."""

import shutil
from pathlib import Path

from kraken_server.target import files
from tests.support import TARGETS, run


def test_a_library_in_a_folder_of_ld_so_conf_is_found(build, tmp_path, monkeypatch):
    (folder := tmp_path / "vendor").mkdir()
    library = folder / "libvendor.so.1"
    soname = f"-Wl,-soname,{library.name}"
    run("clang", "-shared", "-fPIC", soname, TARGETS / "library.c", "-o", library)
    program = str(build("uses_library.c", str(library)))
    assert files.find_libraries(program, [])[library.name] is None

    # With -r, ldconfig reads and writes only under that root.
    root = tmp_path / "root"
    shutil.copytree(folder, root / folder.relative_to("/"))
    (root / "etc").mkdir()
    (root / "etc/ld.so.conf").write_text(f"{folder}\n")
    run("/sbin/ldconfig", "-r", root)
    monkeypatch.setattr(files, "_LIST_CACHE", [*files._LIST_CACHE, "-C", root / "etc/ld.so.cache"])
    assert files.find_libraries(program, [])[library.name] == str(library)

    shutil.copytree(folder, "own")  # LD_LIBRARY_PATH comes before the cache.
    assert Path(files.find_libraries(program, ["own"])[library.name]).parent.name == "own"


def test_the_usual_folders_are_searched_without_ldconfig(build, monkeypatch):
    monkeypatch.setattr(files, "_LIST_CACHE", ["./missing"])
    assert files.find_libraries(str(build("tolerated.cpp")), [])["libstdc++.so.6"]
