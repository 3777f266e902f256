"""One small project, with a library, a C++ program and an assembler file, built in each way."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import TARGETS, bugs_in, codes, fuzz, kraken, run

FILES = {
    "answer.S": '.globl answer\nanswer: ret\n.section .note.GNU-stack, "", @progbits\n',
    "wrap.cpp": """
        #include <stdexcept>
        extern "C" void library_parse(const unsigned char *, unsigned long), answer();
        void wrap(const unsigned char *data, unsigned long size) {
          if (!size) throw std::runtime_error("empty");
          answer(), library_parse(data, size);
        }""",
    "tool.cpp": """
        #include <stdexcept>
        #include <unistd.h>
        void wrap(const unsigned char *, unsigned long);
        int main() {
          unsigned char data[8];
          try { wrap(data, read(0, data, 8)); } catch (const std::exception &) { return 1; }
        }""",
    "configure.ac": """
        AC_INIT([p], [1])
        AM_INIT_AUTOMAKE([foreign])
        LT_INIT
        AC_PROG_CXX
        AM_PROG_AS
        AC_CONFIG_FILES([Makefile])
        AC_OUTPUT""",
    "Makefile.am": "lib_LTLIBRARIES = libp.la\nlibp_la_SOURCES = library.c wrap.cpp answer.S\n"
    "bin_PROGRAMS = tool\ntool_SOURCES = tool.cpp\ntool_LDADD = libp.la\n",
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.20)
        project(p C CXX ASM)
        add_compile_options(-O1 -Wall -Werror -Wno-unused-function)
        add_library(p library.c wrap.cpp answer.S)
        add_executable(tool tool.cpp)
        target_link_libraries(tool p)""",
    "meson.build": """
        project('p', 'c', 'cpp', default_options: ['werror=true'])
        executable('tool', 'tool.cpp', link_with: library('p', 'library.c', 'wrap.cpp', 'answer.S'))
        """,
}
CMAKE = "cmake -B b -G Ninja {} && ninja -C b && ln -s b/tool"
WAYS = {
    "libtool": "autoreconf -i && ./configure --disable-static && make -j2",
    "cmake, ccache and response files": CMAKE.format(
        "-DBUILD_SHARED_LIBS=ON -DCMAKE_NINJA_FORCE_RESPONSE_FILE=ON "
        "-DCMAKE_C_COMPILER_LAUNCHER=ccache -DCMAKE_CXX_COMPILER_LAUNCHER=ccache"
    ),
    "cmake and LTO": CMAKE.format("-DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON"),
    "meson": "meson setup b && ninja -C b && ln -s b/tool",
    "static": "$CC -c library.c answer.S && ar r libp.a *.o && "
    "$CXX -Werror -static tool.cpp wrap.cpp -L. -lp -lm -o tool",
}


@pytest.mark.parametrize("way", WAYS)
def test_a_project_builds_unchanged(out, tmp_path, way):
    for name in ("library.c", "ladder.h", "harness.h"):
        shutil.copy(TARGETS / name, name)
    for name, text in FILES.items():
        Path(name).write_text(text)
    run("sh", "-c", WAYS[way], CC="kraken-cc", CXX="kraken-c++", CCACHE_DIR=str(tmp_path / "cache"))
    Path("seed").write_text("FUZ.")
    summary = fuzz(out, "./tool", "-i", "seed", "--until-bug", runs=200_000)
    assert [bug["title"] for bug in bugs_in(out)] == ["abort in climb"]
    assert codes(summary) == []
    assert "wrap.cpp" in kraken("cover", out).stdout


def test_compilers_that_start_together_on_a_cold_cache_build_one_pass(tmp_path):
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    commands = [["kraken-cc", "-c", TARGETS / "maze.c", "-o", f"{n}.o"] for n in range(4)]
    compilers = [
        subprocess.Popen(each, env=environment, stderr=subprocess.PIPE) for each in commands
    ]
    assert [(each.communicate()[1], each.returncode) for each in compilers] == [(b"", 0)] * 4
    assert len(list(tmp_path.glob("kraken/*.so"))) == 1


@pytest.mark.parametrize(
    ("variable", "text", "expected"),
    [
        ("KRAKEN_DENYLIST", "# why\r\nfun: cli*\r\n", {"library_parse", "LLVMFuzzerTestOneInput"}),
        ("AFL_LLVM_ALLOWLIST", "targets/library.c\n", {"library_parse", "climb"}),
        ("-fsanitize-coverage-allowlist", "src:*\nfun:climb\n", {"climb"}),
    ],
)
def test_lists_choose_what_is_instrumented(out, variable, text, expected):
    Path("list").write_text(text)
    flags, variables = ([f"{variable}=list"], {}) if "-" in variable else ([], {variable: "list"})
    sources = [TARGETS / "library.c", TARGETS / "uses_library.c"]
    run("kraken-cc", "-O1", "-fsanitize=fuzzer", *flags, *sources, **variables)
    fuzz(out, "./a.out", runs=1)
    files = json.loads(kraken("cover", out, "--json").stdout)["files"]
    names = {each["name"] for file in files for each in file["functions"] if each["regions_total"]}
    assert names == expected
