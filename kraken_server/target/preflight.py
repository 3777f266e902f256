"""Checks that a target can be fuzzed, or says why not, before anything is stored."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, takewhile

from msgspec.structs import replace

from kraken_server import ablation
from kraken_server.corpus import seed_files
from kraken_server.corpus.conversations import as_conversations
from kraken_server.corpus.dictionary import load_tokens, without_level
from kraken_server.corpus.seed_files import DEFAULT_SEEDS, SeedFile, StartingInputs
from kraken_server.coverage.outdated import edited_sources
from kraken_server.coverage.sources import SourceTree
from kraken_server.diff.patch import parse_patch
from kraken_server.errors import KrakenError, concerning
from kraken_server.ipc.binary_info import binary_info_of
from kraken_server.ipc.coverage_map import ModuleMap
from kraken_server.ipc.executor import Executor, StoppedError
from kraken_server.ipc.parts import plain, shorten, split
from kraken_server.ipc.protocol import MAX_ARGUMENTS, MAX_INPUT, Outcome, Protection, RunnerKind
from kraken_server.ipc.records import ExecMode, Sandbox, Target
from kraken_server.ipc.server_report import read_server_report
from kraken_server.ipc.startup import REBUILD, stderr_tail
from kraken_server.ipc.traced_run import with_refusals
from kraken_server.models import Build, FoundOption, Notice
from kraken_server.options.discover import NO_OPTIONS, Discovery, discover
from kraken_server.settings import PathKind, Runner, Settings, absolute, map_paths
from kraken_server.store.campaign_reader import CampaignReader
from kraken_server.target import command
from kraken_server.target.build_warnings import build_warnings, stale_build_warning
from kraken_server.target.command import extension_of_seeds, option_index, split_extension
from kraken_server.target.oss_fuzz import with_oss_fuzz_files
from kraken_server.target.sandbox import describe_confinement, has_landlock, sandbox_of
from kraken_server.target.servers import (
    check_listeners,
    check_server_settings,
    server_warnings,
    with_server_folder,
)
from kraken_server.target.unsupported import check_python_command
from kraken_server.target.variants import TargetInfo, describe_build, inspect_twin, suppressions_in
from kraken_server.toolchain.clang import find_symbolizer
from kraken_server.util.system import available_memory
from kraken_server.util.threads import in_thread

_HANG_S = 1.0
_SAMPLED_SEEDS = 8
_MOST_HANGS = 5
_TRIES = 4
_OWN_MEMORY_BYTES = 256 << 20  # about what Kraken needs beside a target

_NEEDS_SANDBOX = "Options are fuzzed only in the sandbox, since they can write and delete files."
_LONGEST_SAMPLE = 1 << 16

_FAILURES = {
    Outcome.CRASHED: ("crashes", "Run it by hand, and fix it or its arguments."),
    Outcome.TIMED_OUT: ("times out", "Raise the time limit, or check what it waits for."),
    Outcome.OUT_OF_MEMORY: ("runs out of memory", "Raise the memory limit."),
}


class _ForkserverLostError(KrakenError):
    """The forkserver died during a trial run, which may not be the target's fault."""


@dataclass(frozen=True)
class CheckedTarget:
    """A target that has passed its checks, with all that a campaign needs to start on it."""

    settings: Settings  # with the OSS-Fuzz files beside the target applied
    target: Target
    build: Build
    runner: RunnerKind
    is_harness: bool
    modules: ModuleMap
    twin_modules: list[ModuleMap]
    edited_sources: list[str]  # These have changed since the target was built.
    inputs: StartingInputs
    confinement: list[str]
    notices: list[Notice]
    options: list[FoundOption]


def make_absolute(settings: Settings) -> Settings:
    """Makes paths absolute, so that the campaign can resume from anywhere."""

    def place(path: str, kind: PathKind) -> str:
        if kind in (PathKind.TARGET, PathKind.TWIN):
            return absolute(command.locate(path))
        return absolute(without_level(path) if kind is PathKind.DICTIONARY else path)

    settings = map_paths(settings, place)
    if settings.extension is not None:
        return settings
    return settings.model_copy(update={"extension": extension_of_seeds(settings)})


def make_local(settings: Settings) -> Settings:
    """Works as `make_absolute` does, for settings that were typed in the current folder."""
    return make_absolute(with_server_folder(settings))


def target_of(settings: Settings, libraries: list[str], sandbox: Sandbox | None = None) -> Target:
    """Turns settings into the `Target` that an executor runs. It blocks to read the programs.

    `sandbox` is the daemon's policy, which says which of its paths the target must not see.
    """
    inherited = {"LD_LIBRARY_PATH": ":".join(libraries)} if libraries else {}
    limit_ms = round((settings.timeout_s or _HANG_S) * 1000)
    command, extension = split_extension(settings.command)
    extension = (extension or settings.extension or "").lstrip(".")
    if settings.cwd and not os.path.isdir(settings.cwd):
        raise KrakenError(f"The working folder {settings.cwd} does not exist.", "Correct the path.")
    suppressing = suppressions_in([command[0], *settings.sanitized])
    # Options can write and delete, so stored ones are replayed only inside the sandbox.
    has_own_arguments = not settings.socket and not binary_info_of(command[0]).is_harness
    takes_options = settings.confinement and has_own_arguments
    check_server_settings(settings)
    return Target(
        command=command,
        cwd=settings.cwd,
        extension=extension and f".{extension}",
        max_len=settings.max_len or MAX_INPUT,
        twins=settings.sanitized,
        environment=inherited | settings.environment,
        sandbox=sandbox_of(settings, sandbox or Sandbox()),
        runner=RunnerKind[settings.runner.name],
        memory_bytes=settings.memory_bytes,
        run_limit_ms=limit_ms,
        hang_limit_ms=limit_ms,
        calibrates=not (settings.timeout_s or settings.is_repeatable),
        repeatable=settings.is_repeatable,
        pinning=settings.pinning,
        without=ablation.techniques_off(),
        option_index=option_index(command) if takes_options else 0,
        socket=settings.socket or "",
        suppressing=suppressing,
        symbolizer=(find_symbolizer() or "") if suppressing else "",
    )


async def prepare(
    settings: Settings, store: CampaignReader, sandbox: Sandbox, should_stop: Callable[[], bool]
) -> CheckedTarget:
    """Checks the target and its sanitized builds by starting them, and gathers their inputs.

    Raises KrakenError, with a remedy, if the target cannot be fuzzed.
    """
    if settings.fuzz_options and not settings.confinement:
        with concerning("fuzz_options"):
            raise KrakenError(_NEEDS_SANDBOX, "Leave the confinement on, or use --no-fuzz-options.")
    if settings.isolated and not has_landlock():
        cause = "This machine cannot isolate a project's target, because it lacks Landlock."
        raise KrakenError(cause, "Use Linux 5.13 or later with Landlock on.")
    await in_thread(command.check_program, settings.command[0])
    await in_thread(check_python_command, settings.command)
    settings, unused = await in_thread(with_oss_fuzz_files, settings)
    command.check_size(settings.command, settings.environment)
    if settings.diff:
        with concerning("diff"):
            await in_thread(parse_patch, settings.diff)
    with concerning("dictionaries"):
        tokens, notices = await load_tokens(settings)
    target = await in_thread(target_of, settings, command.library_path(), sandbox)
    target, lowered = await in_thread(_within_memory, replace(target, dictionary=tokens))
    with concerning("seeds"):
        seeds, stored = await in_thread(seed_files.list_seeds_and_corpus, settings.seeds, store)
        seeds, left_out = await in_thread(as_conversations, seeds, settings.socket, settings.seeds)
    by_size = sorted(seeds + stored, key=lambda file: file.size)
    fast = await in_thread(_try_out, target, by_size, should_stop)
    _check_runner(settings, fast.runner)
    with concerning("sanitized"):
        twins = [await in_thread(inspect_twin, twin, should_stop) for twin in target.variants()[1:]]
    build = await in_thread(describe_build, target, [fast, *twins], settings)
    notices += unused + lowered + await in_thread(build_warnings, target, fast, build, seeds)
    code = (module.path for module in fast.code)
    edited = await in_thread(edited_sources, code, SourceTree(build.source_root))
    notices += [stale_build_warning(edited)] if edited else []
    notices += left_out + server_warnings(target.socket, fast.server)
    confinement, sandbox_warnings = describe_confinement(target.sandbox, fast.protections)
    finds = await in_thread(_finds_in, store) if stored else set()
    discovery = await in_thread(_find_options, settings, target, fast, seeds or stored, should_stop)
    return CheckedTarget(
        settings=settings,
        target=replace(target, options=discovery.forms),
        options=discovery.found,
        build=build,
        runner=fast.runner,
        is_harness=(await in_thread(binary_info_of, target.command[0])).is_harness,
        modules=fast.modules,
        twin_modules=[twin.modules for twin in twins],
        edited_sources=edited,
        inputs=StartingInputs(seeds, stored, finds),
        confinement=confinement,
        notices=notices + sandbox_warnings + discovery.notices,
    )


def _find_options(
    settings: Settings,
    target: Target,
    info: TargetInfo,
    inputs: Sequence[SeedFile],
    should_stop: Callable[[], bool],
) -> Discovery:
    """Discovers the target's options, if they are to be fuzzed. `inputs` come smallest first."""
    if not settings.fuzz_options:
        return Discovery([], [], [])
    if not info.protections & Protection.FILES:
        remedy = "This machine cannot keep a target from writing files. `kraken doctor` says why."
        raise KrakenError(_NEEDS_SANDBOX, remedy)
    if info.runner in (RunnerKind.AFL, RunnerKind.HARNESS) or not target.option_index:
        notice = Notice(
            code=NO_OPTIONS,
            message="Options are not fuzzed: the target is a harness, or was built for AFL++.",
            remedy="Build the program itself with kraken-cc, or leave out --fuzz-options.",
        )
        return Discovery([], [], [notice])
    if len(target.command) > MAX_ARGUMENTS:
        cause = f"Options cannot be added to more than {MAX_ARGUMENTS:,} arguments."
        raise KrakenError(cause, "Shorten the command.")
    small = [file for file in inputs if 0 < file.size <= _LONGEST_SAMPLE] or inputs[:1]
    samples = [plain(file.read() or b"") for file in small[len(small) // 2 :][:_SAMPLED_SEEDS]]
    return discover(target, [*samples, b"hello world\n", b"\n"], settings.skip_options, should_stop)


def _within_memory(target: Target) -> tuple[Target, list[Notice]]:
    """Lowers the memory limit to what the machine has.

    Kraken must stop a run before the kernel does, or there is no stack to report.
    """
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
    with CampaignReader(store.folder) as reader:  # The store's own connection may be committing.
        return reader.finds()


def _check_runner(settings: Settings, runner: RunnerKind) -> None:
    program, wanted = settings.command[0], settings.runner
    is_afl = runner is RunnerKind.AFL
    if wanted not in (Runner.AUTO, Runner.FORK) and is_afl != (wanted is Runner.AFL):
        built = "was" if is_afl else "was not"
        cause = f"{program} {built} built for AFL++, so the {wanted} runner cannot run it."
        raise KrakenError(cause, "Leave the runner on auto.")
    if wanted is Runner.HARNESS and runner is not RunnerKind.HARNESS:
        raise KrakenError(
            f"{program} has its own main(), so the harness runner cannot run it.",
            "Leave the runner on auto, or link LLVMFuzzerTestOneInput with -fsanitize=fuzzer.",
        )


def _try_out(target: Target, seeds: list[SeedFile], should_stop: Callable[[], bool]) -> TargetInfo:
    try:
        for _ in range(_TRIES - 1):  # Something else may have killed the forkserver.
            with suppress(_ForkserverLostError):
                return _find_harmless_input(target, seeds, should_stop)
        return _find_harmless_input(target, seeds, should_stop)
    except KrakenError as error:
        raise with_refusals(error, target, should_stop) from None


def _find_harmless_input(
    target: Target, seeds: list[SeedFile], should_stop: Callable[[], bool]
) -> TargetInfo:
    """Runs sample seeds until one ends normally, and returns what the target reported."""
    program = target.command[0]
    sample: Iterable[bytes] = (s.read() or b"" for s in seeds[:: len(seeds) // _SAMPLED_SEEDS + 1])
    outcomes: list[Outcome] = []
    with Executor(target, ExecMode.REPLAY, should_stop=should_stop) as executor:
        info = TargetInfo(executor)
        # Seeds that hang must leave room for the default seeds.
        sample = takewhile(lambda _: outcomes.count(Outcome.TIMED_OUT) < _MOST_HANGS - 2, sample)
        for data in chain(sample, DEFAULT_SEEDS):
            executor.channel.take_output()
            outcomes += executor.measure([shorten(split(data)[0], target.max_len)]).outcomes
            stderr = stderr_tail(executor.channel.take_output())
            if should_stop():
                raise StoppedError
            if not executor.alive:
                cause = f"{program} killed its forkserver, or wrote over the fuzzer's memory."
                raise _ForkserverLostError(cause, "Keep it from signalling its parent.", stderr)
            if target.socket:
                info.server = read_server_report(executor.channel.raw.server)
                check_listeners(program, target.socket, info.server, stderr)
            if not any(module.is_code for module in executor.channel.modules):
                raise KrakenError(f"The code of {program} is not instrumented.", REBUILD, stderr)
            if outcomes and outcomes[-1] not in _FAILURES:
                return info
            if outcomes.count(Outcome.TIMED_OUT) == _MOST_HANGS:
                break
    failure, remedy = _FAILURES[outcomes[-1]]
    cause = f"{program} always {failure}: it failed on all {len(outcomes)} inputs that were tried."
    raise KrakenError(cause, remedy, stderr)
