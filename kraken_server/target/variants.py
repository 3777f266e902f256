"""Describes a build: its variants, their sanitizers, and where its source is."""

import hashlib
import os
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from kraken_server.coverage.cfg import calls, source_files
from kraken_server.coverage.elf import open_module
from kraken_server.coverage.sites import has_call
from kraken_server.coverage.sources import guess_root
from kraken_server.errors import KrakenError
from kraken_server.ipc.binary_info import binary_info_of
from kraken_server.ipc.coverage_map import ModuleMap
from kraken_server.ipc.executor import Executor
from kraken_server.ipc.launch import library_folders
from kraken_server.ipc.protocol import Sanitizer
from kraken_server.ipc.records import ExecMode, Module, Target
from kraken_server.ipc.server_report import read_server_report
from kraken_server.languages import python
from kraken_server.models import Build, Variant
from kraken_server.settings import Settings
from kraken_server.target import command
from kraken_server.target.files import find_libraries, is_system_library
from kraken_server.util.text import printable

FAST = "fast"

_SUPPRESSIONS = re.compile(rb"__([alt]san)_default_suppressions\0")
_GLOBAL = 1  # a symbol's binding


class TargetInfo:
    """What a variant of the target reports about itself as it starts."""

    def __init__(self, executor: Executor) -> None:
        self.runner = executor.runner
        self.protections = executor.protections
        self.modules = executor.channel.modules
        self.server = read_server_report(executor.channel.raw.server)
        self.has_threads = bool(executor.channel.raw.setup.has_threads)
        found = [each for each in Sanitizer if executor.channel.raw.setup.sanitizers & each]
        # The other runtimes and libFuzzer include UBSan's, whether or not any code calls it.
        has_libfuzzer = any(binary_info_of(os.fsdecode(m.path)).is_libfuzzer for m in self.code)
        if (found[1:] or has_libfuzzer) and not any(map(_calls_ubsan, self.modules)):
            found = [each for each in found if each is not Sanitizer.UNDEFINED]
        self.sanitizers = [each.name.lower() for each in found]

    @property
    def code(self) -> ModuleMap:
        """Those of its modules that have a file."""
        return [module for module in self.modules if module.is_code]


def inspect_twin(twin: Target, should_stop: Callable[[], bool]) -> TargetInfo:
    """Starts a sanitized build and returns what it reports.

    No input is tried: if the build fails on every input, that is a bug to report.
    """
    command.check_program(twin.command[0])
    with Executor(twin, ExecMode.CHECK, should_stop=should_stop) as executor:
        return TargetInfo(executor)


def describe_build(target: Target, infos: list[TargetInfo], settings: Settings) -> Build:
    """Names the variants, and works out the build's id and its source root."""
    variants: list[Variant] = []
    for variant, info in zip(target.variants(), infos, strict=True):
        name = next(iter(info.sanitizers), "twin") if variants else FAST
        if any(other.name == name for other in variants):
            name += f"-{len(variants)}"
        variants.append(
            Variant(
                name=name,
                command=variant.command,
                environment={},
                library_path=library_folders(variant),
                sanitizers=info.sanitizers,
            )
        )
    ids = map(_identify, target.variants(), infos)
    arguments = [*target.command[1:], *filter(None, [target.socket])]
    identity = hashlib.sha1(repr((arguments, *ids)).encode()).hexdigest()[:12]
    if (root := settings.source_root) and not os.path.isdir(root):
        raise KrakenError(f"The source root {root} is not a folder.", "Correct the path.")
    root = root or _guess_root(target.command[0], infos[0].modules)
    return Build(id=identity, revision=settings.revision, source_root=root, variants=variants)


def _identify(variant: Target, info: TargetInfo) -> list[bytes]:
    """Returns the ids of all of a variant's code.

    Its own uninstrumented libraries count too, because a fix may be in one of them.
    """
    program = variant.command[0]
    libraries = find_libraries(program, library_folders(variant)).values()
    files = [program, *(path for path in libraries if path and not is_system_library(path))]
    if binary_info_of(program).is_python:
        files += _python_files(variant, info.code)
    return sorted({module.id for module in info.modules} | set(map(_id_of_file, files)))


def _python_files(variant: Target, modules: ModuleMap) -> set[str]:
    """Lists what a run may import later: the rest of each package, and the script's folder."""
    script = variant.command[python.script_index(variant.command) or 0]
    folders = {Path(variant.cwd or "/", script).parent}
    for path in (Path(os.fsdecode(module.path)) for module in modules):
        folders.update(takewhile(_is_package, path.parents))
    found, waiting = set(), list(folders)
    for folder in waiting:
        found |= {str(p) for p in folder.glob("*") if p.suffix in (".py", ".so") and p.is_file()}
        inner = (each for each in folder.glob("*/") if not each.is_symlink())
        waiting += (each for each in inner if _is_package(each) and each not in folders)
    return found


def _is_package(folder: Path) -> bool:
    return os.path.isfile(folder / "__init__.py")


def _id_of_file(path: str) -> bytes:
    with suppress(KrakenError), open_module(os.fsencode(path)) as elf:
        if found := elf.build_id():
            return found
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha1").digest()


def suppressions_in(programs: list[str]) -> list[str]:
    """Returns the sanitizers, such as "lsan", for which a program has its own suppressions."""
    found = set()
    for program in programs:
        with suppress(KrakenError), open_module(os.fsencode(program)) as elf:
            symbols, names = elf.symbols(".dynsym", ".dynstr")
            wanted = {m.start(): m[1].decode() for m in _SUPPRESSIONS.finditer(names)}
            # A sanitizer's own definition, which suppresses nothing, is weak.
            strong = symbols["name"][symbols["info"] >> 4 == _GLOBAL]
            found |= {sanitizer for at, sanitizer in wanted.items() if at in strong}
    return sorted(found)


def _calls_ubsan(module: Module) -> bool:
    with suppress(KrakenError), open_module(module.path) as elf:
        if binary_info_of(os.fsdecode(module.path)).is_libfuzzer:
            return has_call(elf, rb"__ubsan_handle_\w+")
        return calls(elf, "__ubsan_handle_")
    return False


def _guess_root(program: str, modules: ModuleMap) -> str:
    files: list[str] = []
    for module in modules:
        with suppress(KrakenError), open_module(module.path, module.id) as elf:
            files += source_files(elf)[0]
    return printable(guess_root(files or [program], program) or os.path.dirname(program))
