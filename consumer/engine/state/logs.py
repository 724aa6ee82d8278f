"""Each service's log templates, with their counts over time, in bounded memory."""

import sys
from typing import NamedTuple

import msgspec
import numpy as np

from blamerank.consumer.engine.limits import MAX_SERVICES, capped
from blamerank.consumer.engine.state.forgotten import Forgotten, key_of
from blamerank.consumer.engine.state.log_counts import FINE_S, KEPT_S, LogCounts, SavedBins
from blamerank.consumer.events import Log
from blamerank.consumer.identity.known import Known
from blamerank.consumer.logs.levels import SEVERITY, Level
from blamerank.consumer.logs.lines import excerpt, read_line
from blamerank.consumer.logs.templates import MAX_PEERS, distance, shape_of, widen
from blamerank.scoring.compiled import Floats, Ints

# Past these, a rare or old template is forgotten. No line is refused.
MAX_TEMPLATES = 8_000
MAX_TEMPLATES_PER_SERVICE = 100
MAX_EXAMPLE_BYTES = 300
MAX_PODS = 8  # of one template
# Hosts that are no known service get templates of their own only while a service has fewer
# than this many: a crawler names a new host in every line.
_ROOM_FOR_STRANGERS = MAX_TEMPLATES_PER_SERVICE // 2
_RARE_LINES = 3
# A service that logged for less than this, and has since been silent that long, was a job.
_SHORT_LIFE_S, _GONE_S = 3600.0, 600.0
_JOBS_KEPT = 50  # so few are not what fills the store, and may be quiet services
_POD_HALF_LIFE_S = 300.0
_GROWTH_ROWS = 500
_NOBODY = Known()


class PodLines(msgspec.Struct, array_like=True, gc=False):
    last_seen: float
    recent: float  # its lines as of `last_seen`, each halved for every five minutes of age


class Template(msgspec.Struct, eq=False, omit_defaults=True):
    """Lines of one service that differ only in their variable parts."""

    service: str
    text: str
    level: Level
    origin: str | None
    hosts: tuple[str, ...]  # written as hosts are, whether known or not; may be dotted
    mentions: tuple[str, ...]  # the services, known when it was written, that it names anywhere
    example: str  # the latest line, masked
    first_seen: float
    last_seen: float
    row: int
    total: int = 0
    query: str | None = None
    pods: dict[str, PodLines] = {}
    crowded_at: float | None = None  # when a pod last had to make room for another

    def lines_by_pod(self, now: float) -> dict[str, float]:
        """Each pod's recent lines. Empty when more pods write it than are kept."""
        if self.crowded_at is not None and now - self.crowded_at < _POD_HALF_LIFE_S:
            return {}
        return {
            name: pod.recent * _faded(now - pod.last_seen)
            for name, pod in sorted(self.pods.items())
        }


class LogTable(NamedTuple):
    """Every template, with one array item each. Valid until the store next changes."""

    templates: list[Template]
    severity: Ints  # see `levels.SEVERITY`
    first_seen: Floats
    last_seen: Floats
    watched_since: Floats  # the first line of the template's service, at any level


class SavedLogs(msgspec.Struct):
    templates: list[Template]
    watched: dict[str, tuple[float, float]]
    fine: SavedBins
    coarse: SavedBins
    forgotten: Forgotten = msgspec.field(default_factory=Forgotten)


_Names = tuple[str, ...]
_Key = tuple[str, Level, str | None, _Names, _Names, str]
_Group = tuple[Level, str | None, int]  # the level, origin and length that a match must share


class LogStore:
    def __init__(self, saved: SavedLogs | None = None) -> None:
        self.templates: list[Template] = []  # by row
        self.watched: dict[str, tuple[float, float]] = {}  # each service's first and last line
        self._counts = LogCounts()
        self._forgotten = saved.forgotten if saved else Forgotten()
        self._groups: dict[str, dict[_Group, list[Template]]] = {}
        self._by_key: dict[_Key, Template] = {}
        self._sizes: dict[str, int] = {}
        self._columns = np.zeros((4, 0))  # the arrays of `LogTable`
        if saved is not None:
            self.watched = dict(saved.watched)
            for template in saved.templates:
                self._insert(template)
            self._counts.fine.restore(saved.fine)
            self._counts.coarse.restore(saved.coarse)

    def save(self) -> SavedLogs:
        """For a checkpoint. Encode it before the store next changes."""
        rows, counts = len(self.templates), self._counts
        fine, coarse = counts.fine.save(rows), counts.coarse.save(rows)
        return SavedLogs(self.templates, self.watched, fine, coarse, self._forgotten)

    def add(self, log: Log, known: Known = _NOBODY) -> Template | None:
        """Count a line, unless it is mere information."""
        self._watch(log.service, log.ts)
        level, text = read_line(log.message, log.level)
        if level in ("debug", "info") or not text:
            return None
        template = self._template_for(log, level, text, known)
        if log.ts >= template.last_seen:
            template.last_seen = self._columns[2, template.row] = log.ts
            template.example = excerpt(text, MAX_EXAMPLE_BYTES)
            if log.query and log.query != template.query:
                template.query = capped(log.query)
        elif log.ts < template.first_seen:
            template.first_seen = self._columns[1, template.row] = log.ts
        template.total = min(template.total + log.count, sys.maxsize)
        self._counts.add(template.row, log.ts, log.count)
        if log.instance:
            _count_pod(template, log.instance, log.ts, log.count)
        return template

    def table(self) -> LogTable:
        severity, first, last, watched = self._columns[:, : len(self.templates)]
        return LogTable(self.templates, severity.astype(np.int64), first, last, watched)

    def before(self, start: float, end: float) -> Floats:
        """Per template, its lines from `start` to just before `end`, both rounded down to a bin."""
        rows = len(self.templates)
        return np.maximum(self._counts.since(start, rows) - self._counts.since(end, rows), 0.0)

    def since(self, start: float, now: float) -> Floats:
        """Per template, its lines from `start` (rounded down to a bin) up to and including now."""
        return self.before(start, now + FINE_S)

    def series(self, template: Template) -> tuple[Floats, Floats]:
        """The starts of the 30 s bins up to its last line, oldest first, and the lines in each."""
        return self._counts.series(template.row)

    def of(self, service: str) -> list[Template]:
        """One service's templates, by row."""
        groups = self._groups.get(service, {}).values()
        return sorted((template for group in groups for template in group), key=_row)

    def evict(self, now: float) -> None:
        for template in [t for t in self.templates if t.last_seen < now - KEPT_S]:
            self._remove(template)
        for service in [s for s, (_, last) in self.watched.items() if last < now - KEPT_S]:
            del self.watched[service]
        self._forgotten.evict(now)

    def _watch(self, service: str, ts: float) -> None:
        span = self.watched.get(service)
        if span is None:
            if len(self.watched) >= MAX_SERVICES:
                for quiet in sorted(self.watched, key=self._standing)[: MAX_SERVICES // 10]:
                    self._forget_service(quiet)
            self.watched[service] = (ts, ts)
        elif ts > span[1]:
            self.watched[service] = (span[0], ts)
        elif ts < span[0]:
            self.watched[service] = (ts, span[1])
            self._columns[3, [template.row for template in self.of(service)]] = ts

    def _standing(self, service: str) -> tuple[bool, float]:
        """Whether it is long-lived, and its last line. The least gives way first."""
        first, last = self.watched[service]
        return last - first >= _SHORT_LIFE_S, last

    def _forget_service(self, service: str) -> None:
        for template in self.of(service):
            self._forget(template)
        del self.watched[service]

    def _forget(self, template: Template) -> None:
        key = key_of(template.service, template.level, shape_of(template.example).text)
        self._forgotten.keep(key, template.first_seen, self._counts, template.row)
        self._remove(template)

    def _template_for(self, log: Log, level: Level, text: str, known: Known) -> Template:
        shape = shape_of(text)
        hosts = (*known.addressed_in(text)[-MAX_PEERS:], *shape.hosts)
        mentions = shape.mentions(known.services)
        origin = log.origin[:40] if log.origin else None
        if found := self._by_key.get((log.service, level, origin, hosts, mentions, shape.text)):
            return found
        group = self._groups.get(log.service, {}).get((level, origin, shape.length), [])
        found = self._nearest(group, shape.text, hosts, mentions)
        if found is None and hosts and self._sizes.get(log.service, 0) >= _ROOM_FOR_STRANGERS:
            hosts = tuple(host for host in hosts if known.at(host, log.service))
            found = self._nearest(group, shape.text, hosts, mentions)
        if found is not None:
            return found
        self._make_room(log.service, log.ts)
        service, row = sys.intern(log.service), len(self.templates)
        template = Template(
            service, shape.text, level, origin, hosts, mentions, "", log.ts, log.ts, row
        )
        self._insert(template)
        key = key_of(service, level, shape.text)
        if (first_seen := self._forgotten.restore(key, self._counts, row)) is not None:
            template.first_seen = self._columns[1, row] = min(first_seen, log.ts)
        return template

    def _nearest(
        self, group: list[Template], text: str, hosts: _Names, mentions: _Names
    ) -> Template | None:
        """The template that fits best, widened if need be. Ties go by row, which is saved."""
        words = text.split(" ")
        fits = [
            (apart, template.row, template)
            for template in group
            if template.hosts == hosts
            and template.mentions == mentions
            and (apart := distance(template.text.split(" "), words))
        ]
        if not fits:
            return None
        (new_places, _), _, best = min(fits)
        if new_places:  # no other has the widened text, or that one would have fitted better
            del self._by_key[_key(best)]
            best.text = widen(best.text.split(" "), words)
            self._by_key[_key(best)] = best
        return best

    def _make_room(self, service: str, now: float) -> None:
        """Finished jobs give way first, then the rare templates of the service with most."""
        if len(self.templates) >= MAX_TEMPLATES:
            jobs = [name for name in self._sizes if self._standing(name) < (False, now - _GONE_S)]
            for job in sorted(jobs, key=lambda job: (self._standing(job), job))[:-_JOBS_KEPT]:
                if len(self.templates) > MAX_TEMPLATES - MAX_TEMPLATES // 10:
                    self._forget_service(job)
        if self._sizes.get(service, 0) < MAX_TEMPLATES_PER_SERVICE:
            if len(self.templates) < MAX_TEMPLATES:
                return
            most = max(self._sizes.values())
            service = min(name for name, size in self._sizes.items() if size == most)
        ranked = sorted(self.of(service), key=_worth)
        for template in ranked[: 1 + len(ranked) // 10]:
            self._forget(template)

    def _insert(self, template: Template) -> None:
        if template.row == self._columns.shape[1]:
            self._columns = np.pad(self._columns, ((0, 0), (0, _GROWTH_ROWS)))
            self._counts.grow(_GROWTH_ROWS)
        service = template.service
        self.templates.append(template)
        self._by_key[_key(template)] = template
        self._groups.setdefault(service, {}).setdefault(_group(template), []).append(template)
        self._sizes[service] = self._sizes.get(service, 0) + 1
        times = (template.first_seen, template.last_seen, self.watched[service][0])
        self._columns[:, template.row] = (SEVERITY[template.level], *times)

    def _remove(self, template: Template) -> None:
        """The last row takes its place, so that rows stay dense."""
        service, key, last = template.service, _group(template), self.templates.pop()
        self._counts.move(last.row, template.row)
        if last is not template:
            self._columns[:, template.row] = self._columns[:, last.row]
            self.templates[template.row], last.row = last, template.row
        del self._by_key[_key(template)]
        groups = self._groups[service]
        groups[key].remove(template)
        self._sizes[service] -= 1
        if not groups[key]:
            del groups[key]
        if not groups:
            del self._groups[service], self._sizes[service]


def _count_pod(template: Template, name: str, ts: float, count: int) -> None:
    pods = template.pods
    if (pod := pods.get(name)) is None:
        if len(pods) >= MAX_PODS:
            quietest = min(pods, key=lambda other: pods[other].last_seen)
            if ts - pods.pop(quietest).last_seen < _POD_HALF_LIFE_S:
                template.crowded_at = max(ts, template.crowded_at or ts)
        pods[sys.intern(name)] = PodLines(ts, float(count))
    else:
        pod.recent = pod.recent * _faded(ts - pod.last_seen) + count * _faded(pod.last_seen - ts)
        pod.last_seen = max(ts, pod.last_seen)


def _faded(age_s: float) -> float:
    return float(0.5 ** (max(age_s, 0.0) / _POD_HALF_LIFE_S))


def _worth(template: Template) -> tuple[bool, bool, float]:
    return template.level != "unknown", template.total >= _RARE_LINES, template.last_seen


def _key(t: Template) -> _Key:
    return t.service, t.level, t.origin, t.hosts, t.mentions, t.text


def _group(template: Template) -> _Group:
    return template.level, template.origin, template.text.count(" ") + 1


def _row(template: Template) -> int:
    return template.row
