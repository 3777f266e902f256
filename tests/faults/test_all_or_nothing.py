"""A kill or a full disk at any step of an operation leaves the state before it or after it.

failing_disk.c says what a step is. Each operation is repeated from the same files, with the fault
at another step each time. To save time, it comes at a few steps that are spread over the operation,
unless KRAKEN_TEST_EVERY_STEP is set.
"""

import ctypes
import hashlib
import io
import itertools
import json
import mmap
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from kraken_server.client import ApiError, Client
from kraken_server.errors import KrakenError
from kraken_server.models import Page
from kraken_server.resources import Upload
from kraken_server.settings import Settings
from kraken_server.store.campaign_reader import CampaignReader
from kraken_server.store.input_files import read_bug_input, read_input
from tests.project.support import MAKEFILE, init, kinds, write_tiny
from tests.seeds_with_parts import CONVERSATION_SEEDS, OPTION_SEEDS
from tests.servers.support import TCP
from tests.support import bugs_in, kraken, run, wait_for, write_seeds

HERE = Path(__file__).parent
TOKEN = "test-token"
SEED = 1
NONE, KILL, FULL = range(3)
_SAMPLED_STEPS = 6
_CLEARING_S = 20  # A daemon clears leftovers in the background, within this time.


class Plan(ctypes.Structure):
    """This mirrors `struct plan` in failing_disk.c."""

    _fields_ = (
        *((name, ctypes.c_int) for name in ("fault", "step", "steps_seen")),
        ("call", ctypes.c_char * 4112),
    )


class Process:
    """A `kraken` command that the launcher has started."""

    def __init__(self, pid, output):
        self.pid, self._output = pid, output

    def output(self):
        return self._output.read_text() if self._output.exists() else ""

    def status(self):
        """Returns its exit status as text, which is empty while it runs."""
        path = Path(f"{self._output}.status")
        return path.read_text() if path.exists() else ""


class Rig:
    """A folder whose disk can fail, and the commands and the daemon that use it."""

    def __init__(self, top):
        self.top, self.disk, self.data = top, top / "disk", top / "disk" / "data"
        self.disk.mkdir()
        run("gcc", "-shared", "-fPIC", "-O1", HERE / "failing_disk.c", "-o", top / "faults.so")
        with open(top / "plan", "w+b") as file:
            file.truncate(ctypes.sizeof(Plan))
            self.plan = Plan.from_buffer(mmap.mmap(file.fileno(), 0))
        variables = {"LD_PRELOAD": f"{top}/faults.so", "KRAKEN_TOKEN": TOKEN}
        variables |= {"FAULT_PLAN": f"{top}/plan", "FAULT_ROOT": str(self.disk)}
        self.launcher = subprocess.Popen(
            [sys.executable, HERE / "launcher.py"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | variables,
            cwd=top,
        )
        self._numbers = itertools.count()
        self.daemon = None

    @contextmanager
    def failing(self, fault, step=2**30):
        """Brings the fault about at that step. By default, the steps are only counted."""
        plan = self.plan
        plan.step, plan.steps_seen, plan.call, plan.fault = step, 0, b"", fault
        try:
            yield
        finally:
            plan.fault = NONE

    def steps_to_try(self, fault):
        """Yields some of the steps just counted. If some are skipped, each fault gets its own."""
        count = self.plan.steps_seen
        assert count >= 2
        stride = 1 if os.environ.get("KRAKEN_TEST_EVERY_STEP") else -(-count // _SAMPLED_STEPS)
        steps = range(1 + (stride // 2 if fault == FULL else 0), count + 1, stride)
        missed = []
        for step in steps:
            yield step
            if not self.plan.call:
                missed.append(step)
        # The number of commits depends on timing, so a repeat may end before its last steps.
        assert all(step > count / 2 for step in missed), f"No fault came at {missed} of {count}."

    def launch(self, *arguments):
        output = self.top / f"output-{next(self._numbers)}"
        print(json.dumps([str(output), *map(str, arguments)]), file=self.launcher.stdin, flush=True)
        return Process(int(self.launcher.stdout.readline()), output)

    def command(self, *arguments):
        process = self.launch(*arguments)
        if wait_for(process.status) != "0":
            raise KrakenError(process.output(), "")

    def serve(self):
        """Starts the daemon, unless it is running."""
        if self.daemon and not self.daemon.status():
            return
        self.stop()
        self.daemon = daemon = self.launch("serve", "--data", self.data, "--port", 0, "--cores", 1)
        wait_for(lambda: "dashboard" in daemon.output() or daemon.status())
        assert not daemon.status(), daemon.output()
        self.client = Client(re.search(r"http://\S+", daemon.output())[0], TOKEN)
        self.client.cursor()  # It answers once it has started.

    def stop(self, number=signal.SIGKILL):
        if daemon := self.daemon:
            self.daemon = None
            self.client.close()
            if not daemon.status():
                with suppress(ProcessLookupError):
                    os.kill(daemon.pid, number)
            wait_for(daemon.status)
            assert "Traceback" not in daemon.output(), self.plan.call

    def reset(self, with_data):
        self.stop()
        shutil.rmtree(self.disk)
        self.disk.mkdir()
        if with_data:
            run("cp", "-a", self.top / "template", self.data)

    def push(self, target, name):
        content = target.read_bytes()
        bundle = self.client.bundle({"t": hashlib.sha256(content).hexdigest()}, lambda _: content)
        fields = {"seeds": [str(self.top / "seeds")], "execs": 1, "max_cores": 1, "seed": SEED}
        return self.client.push(Settings(command=[f"{bundle.id}/t"], name=name, **fields))

    def campaigns(self):
        """Returns what the daemon says of each campaign, and whether its files are all there."""
        found = {}
        for each in self.client.campaigns():
            folder, old = (
                self.data / "campaigns" / each.id,
                self.top / "template/campaigns" / each.id,
            )
            assert (folder / "campaign.db").exists()
            assert Path(each.command[0]).is_file()
            assert kept_files(old) <= kept_files(folder)
            bugs = [bug.id for bug in self.client.bugs(each.id)] if old.exists() else []
            is_due = each.state == "finished" and each.execs <= each.limits_from_execs
            found[each.name] = (each.command, bugs, is_due)
        return found

    def leftovers(self):
        listed = {each.id for each in self.client.campaigns()} if self.daemon else None
        patterns = (".*", "data/.*", "data/copies/*", "data/uploads/.*", "data/campaigns/.*")
        paths = [path for pattern in patterns for path in self.disk.glob(pattern)]
        folders = self.data.glob("campaigns/*")
        return paths + [path for path in folders if listed is not None and path.name not in listed]


def kept_files(folder):
    paths = (*folder.glob("corpus/*"), *folder.glob("bugs/*/original"))
    return {(str(path.relative_to(folder)), path.read_bytes()) for path in paths}


@pytest.fixture(scope="module")
def rig(tmp_path_factory, build):
    """Its template is a daemon's folder with one finished campaign, which has a bug."""
    rig, chance = Rig(tmp_path_factory.mktemp("faults")), random.Random(SEED)
    write_seeds(rig.top / "seeds", b"S", b"a" + chance.randbytes(100))
    rig.new_build = build("nightly.c", "-DSHALLOW", "-DDEEP")
    with tarfile.open(rig.top / "upload.tar", "w") as archive:
        for name in ("one", "inner/two"):
            member = tarfile.TarInfo(name)
            member.size = chance.randrange(100_000)
            archive.addfile(member, io.BytesIO(chance.randbytes(member.size)))
    try:
        rig.serve()
        rig.campaign = rig.push(build("nightly.c", "-DSHALLOW"), "old").campaign.id
        wait_for(lambda: not rig.client.campaign(rig.campaign).wants_to_run)
        assert list(rig.client.bugs())
        rig.command("export", "old", rig.top / "export.tar.gz", "--url", rig.client.url)
        rig.command("backup", rig.top / "backup.tar.gz", "--url", rig.client.url)
        rig.stop(signal.SIGTERM)
        rig.data.rename(rig.top / "template")
        yield rig
    finally:
        rig.stop()
        rig.launcher.communicate()


class Operation:
    """By default, an operation is a request to a daemon that has the template's campaign."""

    has_data = has_daemon = True
    done_already = None  # A second try is refused with these words if the first took effect.

    def __init__(self, rig):
        self.rig = rig

    def state(self):
        return self.rig.campaigns()


class Delete(Operation):
    done_already = "There is no campaign"

    def run(self):
        self.rig.client.delete(self.rig.campaign)


class Push(Operation):
    def run(self):
        self.rig.push(self.rig.new_build, "old")


class FirstPush(Operation):
    def run(self):
        self.rig.push(self.rig.new_build, "new")


class UploadArchive(Operation):
    def run(self):
        self.rig.client.upload(self.rig.top / "upload.tar")

    def state(self):
        listed = [each.id for each in self.rig.client.get(Page[Upload], "/uploads").items]
        files = (path for path in self.rig.data.glob("uploads/s*/content/**/*") if path.is_file())
        return listed, {path: hashlib.sha256(path.read_bytes()).digest() for path in files}


class Import(Operation):
    has_data = False
    done_already = "here already"

    def run(self):
        self.rig.client.import_campaign(self.rig.top / "export.tar.gz")


class Backup(Operation):
    def run(self):
        source = ("--url", self.rig.client.url) if self.has_daemon else ("--data", self.rig.data)
        self.rig.command("backup", self.rig.disk / "backup.tar.gz", *source)

    def state(self):
        if not (path := self.rig.disk / "backup.tar.gz").exists():
            return None
        with tarfile.open(path) as archive:
            return {member.name: member.size for member in archive}


class BackupOfFolder(Backup):
    has_daemon = False


class Restore(Operation):
    has_data = has_daemon = False
    done_already = "not empty"

    def run(self):
        self.rig.command("restore", self.rig.top / "backup.tar.gz", "--data", self.rig.data)

    def state(self):
        """Returns what a daemon would find. It leaves the folder as it was, for the second try."""
        rig = self.rig
        if not (rig.data / "daemon.db").exists():
            return [path.name for path in rig.data.glob("[!.]*")]
        if not rig.leftovers():
            return self.stored()
        run("cp", "-a", rig.data, rig.top / "aside")
        rig.serve()
        assert rig.campaigns()
        found = self.stored()
        rig.stop()
        shutil.rmtree(rig.data)
        (rig.top / "aside").rename(rig.data)
        return found

    def stored(self):
        folder = self.rig.data / "campaigns" / self.rig.campaign
        with CampaignReader(folder) as reader:
            return Path(reader.settings().command[0]).is_file(), reader.bugs(), kept_files(folder)


def begin(operation):
    operation.rig.reset(operation.has_data)
    if operation.has_daemon:
        operation.rig.serve()


def attempt(operation):
    """Returns its error, if it fails."""
    try:
        operation.run()
    except KrakenError as error:
        return error
    return None


def soon(condition):
    deadline = time.monotonic() + _CLEARING_S
    return wait_for(lambda: condition() or time.monotonic() > deadline) and condition()


@pytest.mark.parametrize("fault", [KILL, FULL], ids=["kill", "full"])
@pytest.mark.parametrize(
    "kind", [Delete, Push, FirstPush, UploadArchive, Import, Backup, BackupOfFolder, Restore]
)
def test_a_fault_at_any_step_leaves_the_state_before_or_after(rig, kind, fault):
    operation = kind(rig)
    begin(operation)
    before = operation.state()
    with rig.failing(fault):
        operation.run()
    after = operation.state()
    assert before != after

    for step in rig.steps_to_try(fault):
        begin(operation)
        with rig.failing(fault, step):
            error = attempt(operation)
        check_recovery(operation, fault, error, before, after)


@pytest.mark.parametrize("fault", [KILL, FULL], ids=["kill", "full"])
def test_a_fault_while_init_adds_to_the_users_file_leaves_it_as_it_was(rig, fault):
    write_tiny(Makefile=MAKEFILE)
    (path := Path("kraken.toml").absolute()).write_text(ours := '[build]\nsystem = "make"')
    path.chmod(0o640)
    Path("plan").write_bytes(Plan(fault, 1))
    variables = {"LD_PRELOAD": f"{rig.top}/faults.so", "FAULT_ROOT": str(path)}
    variables |= {"FAULT_PLAN": os.path.abspath("plan"), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    done = kraken("init", env=os.environ | variables, fresh=True)
    assert done.returncode == (2 if fault == FULL else -signal.SIGKILL), done.stderr
    assert ("is full" in done.stderr) == (fault == FULL), done.stderr
    assert path.read_text() == ours
    found = kinds(init())
    assert sorted(found.values()) == ["harness", "program"]
    assert "fuzz_tiny" in found or fault == KILL  # A kill leaves seeds, whose names are then taken.
    assert (path.read_text().startswith(ours), path.stat().st_mode & 0o777) == (True, 0o640)
    assert not list(Path().glob(".kraken.toml*"))


@pytest.mark.parametrize("fault", [KILL, FULL], ids=["kill", "full"])
@pytest.mark.parametrize("kind", ["options", "server"])
def test_a_fault_while_fuzzing_loses_no_options_or_messages(rig, build, kind, fault):
    if kind == "server":
        words = ["--socket", TCP, "--", build("servers/styles.c", "-w"), "select"]
        passing, crashing = CONVERSATION_SEEDS
    else:
        words = ["--fuzz-options", "--", build("options/second_file.c"), "@@"]
        passing, crashing = OPTION_SEEDS
    seeds = write_seeds(Path.cwd() / "seeds", passing, crashing)
    out, plan = rig.disk / "out", rig.plan
    command = ["fuzz", "-o", out, "-i", seeds, "-j", 1, "--seed", SEED, "--execs", 1, *words]

    def stored():
        (bug,) = wait_for(rig.launch(*command).status) == "1" and bugs_in(out)
        inputs = {read_input(path) for path in (out / "corpus").iterdir()}
        return inputs, read_bug_input(out / "bugs" / bug["id"] / "input")

    rig.reset(with_data=False)
    with rig.failing(fault):
        whole = stored()
    assert (passing in whole[0], plan.steps_seen > 20) == (True, True)
    for step in rig.steps_to_try(fault):
        rig.reset(with_data=False)
        with rig.failing(fault, step):
            process = rig.launch(*command)
            wait_for(lambda it=process: it.status() or "is paused" in it.output())
        wait_for(process.status)  # A paused campaign goes on by itself once there is room.
        assert "Traceback" not in process.output(), plan.call
        assert stored() == whole, plan.call


def check_recovery(operation, fault, error, before, after):
    rig = operation.rig
    where = f"The fault came at step {rig.plan.step}, {rig.plan.call.decode()}: {error}"
    if operation.has_daemon:
        if fault == KILL:
            rig.stop()
        rig.serve()
    if fault == FULL and error:
        assert re.search("is full|No space", str(error)), where
        assert not isinstance(error, ApiError) or error.status == 507, where
    if not error or "is restored" in str(error):
        allowed = [after]
    else:  # Only a kill may keep an operation from saying that it took effect.
        allowed = [before] if fault == FULL else [before, after]
    assert soon(lambda: operation.state() in allowed), where

    if error := attempt(operation):
        assert after in allowed, f"{where}; then {error}"
        assert operation.done_already, f"{where}; then {error}"
        assert operation.done_already in str(error), where
    assert soon(lambda: operation.state() == after), where
    assert soon(lambda: not rig.leftovers()), f"{where}; it left {rig.leftovers()}"
