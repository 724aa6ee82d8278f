"""The query APIs of Jaeger and Tempo."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from typing import Any

import httpx
import numpy as np
import orjson

from blamerank.consumer.errors import InvalidEventError, SourceError
from blamerank.consumer.identity.aliases import Names
from blamerank.consumer.sources import payload
from blamerank.consumer.sources.client import describe, open_client
from blamerank.consumer.sources.config import SourcesConfig
from blamerank.consumer.sources.logs.folding import paced
from blamerank.consumer.sources.traces.builder import Builder
from blamerank.consumer.sources.traces.config import JaegerConfig
from blamerank.consumer.sources.traces.documents import read_json
from blamerank.consumer.sources.traces.linking import trace_keys
from blamerank.consumer.sources.traces.spans import Batch
from blamerank.consumer.text import flatten, format_time

MAX_REPLY_BYTES = 48 * 2**20
_MAX_SERVICES = 500
_SURVEY_EVERY = 8  # searches, after which every service is asked again
_AT_ONCE = 4  # requests for single traces


class TraceStore(ABC):
    """`is_cut` says that a search has hit the limit, so that some traces were not read."""

    name: str

    def __init__(self, config: JaegerConfig, names: Names) -> None:
        self.config, self.builder, self.is_cut = config, Builder(names), False
        self.client = open_client(self.name, config, config.url.rstrip("/").removesuffix("/search"))

    @property
    def cut_warning(self) -> str:
        return f"{self.name} has more traces than `{self.name}.limit`, so traffic is undercounted"

    @abstractmethod
    def search(self, start_s: int, end_s: int, least_s: int = 0) -> AsyncIterator[Batch]:
        """The whole traces with a span that began in this time, and lasted at least `least_s`."""

    async def _get(self, path: str, **parameters: Any) -> bytes | None:
        """None for a 404."""
        body = bytearray()
        try:
            async with (
                asyncio.timeout(self.config.timeout_s),
                self.client.stream("GET", path, params=parameters) as response,
            ):
                async for chunk in response.aiter_bytes():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        size = MAX_REPLY_BYTES // 2**20
                        raise SourceError(f"a reply is over {size} MiB: lower `{self.name}.limit`")
        except TimeoutError:
            raise SourceError(f"no whole reply within {self.config.timeout_s:g} s") from None
        except httpx.HTTPError as error:
            raise SourceError(describe(error)) from None
        if response.status_code == 404:
            return None
        if not response.is_success:
            said = flatten(body[:1000].decode(errors="replace"), 160)
            if response.status_code == 401:
                said = f"it wants credentials: set `{self.name}.token`, `tenant` or `username`"
            raise SourceError(f"HTTP {response.status_code} from {response.url.path}: {said}")
        return bytes(body)

    async def _listed(self, path: str, key: str, **parameters: Any) -> list[Any] | None:
        """The list in a JSON reply. None if there is no such API: a UI answers with its page."""
        try:
            reply = orjson.loads(await self._get(path, **parameters) or b"")
        except orjson.JSONDecodeError:
            return None
        return payload.items(payload.mapping(reply).get(key))

    async def _read(self, *replies: bytes | None) -> Batch:
        try:
            for reply in filter(None, replies):
                async for _ in paced(read_json(reply, self.builder)):
                    pass
        except InvalidEventError as error:
            raise SourceError(f"its reply is {error}") from None
        return self.builder.take()


class Jaeger(TraceStore):
    name = "jaeger"

    def __init__(self, config: JaegerConfig, names: Names) -> None:
        super().__init__(config, names)
        self._services: list[str] = []
        self._is_v3, self._searches = True, 0
        self._roots: set[str] = set()  # the services in which traces begin

    async def search(self, start_s: int, end_s: int, least_s: int = 0) -> AsyncIterator[Batch]:
        """Each search is for one service, and gives whole traces. So most services need none."""
        surveys = self._searches % _SURVEY_EVERY == 0
        await self._list_services()
        self._searches += not least_s
        covered: set[str] = set()
        read = np.zeros(0, np.uint64)  # the traces so far
        for service in sorted(self._services, key=lambda name: name not in self._roots):
            if surveys or service in self._roots or service not in covered:
                batch = await self._read(await self._find(service, start_s, end_s, least_s))
                traces = trace_keys(batch.rows)
                self.is_cut |= len(np.unique(traces)) >= self.config.limit
                roots = batch.where(batch.rows["parent"] == 0)
                self._roots.update({it.process.service for it in roots.shapes} & {*self._services})
                covered.update(it.process.service for it in batch.shapes)
                yield batch.where(~np.isin(traces, read))
                read = np.union1d(read, traces)

    async def _list_services(self) -> None:
        """The v1 search is gone from new releases, and the v3 search is missing in old ones."""
        services = await self._listed("api/services", "data")
        self._is_v3 = services is None
        if services is None:
            services = await self._listed("api/v3/services", "services")
        if services is None:
            raise SourceError("no Jaeger query API there; it is on the port of the UI, 16686")
        names = sorted(name for name in map(payload.text, services) if name)
        self._services = [name for name in names if not name.startswith("jaeger")][:_MAX_SERVICES]

    async def _find(self, service: str, start_s: int, end_s: int, least_s: int) -> bytes | None:
        limit = self.config.limit
        if not self._is_v3:
            window = {"start": start_s * 10**6, "end": end_s * 10**6}
            least = {"minDuration": f"{least_s}s"} if least_s else {}
            return await self._get("api/traces", service=service, limit=limit, **window, **least)
        query = {
            "serviceName": service,
            "startTimeMin": format_time(start_s),
            "startTimeMax": format_time(end_s),
            "searchDepth": limit,
            **({"durationMin": f"{least_s}s"} if least_s else {}),
        }
        return await self._get("api/v3/traces", **{f"query.{key}": query[key] for key in query})


class Tempo(TraceStore):
    name = "tempo"

    async def search(self, start_s: int, end_s: int, least_s: int = 0) -> AsyncIterator[Batch]:
        query, limit = f"{{duration>={least_s}s}}" if least_s else "{}", self.config.limit
        found = await self._listed(
            "api/search", "traces", q=query, start=start_s, end=end_s, limit=limit, spss=1
        )
        if found is None:
            raise SourceError("no Tempo query API there; it is usually on port 3200")
        self.is_cut |= len(found) >= limit
        ids = [payload.text(payload.mapping(trace).get("traceID")) for trace in found[:limit]]
        ids = [trace for trace in ids if trace.isalnum()]
        for first in range(0, len(ids), _AT_ONCE):
            requests = (self._get(f"api/traces/{it}") for it in ids[first : first + _AT_ONCE])
            yield await self._read(*await asyncio.gather(*requests))


def stores_of(config: SourcesConfig) -> list[TraceStore]:
    sections = ((Jaeger, config.jaeger), (Tempo, config.tempo))
    return [store(section, Names(config.names)) for store, section in sections if section]
