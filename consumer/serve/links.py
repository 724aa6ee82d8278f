"""Links from a query or a trace to Prometheus, Jaeger or Grafana."""

from urllib.parse import quote, urlencode

import orjson

from blamerank.consumer.incident_view import IncidentView, alert_links
from blamerank.consumer.sources.config import SourcesConfig
from blamerank.consumer.text import format_time, safe_url

_BEFORE_S, _AFTER_S = 1800, 900  # what a query's graph shows around the incident


class QueryLinks:
    """Opens a query over the time of one incident. Each method maps a tool's name to a URL."""

    def __init__(self, view: IncidentView, sources: SourcesConfig) -> None:
        self._config = sources.links
        self._start = int(view["lead"]["onset"] or view["opened"]) - _BEFORE_S
        self._end = int(view["lead"]["ts"]) + _AFTER_S
        # An alert's own link holds the address that Prometheus has for browsers. The polled
        # address is often one inside the cluster, so it comes last.
        announced, found, _ = alert_links(view).get("source", "").partition("/graph?g0.")
        polled = sources.prometheus.url if sources.prometheus and not self._config.grafana else None
        self._prometheus = safe_url(self._config.prometheus or (found and announced) or polled)
        self._jaeger = safe_url(
            self._config.jaeger or (sources.jaeger.url if sources.jaeger else "")
        )

    def metrics(self, query: str) -> dict[str, str]:
        links = self._explore(query, self._config.metrics_uid)
        if self._prometheus:
            panel = {
                "g0.expr": query,
                "g0.tab": "0",
                "g0.range_input": f"{(self._end - self._start) // 60}m",
                "g0.end_input": format_time(self._end).replace("T", " ").removesuffix("Z"),
            }
            address = self._prometheus.rstrip("/")
            links["Prometheus"] = f"{address}/graph?{urlencode(panel, quote_via=quote)}"
        return links

    def logs(self, query: str) -> dict[str, str]:
        return self._explore(query, self._config.logs_uid) if self._config.logs_uid else {}

    def trace(self, trace_id: str) -> dict[str, str]:
        uid = self._config.traces_uid
        links = self._explore(trace_id, uid, "query") if uid else {}
        if self._jaeger:
            links["Jaeger"] = f"{self._jaeger.rstrip('/')}/trace/{quote(trace_id, safe='')}"
        return links

    def _explore(self, query: str, uid: str | None, field: str = "expr") -> dict[str, str]:
        if not (grafana := safe_url(self._config.grafana)):
            return {}
        source = {"datasource": {"uid": uid}} if uid else {}
        pane = {
            "queries": [{"refId": "A", field: query, **source}],
            "range": {"from": f"{self._start}000", "to": f"{self._end}000"},
            **({"datasource": uid} if uid else {}),
        }
        state = {"schemaVersion": 1, "panes": orjson.dumps({"a": pane})}
        return {"Grafana": f"{grafana.rstrip('/')}/explore?{urlencode(state, quote_via=quote)}"}
