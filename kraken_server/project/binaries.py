"""Compiles harnesses against a project's libraries, and puts each target in fuzz/bin."""

import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from kraken_server.drafting.probe import CompileError
from kraken_server.errors import KrakenError
from kraken_server.ipc.launch import LIBRARIES
from kraken_server.project.build import ProjectBuild
from kraken_server.project.checkout import CXX_SOURCES
from kraken_server.project.products import Products
from kraken_server.store.files import writing_to
from kraken_server.target.files import find_libraries


class Binaries:
    """Makes the fast program and the twin of each target."""

    def __init__(self, build: ProjectBuild) -> None:
        self.fast, self.twin = (Products(tree, build.installs) for tree in build.trees)

    def compile(self, source: Path, fast: Path, twin: Path) -> None:
        """Compiles a harness against both builds."""

        def compile_one(products: Products, output: Path) -> None:
            try:
                compile_harness(products, source, output)
            except CompileError as error:
                # Harnesses often share helpers that lie beside them.
                helpers = [p for p in source.parent.glob(f"*{source.suffix}") if _is_helper(p)]
                if "undefined reference" not in error.output or not helpers:
                    raise
                with suppress(CompileError):
                    return compile_harness(products, source, output, *map(str, sorted(helpers)))
                raise

        with ThreadPoolExecutor() as pool:
            list(pool.map(compile_one, (self.fast, self.twin), (fast, twin)))

    def copy(self, program: Path, fast: Path, twin: Path) -> None:
        """Copies a program that both builds have made. Its path is from the top of their trees."""
        for products, place in ((self.fast, fast), (self.twin, twin)):
            if not (built := products.tree.root / program).is_file():
                raise KrakenError(
                    f"The build has not made {program}.",
                    f"Correct its `program`, or see why in {products.tree.log}.",
                )
            with writing_to(place.parent):
                place.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(built, _beside(place))
                _publish(products, place)


def compile_harness(products: Products, source: Path, output: Path, *flags: str) -> None:
    """Compiles a harness against one build. It raises CompileError if that fails."""
    is_cxx, tree = source.suffix in CXX_SOURCES, products.tree
    command = [tree.compiler(is_cxx), "-fsanitize=fuzzer", *products.compile_flags(is_cxx), *flags]
    # The harness's own folder in the tree has any headers that the build has generated there.
    command += [f"-iquote{tree.root / products.relative(source.parent)}"]
    command += [str(source), "-o", str(_beside(output)), *products.link_flags]
    if any(path.suffix != ".a" for path in products.libraries):
        command.append(f"-Wl,-rpath,$ORIGIN/{output.name}{LIBRARIES}")
    if products.has_cxx and not is_cxx and tree.is_twin:
        command.append("-fsanitize-link-c++-runtime")
    with writing_to(output.parent):
        output.parent.mkdir(parents=True, exist_ok=True)
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise CompileError(source, done.stderr)
        _publish(products, output)


def _is_helper(source: Path) -> bool:
    return not re.search(rb"\b(main|LLVMFuzzerTestOneInput)\s*\(", source.read_bytes())


def _beside(program: Path) -> Path:
    """Returns where a program is written first, since the old one may be running."""
    return program.with_name(f".{program.name}.new")


def _publish(products: Products, program: Path) -> None:
    """Puts a new program in its place, with the project's shared libraries that it needs."""
    os.replace(_beside(program), program)
    folder = Path(f"{program}{LIBRARIES}")
    shutil.rmtree(folder, ignore_errors=True)
    for name, path in find_libraries(str(program), [], products.library_folders).items():
        if path and Path(path).is_relative_to(products.tree.root):
            folder.mkdir(exist_ok=True)
            shutil.copy(path, folder / name)
