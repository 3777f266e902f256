"""Shows that a target can be fuzzed, or says why not, before anything is stored."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, takewhile

from msgspec.structs import replace

from kraken_server import switches
from kraken_server.campaign import command as commands
from kraken_server.campaign.confinement import describe_confinement, fence_of
from kraken_server.campaign.dictionary import load_tokens
from kraken_server.campaign.seeds import STAND_INS, SeedFile, list_seeds
from kraken_server.campaign.variants import Probe, describe_build, probe_twin, twin_notices
from kraken_server.errors import KrakenError, concerning
from kraken_server.executor import wire
from kraken_server.executor.executor import Executor, StoppedError
from kraken_server.executor.layout import Layout
from kraken_server.executor.records import Fence, Role, Target
from kraken_server.executor.startup import REBUILD, stderr_tail
from kraken_server.models import Build, Notice
from kraken_server.settings import Runner, Settings
from kraken_server.store.campaign_reader import CampaignReader
from kraken_server.text import printable
from kraken_server.threads import in_thread
from kraken_server.toolchain.clang import find_symbolizer

_HANG_S = 1.0
_SAMPLED_SEEDS = 8
_MOST_HANGS = 5
_TRIES = 4

_FAILURES = {
    wire.Outcome.CRASHED: ("crashes", "Run it by hand, and mend it or its arguments."),
    wire.Outcome.TIMED_OUT: ("times out", "Raise the time limit, or check what it waits for."),
    wire.Outcome.OUT_OF_MEMORY: ("runs out of memory", "Raise the memory limit."),
}


class _ForkserverLostError(KrakenError):
    pass


@dataclass(frozen=True)
class Plan:
    target: Target
    build: Build
    runner: wire.RunnerKind
    layout: Layout
    seeds: list[SeedFile]
    stored: list[SeedFile]  # the campaign's own corpus
    confinement: list[str]
    notices: list[Notice]


def anchor(settings: Settings) -> Settings:
    """Makes paths absolute, so that the campaign can resume from anywhere."""
    program = commands.locate(settings.command[0])
    return settings.model_copy(
        update={
            "command": [program, *settings.command[1:]],
            "sanitized": list(map(commands.locate, settings.sanitized)),
            "source_root": settings.source_root and os.path.abspath(settings.source_root),
            "seeds": list(map(os.path.abspath, settings.seeds)),
            "dictionaries": list(map(os.path.abspath, settings.dictionaries)),
            "writable": list(map(os.path.abspath, settings.writable)),
        }
    )


def target_of(settings: Settings, libraries: list[str], site: Fence | None = None) -> Target:
    """`site` says what the target must not see of the daemon that runs it."""
    inherited = {"LD_LIBRARY_PATH": ":".join(libraries)} if libraries else {}
    limit_ms = round((settings.timeout_s or _HANG_S) * 1000)
    return Target(
        command=settings.command,
        twins=settings.sanitized,
        environment=inherited | settings.environment,
        fence=fence_of(settings, site or Fence()),
        runner=wire.RunnerKind[settings.runner.name],
        memory_bytes=settings.memory_bytes,
        run_limit_ms=limit_ms,
        hang_limit_ms=limit_ms,
        repeatable=settings.is_repeatable,
        pinning=settings.pinning,
        without=switches.techniques_off(),
    )


async def prepare(
    settings: Settings, store: CampaignReader, site: Fence, should_stop: Callable[[], bool]
) -> Plan:
    await in_thread(commands.check_program, settings.command[0])
    commands.check_size(settings.command, settings.environment)
    with concerning("dictionaries"):
        tokens, notices = await load_tokens(settings)
    target = replace(target_of(settings, commands.library_path(), site), dictionary=tokens)
    added, corpus = (filter(os.path.isdir, [str(f)]) for f in (store.added_seeds, store.corpus))
    with concerning("seeds"):
        seeds = await in_thread(list_seeds, [*settings.seeds, *added])
    stored = await in_thread(list_seeds, corpus)
    fast = await in_thread(_try_out, target, sorted(seeds + stored), should_stop)
    if settings.runner is Runner.HARNESS and fast.runner is not wire.RunnerKind.HARNESS:
        raise KrakenError(
            f"{settings.command[0]} has its own main(), so the harness runner cannot run it.",
            "Leave the runner on auto, or link LLVMFuzzerTestOneInput with -fsanitize=fuzzer.",
        )
    with concerning("sanitized"):
        twins = [await in_thread(probe_twin, twin, should_stop) for twin in target.variants()[1:]]
    build = await in_thread(describe_build, target, [fast, *twins], settings.source_root)
    notices += commands.relative_path_notices(settings.command[1:])
    notices += _notices(fast.layout, seeds) + twin_notices(build)
    confinement, gaps = describe_confinement(target.fence, fast.protections)
    return Plan(target, build, fast.runner, fast.layout, seeds, stored, confinement, notices + gaps)


def _try_out(target: Target, seeds: Sequence[SeedFile], should_stop: Callable[[], bool]) -> Probe:
    for _ in range(_TRIES - 1):  # something else may have killed it
        with suppress(_ForkserverLostError):
            return _find_harmless_input(target, seeds, should_stop)
    return _find_harmless_input(target, seeds, should_stop)


def _find_harmless_input(
    target: Target, seeds: Sequence[SeedFile], should_stop: Callable[[], bool]
) -> Probe:
    program = target.command[0]
    sample: Iterable[bytes] = (
        seed.read() or b"" for seed in seeds[:: len(seeds) // _SAMPLED_SEEDS + 1]
    )
    outcomes: list[wire.Outcome] = []
    with Executor(target, Role.REPLAY, should_stop=should_stop) as executor:
        probe = Probe(executor)
        # Seeds that hang must leave room for the stand-ins.
        sample = takewhile(
            lambda _: outcomes.count(wire.Outcome.TIMED_OUT) < _MOST_HANGS - 2, sample
        )
        for data in chain(sample, STAND_INS):
            executor.channel.take_output()
            outcomes += executor.measure([data]).outcomes
            stderr = stderr_tail(executor.channel.take_output())
            if should_stop():
                raise StoppedError
            if not executor.alive:
                cause = f"{program} killed its forkserver, or wrote over the fuzzer's memory."
                raise _ForkserverLostError(cause, "Keep it from signalling its parent.", stderr)
            if not executor.channel.layout:
                raise KrakenError(f"The code of {program} is not instrumented.", REBUILD, stderr)
            if outcomes and outcomes[-1] not in _FAILURES:
                return probe
            if outcomes.count(wire.Outcome.TIMED_OUT) == _MOST_HANGS:
                break
    failure, remedy = _FAILURES[outcomes[-1]]
    cause = f"{program} always {failure}: it failed on all {len(outcomes)} inputs that were tried."
    raise KrakenError(cause, remedy, stderr)


def _notices(layout: Layout, seeds: Sequence[SeedFile]) -> list[Notice]:
    notices = [
        Notice(
            code="no-regions",
            message=f"{printable(module.path)} was built without Kraken's LLVM pass, so it is "
            "slower, and functions stand in for regions.",
            remedy="Install LLVM's headers (on Debian: llvm-dev), and rebuild it with kraken-cc.",
        )
        for module in layout
        if not module.has_regions
    ]
    if long := sum(seed.size > wire.MAX_INPUT for seed in seeds):
        message = f"Only the first 1 MiB is used of {long} of the seeds."
        notices.append(Notice(code="long-seeds", message=message, remedy="Use smaller seeds."))
    if not find_symbolizer():
        message = "llvm-symbolizer is missing, so bugs are grouped by address and have no names."
        notices.append(Notice(code="no-symbolizer", message=message, remedy="Install llvm."))
    return notices
