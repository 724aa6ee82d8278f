"""Polls a FalkorDB graph for dependencies and past root causes. It only ever reads."""

import asyncio
import math
from typing import Any

from redis.exceptions import RedisError

from blamerank.consumer.errors import BlamerankError, SourceError
from blamerank.consumer.events import MAX_NAME_CHARS, MAX_TS, Edge, Event, Verdict
from blamerank.consumer.identity.aliases import Names
from blamerank.consumer.sources.config import FalkorConfig
from blamerank.consumer.sources.payload import moment, text
from blamerank.consumer.sources.polling import Poll
from blamerank.consumer.text import flatten

_EDGES = """
MATCH (caller:Service)-[edge:CALLS|READS_FROM]->(callee:Service)
RETURN caller.name, callee.name, type(edge), edge.error_rate LIMIT $limit"""
_CAUSES = """
MATCH (incident)-[:ROOT_CAUSED_BY]->(cause:Service)
RETURN coalesce(incident.id, ID(incident)), cause.name,
  coalesce(incident.resolved_at, incident.started_at, incident.timestamp, incident.ts),
  coalesce(incident.note, incident.summary, incident.title)
ORDER BY ID(incident) DESC LIMIT $limit"""
_MAX_EDGES, _MAX_CAUSES = 10_000, 1_000
_TIMEOUT_S = 5


class FalkorSource:
    name = "falkordb"

    def __init__(self, config: FalkorConfig, names: Names, error_rates: bool) -> None:
        try:
            from falkordb import FalkorDB
        except ImportError:
            raise BlamerankError(
                "the falkordb settings need the extra: pip install '.[falkordb]' in the checkout"
            ) from None
        self.step_s = config.step_s
        self._connect, self._config, self._names = FalkorDB.from_url, config, names
        self._error_rates = error_rates
        self._published: dict[str, str] = {}

    async def aclose(self) -> None:
        """Each poll closes its own connection."""

    async def poll(self, since: float, now: float) -> Poll:
        try:
            edges, causes = await asyncio.to_thread(self._read)
        except (RedisError, OSError, ValueError) as error:
            missing = "empty key" in str(error)
            problem = f"there is no graph {self._config.graph!r}" if missing else str(error)
            raise SourceError(flatten(problem, 160)) from None

        events: list[Event] = []
        pairs = set()
        for caller, callee, kind, rate in edges:
            if text(caller) and text(callee):
                pairs.add(pair := (self._service(caller), self._service(callee)))
                if self._error_rates and isinstance(rate, int | float) and math.isfinite(rate):
                    reads = kind == "READS_FROM"
                    kpis = {"error_ratio": float(rate)}
                    events.append(Edge(now, *pair, "reads_from" if reads else "calls", kpis))
        # An incident with several causes counts once, for the first by name.
        current = {
            f"falkordb:{text(incident)}"[:MAX_NAME_CHARS]: (self._service(cause), when, note)
            for incident, cause, when, note in sorted(
                causes, key=lambda r: text(r[1]), reverse=True
            )
            if text(cause)
        }
        for incident, (cause, when, note) in current.items():
            if self._published.get(incident) != cause:
                # Cypher's timestamp() counts milliseconds.
                millis = isinstance(when, int | float) and when > MAX_TS
                ts = min(moment(when / 1000 if millis else when) or now, now)
                events.append(Verdict(ts, cause, incident_id=incident, note=text(note) or None))
        self._published = {incident: cause for incident, (cause, _, _) in current.items()}
        return Poll(events, now, edges=tuple(sorted(pairs)))

    def _service(self, name: Any) -> str:
        return self._names.resolve(text(name)).name

    def _read(self) -> list[list[Any]]:
        url = self._config.url.get_secret_value()
        database = self._connect(url, socket_timeout=_TIMEOUT_S, socket_connect_timeout=_TIMEOUT_S)
        try:
            graph = database.select_graph(self._config.graph)
            return [
                graph.ro_query(query, {"limit": limit}, timeout=1000 * _TIMEOUT_S).result_set
                for query, limit in ((_EDGES, _MAX_EDGES), (_CAUSES, _MAX_CAUSES))
            ]
        finally:
            database.connection.close()
