"""The sources that the settings ask for."""

from blamerank.consumer.events import SourceStatus
from blamerank.consumer.identity.aliases import Names
from blamerank.consumer.sources.config import SourcesConfig
from blamerank.consumer.sources.polling import Source

POLLED = ("prometheus", "loki", "falkordb")


def polled_sources(config: SourcesConfig) -> list[Source]:
    """Imported on demand, so that a worker without them stays small."""
    names = Names(config.names)
    sources: list[Source] = []
    if config.prometheus:
        from blamerank.consumer.sources.metrics.poller import PrometheusSource

        sources.append(PrometheusSource(config.prometheus, names))
    if config.loki:
        from blamerank.consumer.sources.logs.loki import LokiSource

        sources.append(LokiSource(config.loki, names))
    if config.falkordb:
        from blamerank.consumer.sources.falkordb import FalkorSource

        wanted = config.falkordb.error_rates
        rates = config.prometheus is None if wanted is None else wanted
        sources.append(FalkorSource(config.falkordb, names, rates))
    return sources


def static_topology(config: SourcesConfig, ts: float) -> SourceStatus:
    edges = {(caller, callee) for caller, callees in config.topology.items() for callee in callees}
    return SourceStatus(ts, "topology", "up", edges=tuple(sorted(edges)))
