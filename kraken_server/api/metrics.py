"""Serves the daemon's metrics to Prometheus."""

from collections import Counter
from collections.abc import Iterator

from fastapi import APIRouter, Request, Response
from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from kraken_server.api.access import GuardedRoute, TheDaemon, TheScope, by_project
from kraken_server.api.bodies import Text
from kraken_server.daemon.daemon import Daemon
from kraken_server.daemon.scope import WHOLE, Scope
from kraken_server.models import State

router = APIRouter(tags=["service"], route_class=GuardedRoute)

_CAMPAIGN_METRICS = {
    "execs": (CounterMetricFamily, "Runs of the target."),
    "core_seconds": (CounterMetricFamily, "Time spent by the campaign's workers."),
    "edges": (GaugeMetricFamily, "Edges covered."),
    "regions": (GaugeMetricFamily, "Regions covered."),
    "corpus_size": (GaugeMetricFamily, "Inputs in the corpus."),
    "bugs": (GaugeMetricFamily, "Open bugs."),
    "degree": (GaugeMetricFamily, "Workers that are fuzzing."),
}


class Metrics:
    """Collects the metrics of the daemon's campaigns, process and HTTP requests."""

    def __init__(self, daemon: Daemon) -> None:
        self.registry = CollectorRegistry()
        self.registry.register(_CampaignMetrics(daemon, WHOLE))
        ProcessCollector(registry=self.registry)
        self.requests = Histogram(
            "kraken_http_request_seconds", "Time to answer.", ["status"], registry=self.registry
        )


class _CampaignMetrics(Collector):
    """Collects the metrics of the campaigns in a scope."""

    def __init__(self, daemon: Daemon, scope: Scope) -> None:
        self._daemon, self._scope = daemon, scope

    def collect(self) -> Iterator[Metric]:
        """Yields the daemon's totals, and the metrics of each campaign that has not ended."""
        summaries = [
            listing.summary for listing in self._daemon.campaign_index.listings(self._scope)
        ]
        counts = Counter(summary.state for summary in summaries)
        states = GaugeMetricFamily("kraken_campaigns", "Campaigns, by state.", labels=["state"])
        for state in State:
            states.add_metric([state], counts[state])
        yield states
        yield GaugeMetricFamily("kraken_cores", "Cores to share.", self._daemon.pool.total())
        yield GaugeMetricFamily("kraken_bugs", "Open bugs.", sum(each.bugs for each in summaries))
        # Campaigns that have ended are left out, or the number of series would grow without limit.
        current = [each for each in summaries if each.wants_to_run or each.state is State.PAUSED]
        for field, (kind, text) in _CAMPAIGN_METRICS.items():
            family = kind(f"kraken_campaign_{field}", text, labels=["campaign", "name"])
            for summary in current:
                family.add_metric([summary.id, summary.name], getattr(summary, field))
            yield family


@router.get("/metrics", response_class=Text)
@by_project
def get_metrics(request: Request, daemon: TheDaemon, scope: TheScope) -> Response:
    """Returns metrics in Prometheus's text format. A token with projects gets only theirs."""
    whole = request.app.state.metrics.registry
    return Text(generate_latest(whole if scope.is_whole else _CampaignMetrics(daemon, scope)))
