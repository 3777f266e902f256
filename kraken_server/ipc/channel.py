"""The memory shared with one target. Every length and index read from it is checked here."""

import ctypes
import fcntl
import io
import mmap
import os
import struct
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from kraken_server.ipc import coverage_map, parts, protocol
from kraken_server.ipc.coverage_map import FeatureMap, ModuleMap, joined
from kraken_server.ipc.records import (
    BatchResult,
    ExecMode,
    Fault,
    Find,
    Module,
    OptionForms,
    RawFrame,
    RunnerFallback,
    ServerReplies,
    Target,
)
from kraken_server.ipc.server_report import read_replies

_FIND = struct.Struct("8I")
_FAULTS = (protocol.Outcome.CRASHED, protocol.Outcome.TIMED_OUT, protocol.Outcome.OUT_OF_MEMORY)


def create_memory(name: str, size: int) -> int:
    """Creates shared memory that has no name, and so cannot outlive its users.

    The file is sparse, and sealed so that no target can shrink it under a reader.
    """
    descriptor = os.memfd_create(name, os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
    os.ftruncate(descriptor, size)
    fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW)
    return descriptor


class CorruptChannelError(Exception):
    """The target wrote over the memory that it shares with us."""


def _require(condition: object) -> None:
    if not condition:
        raise CorruptChannelError


class Channel:
    """Writes batches into the memory that a target shares, and reads their results."""

    def __init__(self, target: Target, modules: ModuleMap, seed: int, mode: ExecMode) -> None:
        self.descriptor = create_memory("kraken-channel", ctypes.sizeof(protocol.Channel))
        self._memory = mmap.mmap(self.descriptor, 0)
        self.raw = raw = protocol.Channel.from_buffer(self._memory)
        self.seen: FeatureMap = np.frombuffer(raw.seen, np.uint8)
        self.modules = list(modules)
        self._jobs = np.frombuffer(raw.jobs, np.dtype(protocol.Job))
        self._fault_counts = np.frombuffer(raw.fault_counts, np.dtype(protocol.FaultCount))
        self._job_count = 0
        self._entry_count = 0
        self._max_runs = 0
        self._output_read = 0
        self._longest = protocol.MAX_INPUT if mode.is_replay else target.max_len

        raw.magic, raw.version = protocol.MAGIC, protocol.VERSION
        raw.setup = protocol.Setup(
            seed=seed,
            runner=target.runner,
            repeatable=target.repeatable,
            faults_only=mode.is_triage,
            replay=mode.is_replay,
            leaks=target.leaks,
            without=target.without,
            max_size=target.max_len,
            option_index=target.option_index,
            keeps_stdout=mode is ExecMode.HELP,
            socket=target.socket.encode(),
        )
        self._socket, self._is_replay = target.socket, mode.is_replay
        self.has_place_for_options = bool(target.option_index)
        self._write_options(target.options)
        self._dictionary_version = 0
        self.set_dictionary(target.dictionary)
        raw.module_count = len(modules)
        for row, module in zip(raw.modules, modules, strict=False):
            row.id[:] = module.id
            for name, *_ in protocol.Module._fields_[1:]:
                setattr(row, name, getattr(module, name))

    def set_dictionary(self, tokens: Sequence[bytes]) -> None:
        """Writes the tokens that the engine loads at the start of its next fuzzing batch."""
        records = b"".join(bytes([len(token)]) + token for token in tokens)
        self.raw.setup.dictionary_size = self._write(
            protocol.Channel.dictionary.offset, records[: protocol.DICTIONARY_BYTES]
        )
        self._dictionary_version += 1
        self.raw.setup.dictionary_version = self._dictionary_version

    def set_learnt(self, learnt: bytes) -> None:
        """Writes what an earlier engine had learnt, which the first fuzzing batch starts from."""
        self._write(protocol.Channel.learnt.offset, learnt[: protocol.LEARNT_BYTES])

    def read_learnt(self) -> bytes:
        """Returns what the engine had learnt by the end of its last fuzzing batch."""
        return bytes(self.raw.learnt)

    def set_sites(self, sites: Sequence[int]) -> None:
        """Writes the comparisons that probes report, or that directed batches work on.

        For those, the list may only grow.
        """
        kept = sites[: protocol.MAX_SITES]
        self.raw.sites[: len(kept)] = kept
        self.raw.setup.site_count = len(kept)

    def write_fuzz_batch(
        self, batch: protocol.Batch, entries: Sequence[int], budget_ns: int
    ) -> None:
        """Writes a batch with one job for each of these corpus entries."""
        self._begin(batch, len(entries))
        self._jobs["source"][: len(entries)] = entries
        self._jobs["budget_ns"][: len(entries)] = budget_ns

    def write_measure_batch(
        self, inputs: Sequence[bytes], kind: protocol.BatchKind = protocol.BatchKind.MEASURE
    ) -> None:
        """Writes a batch that runs inputs as they are. It takes as many of them as fit."""
        inputs = [parts.shorten(data, self._longest) for data in inputs[: protocol.MAX_JOBS]]
        if self._socket:
            inputs = [parts.split(data)[0] for data in inputs]
        elif not self.has_place_for_options:
            inputs = list(map(parts.plain, inputs))
        else:
            inputs = [b"".join(parts.split_messages(data)) for data in inputs]
        sizes = np.array([len(data) for data in inputs])
        ends = sizes.cumsum()
        count = int((ends <= protocol.INPUTS_BYTES).sum())
        self._begin(protocol.Batch(max_runs=2**63, kind=kind), count)
        self._write(protocol.Channel.inputs.offset, b"".join(inputs[:count]))
        self._jobs["source"][:count] = (ends - sizes)[:count]
        self._jobs["size"][:count] = sizes[:count]

    def set_first_input(self, data: bytes) -> None:
        """Writes the input of a program that has no forkserver."""
        self.raw.setup.first_size = self._write(
            protocol.Channel.inputs.offset, data[: protocol.MAX_INPUT]
        )

    def read_paths(self) -> list[bytes]:
        """Returns the inputs that the last batch set aside for their new paths."""
        ends = self.raw.path_ends[: min(self.raw.stats.path_count, protocol.MAX_JOBS)]
        start = protocol.Channel.inputs.offset
        return [
            self._memory[start + begin : start + end]
            for begin, end in pairwise([0, *ends])
            if begin <= end <= min(begin + protocol.MAX_INPUT, protocol.INPUTS_BYTES)
        ]

    def read_strings(self) -> list[tuple[int, bytes, bytes]]:
        """Returns the pairs of strings that the last probe reported, each after its kind."""
        start = protocol.Channel.strings.offset
        size = min(self.raw.stats.strings_size, protocol.STRINGS_BYTES)
        stream, found = io.BytesIO(self._memory[start : start + size]), []
        while kind := stream.read(1):
            one, other = (stream.read(int.from_bytes(stream.read(1))) for _ in range(2))
            found.append((kind[0], one, other))
        return found

    def read_modules(self) -> None:
        """Adds to `modules` those that the target has loaded since the last call."""
        count = self.raw.module_count
        if count == len(self.modules):
            return
        _require(len(self.modules) < count <= protocol.MAX_MODULES)
        added = [_read_module(row) for row in self.raw.modules[len(self.modules) : count]]
        grown = coverage_map.extend_modules(self.modules, added)
        _require(grown == self.modules + added and coverage_map.fits_map(grown))
        self.modules = grown

    def read_result(self) -> BatchResult:
        """Returns the result of the last batch, or raises CorruptChannelError."""
        self.read_modules()
        stats = protocol.BatchStats.from_buffer_copy(self.raw.stats)
        _require(self.raw.magic == protocol.MAGIC and stats.runs <= min(self._max_runs, 2**32))
        _require(
            stats.finds_size <= protocol.FINDS_BYTES and stats.fault_count <= protocol.MAX_FAULTS
        )
        jobs = self._jobs[: self._job_count]
        outcomes = jobs["outcome"][: np.count_nonzero(jobs["is_done"])].tolist()
        _require(max(outcomes, default=0) <= max(_FAULTS))
        replies = None
        if self._socket and stats.fault_count:
            replies = read_replies(self.raw.server, self._socket, self._is_replay)
        reported = [
            (_read_fault(fault, replies), fault.is_suspected)
            for fault in self.raw.faults[: stats.fault_count]
        ]
        certain = [fault for fault, is_suspected in reported if not is_suspected]
        finds = self._read_finds(stats.finds_size)
        stages = stats.stages[: len(protocol.STAGE_NAMES)]
        return BatchResult(
            runs=stats.runs,
            work=min(stats.work, 2**48),
            cpu_ns=min(stats.cpu_ns, 2**48),
            rejected=stats.rejected,
            timeouts=stats.timeouts,
            probed=stats.checked_features,
            unsteady=stats.unstable_features,
            finds=finds,
            faults=[fault for fault in certain if fault.outcome is not protocol.Outcome.RAN],
            suspected_hangs=[fault for fault, is_suspected in reported if is_suspected],
            exits=[fault for fault in certain if fault.outcome is protocol.Outcome.RAN],
            fault_hits=self._take_fault_hits(),
            outcomes=list(map(protocol.Outcome, outcomes)),
            fallback=self.read_fallback(),
            server_notes=self.raw.server.notes,
            stage_runs=tuple(min(stage.runs, stats.runs) for stage in stages),
            stage_finds=tuple(min(stage.finds, len(finds)) for stage in stages),
            stage_ns=tuple(min(stage.ns, 2**48) for stage in stages),
        )

    def read_fallback(self) -> RunnerFallback | None:
        """Returns why the fork runner has taken over, if it has."""
        reason, call = self.raw.setup.fallback, self.raw.setup.fallback_call
        if not reason:
            return None
        _require(reason <= max(protocol.Fallback))
        known = reason == protocol.Fallback.SYSTEM_CALL and call != protocol.NONE
        return RunnerFallback(protocol.Fallback(reason), call if known else None)

    def take_output(self) -> bytes:
        """Returns what the target wrote to stderr since the last call, or the end of that."""
        written = self.raw.output.written
        size = min(max(written - self._output_read, 0), protocol.TEXT_BYTES)
        self._output_read = written
        end = written % protocol.TEXT_BYTES + protocol.TEXT_BYTES
        return (bytes(self.raw.output.text) * 2)[end - size : end]

    def _write_options(self, options: Sequence[OptionForms]) -> None:
        first_rows: dict[bytes | None, int] = {None: protocol.MAX_OPTIONS}
        rows, count = self.raw.options, 0
        for option in options:
            first_rows[option.parts[0]] = first = count
            for part in option.parts:
                row = (first, len(option.parts), first_rows[option.subcommand], len(part), (*part,))
                rows[count], count = protocol.Option(*row), count + 1
        self.raw.setup.option_count = count

    def _begin(self, batch: protocol.Batch, job_count: int) -> None:
        self._job_count = batch.job_count = job_count
        self._entry_count = batch.entry_count
        self._max_runs = batch.max_runs
        self._jobs[:job_count] = 0
        self.raw.batch = batch
        self.raw.stats = protocol.BatchStats()

    def _write(self, offset: int, data: bytes) -> int:
        self._memory[offset : offset + len(data)] = data
        return len(data)

    def _read_finds(self, size: int) -> list[Find]:
        # A copy, since a thread of the target could change the original after it is checked.
        start = protocol.Channel.finds.offset
        copy = self._memory[start : start + size]
        edge_end, region_end = coverage_map.map_size(self.modules)
        finds: list[Find] = []
        at = 0
        while at < size:
            _require(at + _FIND.size <= size)
            job, parent, cost_ns, features, regions, length, new, old = _FIND.unpack_from(copy, at)
            features_at = at + _FIND.size
            regions_at = features_at + 4 * features
            data_at = regions_at + 4 * regions
            at = (data_at + length + 3) & ~3
            _require(at <= size and length <= protocol.MAX_INPUT and job < self._job_count)
            _require((parent == protocol.NONE or parent < len(finds)) and new <= features)
            _require(old == protocol.NONE or old < self._entry_count)
            find = Find(
                data=copy[data_at : data_at + length],
                features=copy[features_at:regions_at],
                regions=copy[regions_at:data_at],
                cost_ns=cost_ns,
                new_count=new,
                job=job,
                parent=None if parent == protocol.NONE else parent,
                replaces=None if old == protocol.NONE else old,
            )
            finds.append(find)
        if finds:
            _require((joined(find.features for find in finds) < edge_end * 8).all())
            _require((joined(find.regions for find in finds) < region_end).all())
        return finds

    def _take_fault_hits(self) -> dict[int, int]:
        rows = self._fault_counts["hits"].nonzero()[0]
        hits = {int(row["key"]): int(row["hits"]) for row in self._fault_counts[rows]}
        self._fault_counts["hits"][rows] = 0
        return hits


def _read_module(row: protocol.Module) -> Module:
    places = (row.first_edge, row.edge_count, row.first_region, row.region_count)
    return Module(bytes(row.id), *places, bool(row.has_regions), row.path)


def _read_fault(fault: protocol.Fault, replies: ServerReplies | None) -> Fault:
    outcome, size = fault.outcome, fault.size
    info = protocol.CrashInfo.from_buffer_copy(fault.info)
    _require(outcome in (protocol.Outcome.RAN, *_FAULTS) and size <= protocol.MAX_INPUT)
    paths = dict(enumerate(path.value for path in info.objects[: info.object_count]))
    frames = [
        RawFrame(paths.get(frame.object), frame.offset, bool(frame.instrumented))
        for frame in info.frames[: info.frame_count]
    ]
    loop = info.loop[: info.loop_count] if info.loop_frame < len(frames) else []
    return Fault(
        data=ctypes.string_at(fault.input, size),
        key=fault.key,
        outcome=protocol.Outcome(outcome),
        signal=info.signal,
        address=info.address,
        stack_exhausted=bool(info.stack_exhausted),
        frames=frames,
        loop=[RawFrame(frames[info.loop_frame].path, offset, True) for offset in loop],
        loop_frame=info.loop_frame,
        is_guessed=bool(info.is_guessed),
        in_child=bool(info.in_child),
        was_killed=bool(info.was_killed),
        report=bytes(info.report)[: info.report_size],
        server_replies=replies,
    )
