"""Shows that a target can be fuzzed, or says why not, before anything is stored."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, takewhile

from msgspec.structs import replace

from kraken_server import switches
from kraken_server.campaign import command as commands
from kraken_server.campaign.advice import advise
from kraken_server.campaign.companions import with_companions
from kraken_server.campaign.confinement import describe_confinement, fence_of
from kraken_server.campaign.dictionary import load_tokens, without_level
from kraken_server.campaign.extension import extension_of_seeds, spell_input
from kraken_server.campaign.seeds import STAND_INS, SeedFile, list_seeds_and_corpus
from kraken_server.campaign.variants import Probe, describe_build, probe_twin, suppressions_in
from kraken_server.errors import KrakenError, concerning
from kraken_server.executor import wire
from kraken_server.executor.executor import Executor, StoppedError
from kraken_server.executor.layout import Layout
from kraken_server.executor.marks import marks_of
from kraken_server.executor.records import Fence, Role, Target
from kraken_server.executor.startup import REBUILD, stderr_tail
from kraken_server.executor.traced_run import with_refusals
from kraken_server.machine import available_memory
from kraken_server.models import Build, Notice
from kraken_server.settings import PathKind, Runner, Settings, absolute, map_paths
from kraken_server.store.campaign_reader import CampaignReader
from kraken_server.threads import in_thread
from kraken_server.toolchain.clang import find_symbolizer

_HANG_S = 1.0
_SAMPLED_SEEDS = 8
_MOST_HANGS = 5
_TRIES = 4
_OWN_MEMORY_BYTES = 256 << 20  # about what Kraken needs beside a target

_FAILURES = {
    wire.Outcome.CRASHED: ("crashes", "Run it by hand, and mend it or its arguments."),
    wire.Outcome.TIMED_OUT: ("times out", "Raise the time limit, or check what it waits for."),
    wire.Outcome.OUT_OF_MEMORY: ("runs out of memory", "Raise the memory limit."),
}


class _ForkserverLostError(KrakenError):
    pass


@dataclass(frozen=True)
class Plan:
    settings: Settings  # with what lies beside the target
    target: Target
    build: Build
    runner: wire.RunnerKind
    is_harness: bool
    layout: Layout
    seeds: list[SeedFile]
    stored: list[SeedFile]  # the campaign's own corpus
    finds: set[str]  # the names of those that were not seeds
    confinement: list[str]
    notices: list[Notice]


def anchor(settings: Settings) -> Settings:
    """Makes paths absolute, so that the campaign can resume from anywhere."""

    def place(path: str, kind: PathKind) -> str:
        if kind in (PathKind.TARGET, PathKind.TWIN):
            return absolute(commands.locate(path))
        return absolute(without_level(path) if kind is PathKind.DICTIONARY else path)

    settings = map_paths(settings, place)
    if settings.extension is not None:
        return settings
    return settings.model_copy(update={"extension": extension_of_seeds(settings)})


def target_of(settings: Settings, libraries: list[str], site: Fence | None = None) -> Target:
    """`site` says what the target must not see of the daemon that runs it. Blocks."""
    inherited = {"LD_LIBRARY_PATH": ":".join(libraries)} if libraries else {}
    limit_ms = round((settings.timeout_s or _HANG_S) * 1000)
    command, extension = spell_input(settings.command)
    extension = (extension or settings.extension or "").lstrip(".")
    if settings.cwd and not os.path.isdir(settings.cwd):
        raise KrakenError(f"The working folder {settings.cwd} does not exist.", "Correct the path.")
    suppressing = suppressions_in([command[0], *settings.sanitized])
    return Target(
        command=command,
        cwd=settings.cwd,
        extension=extension and f".{extension}",
        max_len=settings.max_len or wire.MAX_INPUT,
        twins=settings.sanitized,
        environment=inherited | settings.environment,
        fence=fence_of(settings, site or Fence()),
        runner=wire.RunnerKind[settings.runner.name],
        memory_bytes=settings.memory_bytes,
        run_limit_ms=limit_ms,
        hang_limit_ms=limit_ms,
        calibrates=not (settings.timeout_s or settings.is_repeatable),
        repeatable=settings.is_repeatable,
        pinning=settings.pinning,
        without=switches.techniques_off(),
        suppressing=suppressing,
        symbolizer=(find_symbolizer() or "") if suppressing else "",
    )


async def prepare(
    settings: Settings, store: CampaignReader, site: Fence, should_stop: Callable[[], bool]
) -> Plan:
    await in_thread(commands.check_program, settings.command[0])
    settings, unused = await in_thread(with_companions, settings)
    commands.check_size(settings.command, settings.environment)
    with concerning("dictionaries"):
        tokens, notices = await load_tokens(settings)
    target = await in_thread(target_of, settings, commands.library_path(), site)
    target, lowered = _within_memory(replace(target, dictionary=tokens))
    with concerning("seeds"):
        seeds, stored = await in_thread(list_seeds_and_corpus, settings.seeds, store)
    fast = await in_thread(
        _try_out, target, sorted(seeds + stored, key=lambda file: file.size), should_stop
    )
    _check_runner(settings, fast.runner)
    with concerning("sanitized"):
        twins = [await in_thread(probe_twin, twin, should_stop) for twin in target.variants()[1:]]
    build = await in_thread(describe_build, target, [fast, *twins], settings)
    notices += unused + lowered + await in_thread(advise, target, fast, build, seeds)
    confinement, gaps = describe_confinement(target.fence, fast.protections)
    notices += gaps
    return Plan(
        settings=settings,
        target=target,
        build=build,
        runner=fast.runner,
        is_harness=(await in_thread(marks_of, target.command[0])).is_harness,
        layout=fast.layout,
        seeds=seeds,
        stored=stored,
        finds=await in_thread(_finds_in, store) if stored else set(),
        confinement=confinement,
        notices=notices,
    )


def _within_memory(target: Target) -> tuple[Target, list[Notice]]:
    """Kraken must stop a run before the kernel does, or there is no stack to report."""
    available = available_memory()
    most = max(available - _OWN_MEMORY_BYTES, available // 2)
    if target.memory_bytes <= most:
        return target, []
    notice = Notice(
        code="memory-limit-lowered",
        message=f"A run may use {most >> 20:,} MiB, which is less than its limit, because this "
        f"machine or container has only {available >> 20:,} MiB.",
        remedy="Set --memory to that or less, or give the container more memory.",
    )
    return replace(target, memory_bytes=most), [notice]


def _finds_in(store: CampaignReader) -> set[str]:
    with CampaignReader(store.folder) as reader:  # the store's own connection may be committing
        return reader.finds()


def _check_runner(settings: Settings, runner: wire.RunnerKind) -> None:
    program, wanted, is_afl = settings.command[0], settings.runner, runner is wire.RunnerKind.AFL
    if wanted not in (Runner.AUTO, Runner.FORK) and is_afl != (wanted is Runner.AFL):
        built = "was" if is_afl else "was not"
        cause = f"{program} {built} built for AFL++, so the {wanted} runner cannot run it."
        raise KrakenError(cause, "Leave the runner on auto.")
    if wanted is Runner.HARNESS and runner is not wire.RunnerKind.HARNESS:
        raise KrakenError(
            f"{program} has its own main(), so the harness runner cannot run it.",
            "Leave the runner on auto, or link LLVMFuzzerTestOneInput with -fsanitize=fuzzer.",
        )


def _try_out(target: Target, seeds: Sequence[SeedFile], should_stop: Callable[[], bool]) -> Probe:
    try:
        for _ in range(_TRIES - 1):  # something else may have killed it
            with suppress(_ForkserverLostError):
                return _find_harmless_input(target, seeds, should_stop)
        return _find_harmless_input(target, seeds, should_stop)
    except KrakenError as error:
        raise with_refusals(error, target, should_stop) from None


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
            outcomes += executor.measure([data[: target.max_len]]).outcomes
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
