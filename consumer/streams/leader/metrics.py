"""What a worker reports on `/metrics`."""

import time
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from blamerank.consumer.engine.engine import Counts, Engine
from blamerank.consumer.engine.failures import STAGES
from blamerank.consumer.streams.keys import added_at
from blamerank.consumer.streams.leader.lease import StreamStatus
from blamerank.consumer.streams.replay.journal import Step

_CAUSES = ("invalid", "oversized", "mistimed", "limit", "crash")
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_COUNTS = {
    "services": "Services with samples.",
    "series": "Series in the windows.",
    "edges": "Edges of the call graph.",
    "open_incidents": "Incidents that are open.",
    "held_events": "Events held aside until their time is confirmed.",
    "rankings": "Rankings computed since the prefix began.",
    "reused_rankings": "Alerts answered from their incident's ranking since the prefix began.",
    "incidents_closed_early": "Incidents closed to stay within the limit since the prefix began.",
}


class EngineGauges(NamedTuple):
    """A copy of what is reported of an engine, to be taken on the engine's thread."""

    counts: Counts
    now: float | None
    sources_up: dict[str, bool]

    @classmethod
    def of(cls, engine: Engine) -> "EngineGauges":
        sources_up = {name: problem is None for name, problem in engine.system.sources.items()}
        return cls(engine.counts(), engine.clock.now, sources_up)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)

        def gauge(name: str, about: str, *labels: str) -> Gauge:
            return Gauge(f"blamerank_{name}", about, ["prefix", *labels], registry=self.registry)

        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(f"blamerank_{name}", about, ["prefix", *labels], registry=self.registry)

        self.leader = gauge("leader", "1 while this worker is the leader of the prefix.")
        self.webhooks = counter("webhooks", "Webhook requests.", "hook", "code")
        self.failures = counter("engine_failures", "Bugs that the engine went on from.", "stage")
        self._lag = gauge("lag_entries", "Entries not yet processed.")
        self._lag_s = gauge("lag_seconds", "Age of the oldest entry not yet processed.")
        self._source_age = gauge(
            "source_age_seconds", "Time since a source's last event.", "source"
        )
        self._source_up = gauge("source_up", "1 while a polled source answers.", "source")
        self._counts = {name: gauge(name, about) for name, about in _COUNTS.items()}
        self._events = counter("events", "Events given to the engine.")
        self._leads = counter("leads", "Leads published.")
        self._rejected = counter("rejected", "Entries and events sent to the dead stream.", "cause")
        self._delay = Histogram(
            "blamerank_alert_to_lead_seconds",
            "From an alert's entry to its lead's.",
            ["prefix"],
            buckets=_BUCKETS,
            registry=self.registry,
        )

    def on_standby(self, prefix: str) -> None:
        """Only the leader knows the rest, and old values would mislead."""
        self.leader.labels(prefix).set(0)
        for gauge in (
            self._lag,
            self._lag_s,
            self._source_age,
            self._source_up,
            *self._counts.values(),
        ):
            gauge.remove_by_labels({"prefix": prefix})
        for cause in _CAUSES:
            self._rejected.labels(prefix, cause)
        for stage in STAGES:
            self.failures.labels(prefix, stage)
        self._delay.labels(prefix)

    def on_commit(self, prefix: str, step: Step) -> None:
        self._events.labels(prefix).inc(step.events)
        for dead in step.dead:
            self._rejected.labels(prefix, dead.cause).inc()
        for entry_id, lead in step.leads:
            self._leads.labels(prefix).inc()
            if lead["revision"] == 1:
                self._delay.labels(prefix).observe(max(time.time() - added_at(entry_id), 0.0))

    def on_status(self, prefix: str, status: StreamStatus, sources: dict[str, float]) -> None:
        now = time.time()
        self._lag.labels(prefix).set(max(status.lag, 1) if status.next_id else 0)
        self._lag_s.labels(prefix).set(
            max(now - added_at(status.next_id), 0) if status.next_id else 0
        )
        for source, ts in sources.items():
            self._source_age.labels(prefix, source).set(max(now - ts, 0))

    def on_engine(self, prefix: str, gauges: EngineGauges) -> None:
        for name, count in gauges.counts._asdict().items():
            self._counts[name].labels(prefix).set(count)
        if gauges.now is not None:
            self._source_age.labels(prefix, "samples").set(max(time.time() - gauges.now, 0))
        for source, is_up in gauges.sources_up.items():
            self._source_up.labels(prefix, source).set(is_up)
