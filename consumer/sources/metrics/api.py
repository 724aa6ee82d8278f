"""The query API of Prometheus, Mimir, Thanos and VictoriaMetrics."""

import asyncio
import re
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import httpx
import msgspec
import numpy as np

from blamerank.consumer.errors import SourceError
from blamerank.consumer.sources.client import describe, open_client
from blamerank.consumer.sources.config import PrometheusConfig
from blamerank.consumer.sources.metrics.dialect import Dialect, undotted
from blamerank.consumer.text import flatten
from blamerank.scoring.compiled import Floats

Labels = dict[str, str]

MAX_REPLY_BYTES = 64 * 2**20  # after decompression
_QUERIES_AT_ONCE = 4
_REST_S = 60.0  # for a query that was too slow or too large, lest it hold up every poll
_TOO_MUCH = re.compile("too many|limit|exceed", re.I)
# What people copy from the address bar, or from another tool's settings.
_NOT_THE_ROOT = re.compile(r"(/graph|/query(?=\?)|/targets|/vmui|/api/v1(/\w+)?)?/*([?#].*)?$")
_ADVICE = {
    401: "it wants credentials: set `prometheus.token`, `username` and `password`, or `tenant`",
    403: "these credentials may not run queries",
    404: "no query API there; Mimir's URL ends in /prometheus, a VictoriaMetrics cluster's in"
    " /select/0/prometheus",
}


class QueryError(SourceError):
    """The server is up, but this one query fails."""


class TooLargeError(QueryError):
    """The query might succeed over a shorter span."""


class PassingError(QueryError):
    """The query might succeed if it is sent again."""


class SlowError(QueryError):
    """The query missed its deadline."""


class Grid(NamedTuple):
    """The times `start`, `start + step`, ... `end`, in Unix seconds."""

    start: int
    end: int
    step: int

    @property
    def times(self) -> range:
        return range(self.start, self.end + 1, self.step)


class Table(NamedTuple):
    """A reply. `values` has a row for each label set and a column for each time; NaN is no value.

    A `partial` one lacks series or samples, so its sums are too low.
    """

    labels: list[Labels]
    values: Floats
    warnings: tuple[str, ...] = ()
    partial: bool = False

    def rows(self) -> "zip[tuple[Labels, Floats]]":
        return zip(self.labels, self.values, strict=True)

    def matching(self, others: Sequence[Labels], by: Sequence[str]) -> Floats:
        """For each of `others`, the row with the same values of the labels `by`, or NaNs."""
        index = {tuple(map(labels.get, by)): row for row, labels in enumerate(self.labels)}
        padded = np.vstack([self.values, np.full(self.values.shape[1], np.nan)])
        return padded[[index.get(tuple(map(labels.get, by)), -1) for labels in others]]


class _Series(msgspec.Struct, gc=False):
    metric: Labels = {}
    value: tuple[float, str] | None = None
    values: list[tuple[float, str]] = []


class _Data(msgspec.Struct):
    result: list[_Series] | None


class _Reply(msgspec.Struct, rename="camel"):
    data: _Data
    warnings: list[str] | None = None
    is_partial: bool = False


class PrometheusApi:
    def __init__(self, config: PrometheusConfig) -> None:
        self.queries = self.received_bytes = 0
        self.dialect = Dialect(config.match)
        self.resting: dict[str, tuple[float, str]] = {}  # a costly query, to until when and why
        self._timeout_s, self._slots = config.timeout_s, asyncio.Semaphore(_QUERIES_AT_ONCE)
        scheme, _, rest = config.url.partition("://")
        root = f"{scheme}://{_NOT_THE_ROOT.sub('', rest, count=1)}"
        self.client = open_client("prometheus", config, root)

    async def query(self, query: str, when: Grid | float) -> Table:
        """The query's values at one moment or on a grid. A reply too large is asked for in two."""
        if not isinstance(when, Grid):
            body = await self._post("query", {"query": query, "time": f"{when:.3f}"})
            return _parse(body, Grid(0, 0, 1))
        try:
            body = await self._post("query_range", {"query": query, **when._asdict()})
        except TooLargeError:
            if when.start == when.end:
                raise
            middle = when.times[len(when.times) // 2]
            early = await self.query(query, when._replace(end=middle - when.step))
            return _joined(early, await self.query(query, when._replace(start=middle)))
        return await asyncio.to_thread(_parse, body, when)

    async def _post(self, endpoint: str, form: dict[str, Any]) -> bytes:
        form["timeout"] = f"{self._timeout_s:g}"  # so that the server gives up too
        body = bytearray()
        try:
            async with (
                self._slots,
                asyncio.timeout(self._timeout_s),
                self.client.stream("POST", f"api/v1/{endpoint}", data=form) as response,
            ):
                self.queries += 1
                async for chunk in response.aiter_bytes():
                    body += chunk
                    self.received_bytes += len(chunk)
                    if len(body) > MAX_REPLY_BYTES:
                        raise TooLargeError(f"the reply is over {MAX_REPLY_BYTES // 2**20} MiB")
        except TimeoutError:
            raise SlowError(f"no whole reply within {self._timeout_s:g} s") from None
        except httpx.HTTPError as error:
            unreachable = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            raise (SourceError if unreachable else PassingError)(describe(error)) from None
        if not response.is_success:
            raise _refusal(response, bytes(body))
        return bytes(body)


def _refusal(response: httpx.Response, body: bytes) -> QueryError:
    status = response.status_code
    if response.is_redirect:
        target = flatten(response.headers.get("location", "").partition("?")[0], 80)
        return QueryError(f"HTTP {status} to {target}: a login page, or another URL to use")
    if status in _ADVICE:
        return QueryError(f"HTTP {status} from {response.url.path}: {_ADVICE[status]}")
    try:
        said = flatten(str(msgspec.json.decode(body)["error"]), 160)
    except (ValueError, KeyError, TypeError):
        kind = PassingError if status >= 500 or status == 429 else QueryError
        return kind(f"HTTP {status} from {response.url.path}")
    return (TooLargeError if status == 422 and _TOO_MUCH.search(said) else QueryError)(said)


def _parse(body: bytes, grid: Grid) -> Table:
    try:
        reply = msgspec.json.decode(body, type=_Reply)
        result, times = reply.data.result or [], grid.times
        values = np.full((len(result), len(times)), np.nan)
        for row, series in zip(values, result, strict=True):
            if series.value:
                row[0] = float(series.value[1])
            elif len(series.values) == len(times) and series.values[0][0] == grid.start:
                row[:] = [float(text) for _, text in series.values]
            else:
                for ts, text in series.values:
                    if 0 <= (column := round((ts - grid.start) / grid.step)) < len(times):
                        row[column] = float(text)
    except ValueError:
        raise QueryError("the answer is not from the Prometheus query API") from None
    values[np.isinf(values)] = np.nan
    # Prometheus 2.48 to 2.52 lists its hints on style among the warnings.
    warnings = [flatten(w, 160) for w in reply.warnings or () if not w.startswith("PromQL info")]
    # Other than remarks on the query, a warning says that some store did not answer.
    partial = reply.is_partial or any(not w.startswith("PromQL") for w in warnings)
    return Table([series.metric for series in result], values, tuple(warnings), partial)


def _joined(early: Table, late: Table) -> Table:
    labels = list({tuple(sorted(x.items())): x for x in early.labels + late.labels}.values())
    by = sorted(set[str]().union(*labels))
    values = np.hstack([early.matching(labels, by), late.matching(labels, by)])
    return Table(labels, values, early.warnings + late.warnings, early.partial or late.partial)


class Batch:
    """The queries of one poll. One that fails becomes a warning, and spoils no other."""

    def __init__(self, api: PrometheusApi) -> None:
        self.api, self.warnings = api, set[str]()
        self.failures: dict[str, str] = {}  # what was asked for, to why it failed
        self.answered, self.partial = 0, False

    async def read(
        self, what: str, query: str, when: Grid | float, ours: bool = True
    ) -> Table | None:
        """None if the query fails. Raises `SourceError` if the server cannot be reached."""
        api = self.api
        query = api.dialect.write(query) if ours else query
        try:
            if query in api.resting and time.monotonic() < api.resting[query][0]:
                raise QueryError(api.resting[query][1])
            api.resting.pop(query, None)
            try:
                table = await api.query(query, when)
            except PassingError:
                table = await api.query(query, when)
        except QueryError as error:
            if isinstance(error, SlowError | TooLargeError):
                api.resting[query] = time.monotonic() + _REST_S, str(error)
            self.failures.setdefault(what, str(error))
            return None
        self.answered += 1
        self.warnings.update(f"the server warns: {warning}" for warning in table.warnings[:2])
        if table.partial:
            self.partial = True
            self.warnings.add("some replies are partial, so services and pods may be missing")
        if api.dialect.has_dots:
            table.labels[:] = map(undotted, table.labels)
        return table


async def gather(*reads: Any) -> list[Any]:
    """Like `asyncio.gather`, but one that raises cancels the others."""
    tasks = [asyncio.ensure_future(read) for read in reads]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
