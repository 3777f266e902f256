"""Replays a stored or bundled bug for `kraken repro`, alone or under gdb. All calls block."""

import ctypes
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kraken_server.errors import KrakenError
from kraken_server.ipc.binary_info import binary_info_of
from kraken_server.ipc.channel import Channel
from kraken_server.ipc.launch import start_host, target_environment
from kraken_server.ipc.option_input import OptionInput
from kraken_server.ipc.parts import split_messages
from kraken_server.ipc.protocol import SECOND_SUFFIX, Protection, Reply, RunnerKind
from kraken_server.ipc.records import ExecMode, Sandbox, Target
from kraken_server.ipc.single_run import RunResult, run_once
from kraken_server.ipc.startup import REBUILD
from kraken_server.languages.python import script_index
from kraken_server.models import Bug, Model, Variant
from kraken_server.settings import Settings
from kraken_server.store.campaign_reader import CampaignReader
from kraken_server.target.command import (
    check_executable,
    library_path,
    locate,
    option_index,
    split_extension,
    standalone_command,
    takes_input_file,
    with_input_file,
    with_options,
)
from kraken_server.target.oss_fuzz import with_oss_fuzz_files
from kraken_server.target.preflight import target_of
from kraken_server.target.variants import FAST
from kraken_server.triage import kinds
from kraken_server.triage.dedup import NO_RULES, signature_of
from kraken_server.triage.verify import REPLAYS, Replayer, write_report
from kraken_server.util.packages import how_to_install
from kraken_server.util.system import native_path
from kraken_server.util.text import printable

HERE = "%HERE%"
MESSAGES = "messages"  # the folder from which CLIENT_SCRIPT reads a conversation
CLIENT_SCRIPT = Path(__file__).with_name("send_messages.py")
_FLAKY_REPLAYS = 20
_PROBE_MS = 10_000


class ReproResult(NamedTuple):
    """The outcome of replaying a bug. `fault` is the crash's title, or None if none recurred."""

    attempts: int
    fault: str | None = None
    report: str = ""


class BundleManifest(Model):
    """Says how to replay a bug from its bundle. HERE in a path stands for the bundle's folder."""

    bug: Bug
    settings: Settings
    withheld: list[str]  # environment variables whose values the bundle leaves out


def choose_build(store: CampaignReader, bug: Bug) -> tuple[Settings, Variant]:
    """Returns the settings and the variant to replay a bug on.

    That is the variant that last showed the bug if its files are kept, or else the latest build's.
    """
    settings, latest = store.settings(), store.build()
    if not settings or not latest:
        raise KrakenError(f"{store.folder} holds no build.", "Run the campaign again.")
    if extension := split_extension(settings.command)[1]:  # A variant's command lacks it.
        settings = settings.model_copy(update={"extension": extension})
    seen = (each for each in store.builds() if each.id == bug.last_seen_in and not each.pruned)
    for build in (*seen, latest):
        for variant in build.variants:
            if variant.name == bug.variant and os.path.exists(variant.command[0]):
                return settings, variant
    return settings, latest.variants[0]


def stored_target(store: CampaignReader, bug: Bug, command: list[str]) -> Target:
    """Returns the target to replay a campaign's bug on. A `command` replaces the stored one."""
    settings, variant = choose_build(store, bug)
    if not command and variant.name != bug.variant:
        raise KrakenError(
            f"Bug {bug.id} shows on the {bug.variant} twin, which the campaign no longer has.",
            "Put the command of such a build after `--`.",
        )
    settings = with_oss_fuzz_files(settings)[0]
    variables = settings.environment | {"LD_LIBRARY_PATH": ":".join(variant.library_path)}
    update = {"command": variant.command, "environment": variables}
    return _target_for(settings.model_copy(update=update), bug, command)


def bundled_target(folder: Path, command: list[str]) -> tuple[Target, BundleManifest]:
    """Returns the target and manifest of an unpacked bundle. A bundle cannot loosen the sandbox."""
    text = (folder / "recipe.json").read_text().replace(HERE, json.dumps(str(folder))[1:-1])
    manifest = BundleManifest.model_validate_json(text)
    own = {name: os.environ[name] for name in manifest.withheld if name in os.environ}
    update: dict[str, object] = {"environment": manifest.settings.environment | own}
    update |= Settings(command=["-"]).model_dump(include={"confinement", "network", "writable"})
    if command and manifest.settings.cwd and not os.path.isdir(manifest.settings.cwd):
        update["cwd"] = None
    settings = manifest.settings.model_copy(update=update)
    return _target_for(settings, manifest.bug, command), manifest


def _target_for(settings: Settings, bug: Bug, command: list[str]) -> Target:
    """Returns a target with the campaign's limits, and the user's command if there is one."""
    if bug.conversation:  # The campaign's settings may have changed since.
        update = {"socket": bug.conversation.socket, "fuzz_options": False, "network": False}
        settings = settings.model_copy(update=update)
    elif takes_input_file(command or settings.command):
        settings = settings.model_copy(update={"socket": None})
    libraries: list[str] = []
    if command:
        libraries = library_path()
        if index := script_index(command):  # The target runs in another folder.
            command = [*command[:index], os.path.abspath(command[index]), *command[index + 1 :]]
        variables = {k: v for k, v in settings.environment.items() if k != "LD_LIBRARY_PATH"}
        settings = settings.model_copy(update={"command": command, "environment": variables})
    program = locate(settings.command[0])
    check_executable(program)
    target = target_of(settings, libraries)
    fast, twin = replace(target, twins=[program]).variants()
    return replace(
        fast if bug.variant == FAST else twin,
        command=[program, *target.command[1:]],
        twins=[],
        runner=RunnerKind.AUTO,
        leaks=bug.kind == kinds.LEAK,
    )


def message_files(data: bytes) -> dict[str, bytes]:
    """Returns a conversation's messages, by the names of their files in a folder."""
    return {f"{number:02}": each for number, each in enumerate(split_messages(data), 1)}


def shown_command(target: Target, data: bytes) -> str:
    """Returns the command with which an input is replayed, as text."""
    return shlex.join(with_options(target.command, data))


def _confined(target: Target) -> Target:
    """Returns the target in its sandbox and ready for options, or raises if that cannot be."""
    program = target.command[0]
    if binary_info_of(program).is_harness:
        cause = f"The bug needs options, but {program} is a harness, which takes none."
        raise KrakenError(cause, "Name a build of the program itself.")
    sandbox = replace(target.sandbox, is_on=True)
    if not _protections_of(sandbox) & Protection.FILES:
        raise KrakenError(
            "The bug needs fuzzed options, which could write or delete files, and this machine "
            "cannot confine a target.",
            "`kraken doctor` says why. Or read the command in report.txt, and run it yourself.",
        )
    return replace(target, sandbox=sandbox, option_index=option_index(target.command))


def _protections_of(sandbox: Sandbox) -> int:
    """Returns the protections that this machine gives, by running a shell that does nothing."""
    idle, mode = Target(command=["/bin/sh", "-c", ":"], sandbox=sandbox), ExecMode.STANDALONE
    with start_host(idle, mode, Channel(idle, [], 0, mode), None, _PROBE_MS) as host:
        assert host.stdout
        raw = host.stdout.read(ctypes.sizeof(Reply))
    return int(Reply.from_buffer_copy(raw).protections) if raw else 0


def _run_alone(target: Target, data: bytes) -> RunResult:
    """Runs a program that has no engine. Its options name files in a folder that it may write."""
    parsed = OptionInput.parse(data)
    if not parsed.options:
        return run_once(target, parsed.file)
    with tempfile.TemporaryDirectory(prefix="kraken-options-") as scratch:
        path = f"{scratch}/input{target.extension}"
        _write_second_file(parsed, path)
        sandbox = replace(target.sandbox, writable=[*target.sandbox.writable, scratch])
        command = with_options(target.command, data, path)
        return run_once(replace(target, command=command, sandbox=sandbox), parsed.file)


def _write_second_file(parsed: OptionInput, input_path: str) -> None:
    if parsed.uses_second_file:
        Path(input_path + SECOND_SUFFIX).write_bytes(parsed.second_file)


def reproduce(target: Target, data: bytes, bug: Bug, was_fuzzed: bool) -> ReproResult:
    """Runs a bug's input until it fails or the attempts run out. A flaky bug gets more attempts."""
    attempts = _FLAKY_REPLAYS if bug.flaky else REPLAYS
    binary = binary_info_of(target.command[0])
    runs_alone = not (was_fuzzed or binary.is_instrumented or binary.is_python)
    if OptionInput.parse(data).options:
        target = _confined(target)
        runs_alone |= binary.is_afl  # Its forkserver cannot change the arguments.
    if target.socket and runs_alone:
        cause = f"{target.command[0]} is not instrumented, so its socket cannot be emulated."
        raise KrakenError(cause, f"{REBUILD} Or replay the bug on it with --gdb.")
    if runs_alone:
        for attempt in range(1, attempts + 1):
            fault, stderr = _run_alone(_with_time_to_start(_standalone(target), bug), data)
            if fault:
                return ReproResult(attempt, printable(fault), printable(stderr))
        return ReproResult(attempts)
    with closing(Replayer(target)) as replayer:
        replayer.can_check_leaks = target.leaks
        for attempt in range(1, attempts + 1):
            if (seen := replayer.replay(0, data)) is None:
                cause = f"{target.command[0]} killed its forkserver."
                raise KrakenError(cause, "Run it by hand.")
            if seen:
                title = signature_of(seen[0], NO_RULES).title
                report = write_report(title, seen[0], replayer.symbolizer, variables={})
                return ReproResult(attempt, title, report)
        if target.leaks and not replayer.can_check_leaks:
            raise KrakenError("LeakSanitizer cannot run here.", "It needs ptrace to be allowed.")
    return ReproResult(attempts)


def debug(target: Target, data: bytes, bug: Bug) -> int:
    """Runs an input under gdb, and returns gdb's exit status.

    There is no sandbox, so a server or an input with options is not started until the user says
    `run`.
    """
    parsed = OptionInput.parse(data)
    if not (gdb := shutil.which("gdb")):
        raise KrakenError("gdb is not installed.", how_to_install("gdb"))
    target = _standalone(target)
    with tempfile.TemporaryDirectory(prefix="kraken-gdb-") as scratch:
        path = Path(scratch, f"input{target.extension}")
        path.write_bytes(parsed.file)
        _write_second_file(parsed, str(path))
        words = with_options(target.command, data)[1:]
        arguments = shlex.join(with_input_file(word, str(path)) for word in words)
        if not takes_input_file(target.command) and not bug.conversation:
            arguments += f" < {shlex.quote(str(path))}"
        steps = ["set debuginfod enabled off", f"set args {arguments}"]
        if bug.conversation:
            steps.append("set follow-fork-mode child")
        elif not parsed.options:
            steps += ["run", "backtrace"]
        if target.pinning:  # A link is preloaded, since the loader splits its list at spaces.
            os.symlink(native_path("libkraken-pin.so"), link := f"{scratch}/.pin.so")
            steps.insert(0, f"set exec-wrapper env LD_PRELOAD={link}")
        # LeakSanitizer does not work under a debugger.
        environment = target_environment(
            replace(target, leaks=False, sandbox=Sandbox(is_on=False)), ExecMode.STANDALONE
        )
        command = [gdb, "-q", *(f"-ex={step}" for step in steps), target.command[0]]
        if bug.conversation:
            (folder := Path(scratch, MESSAGES)).mkdir()
            for name, message in message_files(data).items():
                (folder / name).write_bytes(message)
            command = [
                sys.executable,
                "-I",
                str(CLIENT_SCRIPT),
                bug.conversation.socket,
                str(folder),
                *command,
            ]
        environment["TMPDIR"] = scratch
        with subprocess.Popen(command, cwd=target.cwd or scratch, env=environment) as child:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the debugger.
            return child.wait()


def _standalone(target: Target) -> Target:
    return replace(target, command=standalone_command(target.command, target.command[0]))


def _with_time_to_start(target: Target, bug: Bug) -> Target:
    """Extends the time limit, which without a forkserver also covers start-up and the report."""
    extra_ms = 2000 if bug.kind == kinds.TIMEOUT else 30_000
    return replace(target, hang_limit_ms=target.hang_limit_ms + extra_ms)
