"""Describes a build: its variants, their sanitizers, and where its source is."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress

from kraken_server.campaign import command as commands
from kraken_server.errors import KrakenError
from kraken_server.executor.executor import Executor
from kraken_server.executor.layout import Layout
from kraken_server.executor.records import Role, Target
from kraken_server.executor.wire import RunnerKind, Sanitizer
from kraken_server.insight.elf import open_module
from kraken_server.insight.outline import source_files
from kraken_server.insight.sources import guess_root
from kraken_server.models import Build, Variant
from kraken_server.text import printable

FAST = "fast"


class Probe:
    """What a variant says of itself as it starts."""

    def __init__(self, executor: Executor) -> None:
        self.runner = executor.runner
        self.protections = executor.protections
        self.layout = executor.channel.layout
        self.has_threads = bool(executor.channel.raw.setup.has_threads)
        found = [each for each in Sanitizer if executor.channel.raw.setup.sanitizers & each]
        # The other runtimes include UBSan's, whether or not any code calls it.
        found = [each for each in found if each is not Sanitizer.UNDEFINED] or found
        self.sanitizers = [each.name.lower() for each in found]


def probe_twin(twin: Target, should_stop: Callable[[], bool]) -> Probe:
    """It may fail on every input: that would be a bug to report."""
    commands.check_program(twin.command[0])
    with Executor(twin, Role.SCREEN, should_stop=should_stop) as executor:
        return Probe(executor)


def describe_build(target: Target, probes: list[Probe], source_root: str | None) -> Build:
    variants: list[Variant] = []
    for variant, probe in zip(target.variants(), probes, strict=True):
        name = next(iter(probe.sanitizers), "twin") if variants else FAST
        if any(other.name == name for other in variants):
            name += f"-{len(variants)}"
        variants.append(
            Variant(
                name=name,
                command=variant.command,
                environment={},
                library_path=commands.library_path(),
                sanitizers=probe.sanitizers,
            )
        )
    ids = map(_identify, (variant.command[0] for variant in variants), probes)
    identity = hashlib.sha1(repr((target.command, *ids)).encode()).hexdigest()[:12]
    if source_root and not os.path.isdir(source_root):
        raise KrakenError(f"The source root {source_root} is not a folder.", "Correct the path.")
    root = source_root or _guess_root(target.command[0], probes[0].layout)
    return Build(id=identity, source_root=root, variants=variants)


def _identify(program: str, probe: Probe) -> list[bytes]:
    if probe.runner is not RunnerKind.AFL:
        return sorted(module.id for module in probe.layout)
    with open(program, "rb") as file:
        return [hashlib.file_digest(file, "sha1").digest()]


def _guess_root(program: str, layout: Layout) -> str:
    files: list[str] = []
    for module in layout:
        with suppress(KrakenError), open_module(module.path, module.id) as elf:
            files += source_files(elf)
    return printable(guess_root(files or [program], program) or os.path.dirname(program))
