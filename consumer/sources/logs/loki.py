"""Polls Loki for warnings and errors.

A query returns a limited page of lines, which one flooding service can fill. Such a service is
left out of the following pages, so that the others are still read, and Loki counts its lines.
"""

import re
from collections import Counter
from dataclasses import dataclass, field

from blamerank.consumer.errors import SourceError
from blamerank.consumer.events import Event
from blamerank.consumer.identity.aliases import Names
from blamerank.consumer.identity.names import as_node, workload_of_pod
from blamerank.consumer.logs.fields import fields_of
from blamerank.consumer.logs.levels import named_level
from blamerank.consumer.logs.lines import Line, read_line
from blamerank.consumer.logs.templates import shape_of
from blamerank.consumer.sources.logs import logql
from blamerank.consumer.sources.logs.config import LokiConfig
from blamerank.consumer.sources.logs.folding import BIN_S, Fold, is_trouble, paced
from blamerank.consumer.sources.logs.loki_api import NS, Entry, LokiApi
from blamerank.consumer.sources.logs.writers import Writer, service_label, writer_of
from blamerank.consumer.sources.polling import Poll
from blamerank.consumer.text import flatten

_SKIPPED = "it has more warnings than can be read: some were skipped"
_WINDOW_S = 120  # of one poll, while it catches up
_MAX_PAGES = 4  # of one query in one poll
_FLOOD_SHARE = 0.4  # of a full page
_FLOOD_LABELS = ("k8s_deployment_name", "app", "service_name", "pod", "container", "job")
_LEVEL_LABELS = ("severity_text", "level", "severity")
_LEVEL_WORD = re.compile("err|warn|crit|fatal|panic", re.I)
_EVENT_JOBS = ("kubernetes_events", "eventhandler", "kubernetes-events")


@dataclass
class _Reading:
    """What one query found, up to `until`."""

    query: str
    until: int
    entries: list[Entry] = field(default_factory=list)
    # Each label and value that was left out of the pages, and from when.
    floods: dict[tuple[str, str], int] = field(default_factory=dict)


@dataclass
class _Sample:
    """The lines of a flood that were read: when, and how many of each kind."""

    times: list[int] = field(default_factory=list)
    kinds: dict[object, tuple[Writer, Line, str, int]] = field(default_factory=dict)

    def note(self, writer: Writer, line: Line, query: str) -> None:
        shape = shape_of(line.text)
        key = (writer, line.level, shape.text, shape.hosts)
        self.kinds[key] = (writer, line, query, self.kinds[key][3] + 1 if key in self.kinds else 1)


class LokiSource:
    name = "loki"

    def __init__(self, config: LokiConfig, names: Names) -> None:
        self.step_s = float(config.step_s)
        self._config, self._names, self._api = config, names, LokiApi(config)
        self._anchor: str | None = None

    async def aclose(self) -> None:
        await self._api.client.aclose()

    async def poll(self, since: float, now: float) -> Poll:
        config = self._config
        end = int(now) - config.delay_s
        return await self.read(max(int(since), end - max(config.backfill_s, config.step_s)), end)

    async def read(self, start_s: int, end_s: int) -> Poll:
        """The lines from `start_s` onwards, as far towards `end_s` as one poll should go."""
        if start_s >= end_s:
            return Poll([], start_s)
        start, end = start_s * NS, min(end_s, start_s + _WINDOW_S) * NS
        if (selector := await self._selector(start, end_s * NS)) is None:
            return Poll([], end_s, warnings=("it has no logs from this time",))
        readings = [await self._page(q, start, end) for q in logql.trouble_queries(selector)]
        # What was not read is left to the next poll, unless reading would then fall behind.
        reached = min(reading.until for reading in readings) // NS * NS
        until = min(end, max(reached, start + self._config.step_s * NS))
        warnings = {_SKIPPED} if reached < until else set()
        fold = Fold()
        for reading in readings:
            warnings |= await self._fold(reading, until, selector, fold)
        return Poll(
            fold.events(), until // NS, until < end_s * NS, warnings=tuple(sorted(warnings))
        )

    async def _selector(self, start: int, end: int) -> str | None:
        if self._config.selector:
            return self._config.selector
        if self._anchor is None:
            if not (labels := await self._api.labels(start, end)):
                return None
            self._anchor = next((label for label in logql.ANCHORS if label in labels), None)
            if self._anchor is None:
                found = flatten(", ".join(labels), 100)
                raise SourceError(f"no usual stream label among {found}: set `loki.selector`")
        return f'{{{self._anchor}=~".+"}}'

    async def _page(self, query: str, start: int, end: int) -> _Reading:
        reading = _Reading(query, start)
        for _ in range(_MAX_PAGES):
            others = "".join(f" | {key}!={logql.literal(value)}" for key, value in reading.floods)
            entries, full = await self._api.lines(query + others, reading.until, end)
            if not full:
                reading.entries += entries
                reading.until = end
                break
            # The page may end among lines of the same time, so those are read with the next.
            last = entries[-1].ts
            whole = [entry for entry in entries if entry.ts < last]
            loudest, lines = Counter(map(_flood_key, entries)).most_common(1)[0]
            if loudest and lines >= _FLOOD_SHARE * len(entries):
                whole += [e for e in entries if e.ts == last and _flood_key(e) == loudest]
                reading.floods[loudest] = last
            elif not whole:
                whole, last = entries, last + 1
            reading.entries += whole
            reading.until = last
        return reading

    async def _fold(self, reading: _Reading, until: int, selector: str, fold: Fold) -> set[str]:
        """Fold a reading's lines. Returns what the reader of a lead should know of them."""
        warnings: set[str] = set()
        samples = {flood: _Sample() for flood, cut in reading.floods.items() if cut < until}
        async for entry in paced(entry for entry in reading.entries if entry.ts < until):
            writer, line = self._read_entry(entry)
            sample = samples.get(_flood_key(entry) or ("", ""))
            if sample:
                sample.times.append(entry.ts)
            if not is_trouble(line):
                continue
            if writer is None:
                warnings.add("some lines have no label that names a service: set `names.labels`")
                continue
            query = self._evidence(selector, entry, line)
            fold.add(writer, round(entry.ts / NS, 3), line, 1, query)
            if sample:
                sample.note(writer, line, query)
        for (key, value), sample in samples.items():
            query = f"{reading.query} | {key}={logql.literal(value)}"
            await self._estimate(query, reading.floods[key, value], until, sample, fold)
            warnings.add(f"{flatten(value, 60)} floods the log: its lines are sampled")
        return warnings

    async def _estimate(
        self, query: str, cut: int, until: int, sample: _Sample, fold: Fold
    ) -> None:
        """Share a flood's unread lines among the kinds of line that were read."""
        first = cut // NS * NS
        counts = await self._api.counts(query, first, until, 1)
        if first + NS in counts:
            counts[first + NS] -= sum(ts > first for ts in sample.times)
        bins = Counter[float]()
        for end, count in counts.items():
            bins[max(cut / NS, (end // NS - 1) // BIN_S * BIN_S)] += max(count, 0)
        for ts, count in bins.items():
            async for writer, line, evidence, lines in paced(sample.kinds.values()):
                if share := round(count * lines / len(sample.times)):
                    fold.add(writer, round(ts, 3), line, share, evidence)

    def _read_entry(self, entry: Entry) -> tuple[Writer | None, Line]:
        labels = entry.labels
        if labels.get("job", "").endswith(_EVENT_JOBS):
            return _kubernetes_event(entry, self._names)
        given = next((named_level(labels[key]) for key in _LEVEL_LABELS if key in labels), None)
        details = {key.replace("_", "."): value for key, value in labels.items() if "_" in key}
        line = read_line(entry.line, given, details)
        # Loki takes the first name of a level anywhere in a line, so it is believed only if the
        # line has none: then the sender told it.
        if line.level == "unknown" and not _LEVEL_WORD.search(entry.line):
            line = line._replace(level=named_level(labels.get("detected_level")) or line.level)
        return writer_of(labels, self._names), line

    def _evidence(self, selector: str, entry: Entry, line: Line) -> str:
        labels, filters = entry.labels, []
        if self._anchor and self._anchor in labels:
            selector = f"{{{self._anchor}={logql.literal(labels[self._anchor])}}}"
        label = service_label(labels, self._names)
        if label and label.endswith(("pod", "pod_name")):
            filters.append(f"{label}=~{logql.literal(workload_of_pod(labels[label]) + '.*')}")
        elif label and label != self._anchor:
            filters.append(f"{label}={logql.literal(labels[label])}")
        return logql.evidence_query(selector, filters, line.text, entry.line)


def _flood_key(entry: Entry) -> tuple[str, str] | None:
    return next(((key, entry.labels[key]) for key in _FLOOD_LABELS if entry.labels.get(key)), None)


def _kubernetes_event(entry: Entry, names: Names) -> tuple[Writer | None, Line]:
    """An event as Alloy writes it, which is about an object and not about Alloy."""
    fields = {key: str(value) for key, value in (fields_of(entry.line) or {}).items()}
    kind, name = fields.get("kind"), fields.get("name", "")[:253]
    level = "warning" if fields.get("type") == "Warning" and name else "info"
    line = read_line(f"{fields.get('reason', '')}: {fields.get('msg', '')}", level)
    if kind == "Node":
        return Writer(as_node(name), node=name, origin="kubernetes"), line
    owner = name.rpartition("-")[0] if kind == "ReplicaSet" else name
    labels = {"pod" if kind == "Pod" else "app": owner}
    writer = writer_of(labels | {"namespace": entry.labels.get("namespace", "")}, names)
    return writer and writer._replace(origin="kubernetes"), line


async def fetch_logs(config: LokiConfig, names: Names, start: float, end: float) -> Poll:
    """The warnings and errors of a past span, oldest first. A failure ends it with a `problem`."""
    source = LokiSource(config, names)
    events: list[Event] = []
    warnings: set[str] = set()
    reached, problem = int(start), ""
    try:
        while reached < int(end):
            poll = await source.read(reached, int(end))
            events += poll.events
            warnings.update(poll.warnings)
            reached = int(poll.until)
    except SourceError as error:
        problem = str(error)
    finally:
        await source.aclose()
    return Poll(events, reached, problem=problem, warnings=tuple(sorted(warnings)))
