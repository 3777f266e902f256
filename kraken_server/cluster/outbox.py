"""What a station's workers have reported, until the daemon next calls."""

from typing import Any

from kraken_server.cluster.messages import News
from kraken_server.executor.records import COUNTS, FAULT_LISTS, BatchResult
from kraken_server.worker.messages import Report


class Outbox:
    """It stands in for the campaign's journal. Inputs are stored only by the daemon."""

    def __init__(self) -> None:
        self.news = News()

    def take(self) -> News:
        news, self.news = self.news, News()
        return news

    def hear(self, report: Report) -> None:
        whole = self.news.result = self.news.result or BatchResult()
        part = report.result
        for name in COUNTS:
            setattr(whole, name, getattr(whole, name) + getattr(part, name))
        for key, hits in part.fault_hits.items():
            whole.fault_hits[key] = whole.fault_hits.get(key, 0) + hits
        for name in FAULT_LISTS:
            getattr(whole, name).extend(getattr(part, name))
        whole.retreat = whole.retreat or part.retreat
        self.news.seconds += report.seconds

    def emit(self, kind: str, data: dict[str, Any]) -> None:
        self.news.restarts.append((data["worker"], data["cause"]))

    def add_input(self, name: str, data: bytes, parent: str | None, is_find: bool) -> bool:
        return False

    def add_runs(self, runs: int) -> None:
        pass

    def remove_input(self, name: str) -> None:
        pass

    def note_new_edge(self) -> None:
        pass
