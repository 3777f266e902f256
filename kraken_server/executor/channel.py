"""The memory shared with one target. Every length and index read from it is checked here."""

import ctypes
import mmap
import struct
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from kraken_server.executor import layout as layouts
from kraken_server.executor import wire
from kraken_server.executor.features import FeatureMap, joined
from kraken_server.executor.layout import Layout
from kraken_server.executor.memory import create_memory
from kraken_server.executor.records import (
    BatchResult,
    Fault,
    Find,
    Module,
    RawFrame,
    Retreat,
    Role,
    Target,
)

_FIND = struct.Struct("8I")
_FAULTS = (wire.Outcome.CRASHED, wire.Outcome.TIMED_OUT, wire.Outcome.OUT_OF_MEMORY)


class CorruptChannelError(Exception):
    """The target wrote over the memory that it shares with us."""


def _require(condition: object) -> None:
    if not condition:
        raise CorruptChannelError


class Channel:
    def __init__(self, target: Target, layout: Layout, seed: int, role: Role) -> None:
        self.descriptor = create_memory("kraken-channel", ctypes.sizeof(wire.Channel))
        self._memory = mmap.mmap(self.descriptor, 0)
        self.raw = raw = wire.Channel.from_buffer(self._memory)
        self.seen: FeatureMap = np.frombuffer(raw.seen, np.uint8)
        self.layout = list(layout)
        self._jobs = np.frombuffer(raw.jobs, np.dtype(wire.Job))
        self._fault_counts = np.frombuffer(raw.fault_counts, np.dtype(wire.FaultCount))
        self._job_count = 0
        self._entry_count = 0
        self._max_runs = 0
        self._output_read = 0
        self._longest = wire.MAX_INPUT if role.is_replay else target.max_len

        raw.magic, raw.version = wire.MAGIC, wire.VERSION
        raw.setup = wire.Setup(
            seed=seed,
            runner=target.runner,
            repeatable=target.repeatable,
            faults_only=role.is_triage,
            replay=role.is_replay,
            leaks=target.leaks,
            without=target.without,
            max_size=target.max_len,
        )
        self._dictionary_version = 0
        self.set_dictionary(target.dictionary)
        raw.module_count = len(layout)
        for row, module in zip(raw.modules, layout, strict=False):
            row.id[:] = module.id
            for name, *_ in wire.Module._fields_[1:]:
                setattr(row, name, getattr(module, name))

    def set_dictionary(self, tokens: Sequence[bytes]) -> None:
        """This writes the tokens that the engine loads at the start of its next fuzzing batch."""
        records = b"".join(bytes([len(token)]) + token for token in tokens)
        self.raw.setup.dictionary_size = self._write(
            wire.Channel.dictionary.offset, records[: wire.DICTIONARY_BYTES]
        )
        self._dictionary_version += 1
        self.raw.setup.dictionary_version = self._dictionary_version

    def plan_fuzzing(self, batch: wire.Batch, entries: Sequence[int], budget_ns: int) -> None:
        self._begin(batch, len(entries))
        self._jobs["source"][: len(entries)] = entries
        self._jobs["budget_ns"][: len(entries)] = budget_ns

    def plan_measuring(self, inputs: Sequence[bytes]) -> None:
        """Takes as many of the inputs as fit."""
        inputs = [data[: self._longest] for data in inputs[: wire.MAX_JOBS]]
        sizes = np.array([len(data) for data in inputs])
        ends = sizes.cumsum()
        count = int((ends <= wire.INPUTS_BYTES).sum())
        self._begin(wire.Batch(max_runs=2**63, kind=wire.BatchKind.MEASURE), count)
        self._write(wire.Channel.inputs.offset, b"".join(inputs[:count]))
        self._jobs["source"][:count] = (ends - sizes)[:count]
        self._jobs["size"][:count] = sizes[:count]

    def set_first_input(self, data: bytes) -> None:
        self.raw.setup.first_size = self._write(wire.Channel.inputs.offset, data[: wire.MAX_INPUT])

    def read_paths(self) -> list[bytes]:
        """The inputs that the last batch set aside for their new paths."""
        ends = self.raw.path_ends[: min(self.raw.stats.path_count, wire.MAX_JOBS)]
        start = wire.Channel.inputs.offset
        return [
            self._memory[start + begin : start + end]
            for begin, end in pairwise([0, *ends])
            if begin <= end <= min(begin + wire.MAX_INPUT, wire.INPUTS_BYTES)
        ]

    def read_modules(self) -> None:
        count = self.raw.module_count
        if count == len(self.layout):
            return
        _require(len(self.layout) < count <= wire.MAX_MODULES)
        added = [_read_module(row) for row in self.raw.modules[len(self.layout) : count]]
        grown = layouts.extend(self.layout, added)
        _require(grown == self.layout + added and layouts.fits(grown))
        self.layout = grown

    def read_result(self) -> BatchResult:
        self.read_modules()
        stats = wire.BatchStats.from_buffer_copy(self.raw.stats)
        _require(self.raw.magic == wire.MAGIC and stats.runs <= min(self._max_runs, 2**32))
        _require(stats.finds_size <= wire.FINDS_BYTES and stats.fault_count <= wire.MAX_FAULTS)
        jobs = self._jobs[: self._job_count]
        outcomes = jobs["outcome"][: np.count_nonzero(jobs["runs"])].tolist()
        _require(max(outcomes, default=0) <= max(_FAULTS))
        reported = [
            (_read_fault(fault), fault.is_suspected)
            for fault in self.raw.faults[: stats.fault_count]
        ]
        certain = [fault for fault, is_suspected in reported if not is_suspected]
        finds = self._read_finds(stats.finds_size)
        stages = stats.stages[: len(wire.STAGE_NAMES)]
        return BatchResult(
            runs=stats.runs,
            work=min(stats.work, 2**48),
            cpu_ns=min(stats.cpu_ns, 2**48),
            rejected=stats.rejected,
            timeouts=stats.timeouts,
            probed=stats.checked_features,
            unsteady=stats.unstable_features,
            finds=finds,
            faults=[fault for fault in certain if fault.outcome is not wire.Outcome.RAN],
            suspected_hangs=[fault for fault, is_suspected in reported if is_suspected],
            exits=[fault for fault in certain if fault.outcome is wire.Outcome.RAN],
            fault_hits=self._take_fault_hits(),
            outcomes=list(map(wire.Outcome, outcomes)),
            retreat=self.read_retreat(),
            stage_runs=tuple(min(stage.runs, stats.runs) for stage in stages),
            stage_finds=tuple(min(stage.finds, len(finds)) for stage in stages),
            stage_ns=tuple(min(stage.ns, 2**48) for stage in stages),
        )

    def read_retreat(self) -> Retreat | None:
        reason, call = self.raw.setup.fallback, self.raw.setup.fallback_call
        if not reason:
            return None
        _require(reason <= max(wire.Fallback))
        known = reason == wire.Fallback.SYSTEM_CALL and call != wire.NONE
        return Retreat(wire.Fallback(reason), call if known else None)

    def take_output(self) -> bytes:
        """What the target wrote to stderr since the last call, or the end of that."""
        written = self.raw.output.written
        size = min(max(written - self._output_read, 0), wire.TEXT_BYTES)
        self._output_read = written
        end = written % wire.TEXT_BYTES + wire.TEXT_BYTES
        return (bytes(self.raw.output.text) * 2)[end - size : end]

    def _begin(self, batch: wire.Batch, job_count: int) -> None:
        self._job_count = batch.job_count = job_count
        self._entry_count = batch.entry_count
        self._max_runs = batch.max_runs
        self._jobs[:job_count] = 0
        self.raw.batch = batch
        self.raw.stats = wire.BatchStats()

    def _write(self, offset: int, data: bytes) -> int:
        self._memory[offset : offset + len(data)] = data
        return len(data)

    def _read_finds(self, size: int) -> list[Find]:
        # A copy, since a thread of the target could change the original after it is checked.
        start = wire.Channel.finds.offset
        copy = self._memory[start : start + size]
        edge_end, region_end = layouts.extent(self.layout)
        finds: list[Find] = []
        at = 0
        while at < size:
            _require(at + _FIND.size <= size)
            job, parent, cost_ns, features, regions, length, new, old = _FIND.unpack_from(copy, at)
            features_at = at + _FIND.size
            regions_at = features_at + 4 * features
            data_at = regions_at + 4 * regions
            at = (data_at + length + 3) & ~3
            _require(at <= size and length <= wire.MAX_INPUT and job < self._job_count)
            _require((parent == wire.NONE or parent < len(finds)) and new <= features)
            _require(old == wire.NONE or old < self._entry_count)
            find = Find(
                data=copy[data_at : data_at + length],
                features=copy[features_at:regions_at],
                regions=copy[regions_at:data_at],
                cost_ns=cost_ns,
                new_count=new,
                job=job,
                parent=None if parent == wire.NONE else parent,
                replaces=None if old == wire.NONE else old,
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


def _read_module(row: wire.Module) -> Module:
    places = (row.first_edge, row.edge_count, row.first_region, row.region_count)
    return Module(bytes(row.id), *places, bool(row.has_regions), row.path)


def _read_fault(fault: wire.Fault) -> Fault:
    outcome, size = fault.outcome, fault.size
    info = wire.CrashInfo.from_buffer_copy(fault.info)
    _require(outcome in (wire.Outcome.RAN, *_FAULTS) and size <= wire.MAX_INPUT)
    paths = dict(enumerate(path.value for path in info.objects[: info.object_count]))
    frames = [
        RawFrame(paths.get(frame.object), frame.offset, bool(frame.instrumented))
        for frame in info.frames[: info.frame_count]
    ]
    loop = info.loop[: info.loop_count] if info.loop_frame < len(frames) else []
    return Fault(
        data=ctypes.string_at(fault.input, size),
        key=fault.key,
        outcome=wire.Outcome(outcome),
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
    )
