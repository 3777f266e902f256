"""The fuzzing of one build: its arena, manager, node and triage."""

import os
from collections.abc import Callable

import numpy as np

from kraken_server.campaign.census import Census
from kraken_server.campaign.cores import Base, Cores
from kraken_server.campaign.intake import Intake
from kraken_server.campaign.journal import Journal
from kraken_server.campaign.manager import Manager
from kraken_server.campaign.preflight import Plan
from kraken_server.campaign.retreat import explain_retreat
from kraken_server.campaign.seeds import SeedFile
from kraken_server.campaign.start_check import SANDBOX_REFUSED, StartCheck
from kraken_server.campaign.symptoms import INPUT_IGNORED, INPUTS_REJECTED, Symptoms
from kraken_server.campaign.watch import FileWatch
from kraken_server.campaign.workforce import Workforce
from kraken_server.executor.arena import Arena
from kraken_server.executor.wire import Fallback, RunnerKind
from kraken_server.health import NOTHING_FUZZED
from kraken_server.models import Notice
from kraken_server.node.budget import RunBudget
from kraken_server.settings import Runner
from kraken_server.text import printable
from kraken_server.threads import in_thread
from kraken_server.triage.desk import Desk
from kraken_server.triage.ledger import Ledger
from kraken_server.worker.messages import Report

MOST_REPLACED_BYTES = 64 << 20

_NO_LEAK_CHECK = Notice(
    code="no-leak-check",
    message="LeakSanitizer cannot run here, so leaks are not found.",
    remedy="It needs ptrace: allow that in the container, and run Kraken under no debugger.",
)


class BuildRun:
    def __init__(self, plan: Plan, journal: Journal, ledger: Ledger, watch: FileWatch) -> None:
        self._settings = plan.settings
        self._plan = plan
        self._journal = journal
        self._target = plan.target
        self._symptoms = Symptoms(plan.is_harness)
        self._start_check = StartCheck(plan.target, plan.is_harness)
        self._arena = Arena()
        self._census = Census(self._arena)
        self.desk = Desk(
            plan.target,
            plan.build,
            ledger,
            journal=journal,
            arena=self._arena,
            seeds=[file.read for file in plan.seeds],
            leaks=plan.settings.leaks,
            has_changed=watch.differs,
        )
        self._manager = Manager(plan.layout, journal, self._hear)
        self.workforce: Workforce | None = None
        self.intake = Intake(plan, self._arena, self._manager, journal)
        self._has_retreated = False
        runner = plan.runner.name.lower()
        journal.set_build(
            plan.build, runner=runner, warnings=plan.notices, confinement=plan.confinement
        )
        journal.begin_run()

    @property
    def is_bloated(self) -> bool:
        """Whether replaced inputs take most of the corpus's memory, which only a reload frees."""
        replaced = self._manager.replaced_bytes
        return replaced > max(MOST_REPLACED_BYTES, self._manager.total_bytes - replaced)

    async def seed(self, should_stop: Callable[[], bool]) -> None:
        await self.intake.begin(should_stop)
        self.desk.is_seeding = False

    def check(self) -> None:
        """Called several times a second. Raises if triage or the measuring of seeds has failed."""
        self.desk.check()
        self.intake.check()
        behaviours, ways = self._manager.behaviours, self._manager.ways
        if self._start_check.wants_input(behaviours, ways):
            self._start_check.trace(self._arena.data(self._arena.length - 1), ways)

    def add_seeds(self, files: list[SeedFile]) -> None:
        self.desk.screen(file.read for file in files)
        self.intake.add(files)

    def start_workers(
        self, cores: Cores, rng: np.random.Generator, budget: RunBudget | None
    ) -> Workforce:
        base = Base(self._target, self._arena, self._manager, self._journal, budget, rng)
        self.workforce = Workforce(base, cores)
        return self.workforce

    async def publish(self, is_last: bool = False) -> None:
        """Gives the journal the build's figures."""
        self._journal.update(untriaged=self.desk.waiting_count)
        self._publish_warnings()
        if not self.intake.is_whole and not self.intake.is_new_build:
            return  # the stored figures are better than those of half the corpus
        manager, journal = self._manager, self._journal
        regions = {
            "regions": manager.regions,
            "regions_total": sum(module.region_count for module in manager.layout),
        }
        edges_total = sum(module.edge_count for module in manager.layout)
        journal.update(edges=manager.edges, edges_total=edges_total, **regions)
        if self.workforce:
            journal.set_scaling(self.workforce.scaling())
        for path, indexes in manager.take_new_regions():
            place = {"build": self._plan.build.id, "module": printable(os.path.basename(path))}
            journal.emit("region.covered", place | {"indexes": indexes} | regions)
        if self._plan.runner is not RunnerKind.AFL and self._census.is_due(is_last):
            state = (manager.layout, self._arena.length, manager.reached_regions())
            journal.changes.coverage = await in_thread(self._census.take, *state)

    async def close(self, reason: str) -> None:
        try:
            if self.workforce:
                await self.workforce.close(reason)
            await self.intake.close()
            await self._start_check.close(self._manager.ways)
            await self.desk.close()
        finally:
            self._arena.close()

    def _publish_warnings(self) -> None:
        manager, journal = self._manager, self._journal
        start = self._start_check.review(
            behaviours=manager.behaviours, ways=manager.ways, has_tried=self._symptoms.has_tried
        )
        for code in (NOTHING_FUZZED, SANDBOX_REFUSED):
            journal.replace_notice(code, start if start and start.code == code else None)
        symptoms = self._symptoms.review(
            behaviours=manager.behaviours,
            ways=manager.ways,
            covered=manager.edges / max(1, sum(module.edge_count for module in manager.layout)),
            run_limit_s=self._arena.run_limit_ms(self._target) / 1000,
        )
        if start and self._start_check.blames_sandbox:  # their advice would mislead
            symptoms |= {INPUT_IGNORED: False, INPUTS_REJECTED: False}
        for notice, applies in (symptoms | {_NO_LEAK_CHECK: self.desk.leak_check_failed}).items():
            journal.set_notice(notice, applies)

    def _hear(self, report: Report) -> None:
        result = report.result
        self._symptoms.hear(report)
        self.desk.receive(result)
        if result.retreat and not self._has_retreated:
            self._has_retreated = True
            self._journal.update(runner=Runner.FORK.value)
            # Nobody expects a sanitized build to be rewound, unless they asked for it.
            expected = result.retreat.reason is Fallback.SANITIZER
            if not expected or self._settings.runner is Runner.REWIND:
                self._journal.set_notice(explain_retreat(result.retreat), True)
