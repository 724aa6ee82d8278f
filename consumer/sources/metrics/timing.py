"""How often each exporter writes and how late, and so which steps can be read now."""

import math
from dataclasses import dataclass, field

from blamerank.consumer.sources.config import PrometheusConfig
from blamerank.consumer.sources.metrics.api import Batch, Grid
from blamerank.consumer.sources.metrics.readings import Readings, Subject

# A backfill comes in pieces, which bounds memory: longer ones where there are few series.
_FEWEST_STEPS, _VALUES_PER_POLL = 30, 500_000
_FINE_STEPS = 120  # older ones are read four steps apart; the engine would thin them anyway
_REREAD_S = 120
_INGEST_S = 1.0
_WINDOW_INTERVALS = 2.5  # a rate needs two samples, even when one of them is a little late
_EXTRAPOLATED_INTERVALS = 1.1  # past this, Prometheus takes a series to have ended
_LONGEST_FIRST_WAIT_S = 150.0  # for metrics that are not yet known to be still arriving
_LONGEST_STRAGGLE_S = 90.0
_INTERVAL_SPAN_S, _INTERVAL_AGAIN_S = 600, 240


@dataclass
class Pace:
    """When one counter's samples arrive. Rates past `complete_until` would read too low."""

    what: str
    selector: str
    waited_for: bool = True
    interval_s: float | None = None
    measured_at: float = -math.inf  # when the interval was
    complete_until: float = math.inf
    advanced_at: float = -math.inf  # when `complete_until` last moved
    resumed_from: float = math.inf  # where it stood, if it has just moved

    async def measure_interval(self, batch: Batch, at: float) -> None:
        if self.interval_s and 0 <= at - self.measured_at < _INTERVAL_AGAIN_S:
            return
        self.measured_at = at
        recent = f"{self.selector}[{_INTERVAL_SPAN_S}s]"
        queries = (
            # The time between the last two samples, of the slowest job's typical series.
            f"max(quantile by (job) (0.5, idelta({recent}) / irate({recent}) > 0))",
            # Native histograms and idle counters can only be counted.
            f"{_INTERVAL_SPAN_S} / (max(count_over_time({recent})) > 1)",
        )
        for query in queries:
            table = await batch.read(self.what, query, at)
            if table and table.labels and table.values[0, 0] > 0.0:
                self.interval_s = max(1.0, round(float(table.values[0, 0])))
                return

    async def measure_lag(self, batch: Batch, now: float) -> None:
        """Finds the first sample that is due, among the series that are still being written."""
        query = f'count_values("at", round(timestamp({self.selector}), 0.5))'
        table = await batch.read(self.what, query, now)
        self.resumed_from = math.inf
        if table is None:
            self.complete_until = math.inf
        elif not (stamps := [float(labels["at"]) for labels in table.labels if "at" in labels]):
            self.advanced_at = -math.inf  # it has ended
        else:
            interval_s, newest = self.interval_s or 60.0, max(stamps)
            oldest = min(stamp for stamp in stamps if stamp > newest - interval_s)
            until = oldest + _EXTRAPOLATED_INTERVALS * interval_s
            first = self.complete_until == math.inf
            if until > self.complete_until or (first and now - until <= _LONGEST_FIRST_WAIT_S):
                self.advanced_at, self.resumed_from = now, self.complete_until
            self.complete_until = until

    def is_arriving(self, now: float) -> bool:
        return self.waited_for and now - self.advanced_at <= 2 * (self.interval_s or 60.0) + 15.0

    def window_s(self, config: PrometheusConfig) -> int:
        """A fault shows for this long after its end, so frequent scrapes get a short window."""
        enough = max(2 * config.step_s, math.ceil(4 * (self.interval_s or 60.0)))
        least = config.rate_window_s or min(60, 4 * config.step_s, enough)
        return max(least, math.ceil(_WINDOW_INTERVALS * (self.interval_s or 0.0)))


@dataclass
class Stragglers:
    """How long to wait for the series that keep arriving later than the rest of their metric.

    Only reading again tells them from those that have ended, so the first few times are missed.
    Waiting delays every lead's evidence, so it takes the same series being late twice.
    """

    wait_s: float = 0.0
    _seen_at: dict[Subject, float] = field(default_factory=dict)
    _changed_at: float = -math.inf

    def note(self, now: float, undercounted: dict[Subject, int], read: Readings, step: int) -> None:
        """`undercounted` has the first step whose traffic turned out higher, by subject."""
        late = {it: ts for it, ts in undercounted.items() if not _was_down(it, read)}
        self._seen_at = {it: at for it, at in self._seen_at.items() if now - at <= _REREAD_S}
        if again := [ts for subject, ts in late.items() if subject in self._seen_at]:
            self.wait_s, self._changed_at = min(now - min(again), _LONGEST_STRAGGLE_S), now
        elif now - self._changed_at >= _REREAD_S:  # see whether a shorter wait will do
            self.wait_s, self._changed_at = max(0.0, self.wait_s - step), now
        self._seen_at |= dict.fromkeys(late, now)


def _was_down(subject: Subject, read: Readings) -> bool:
    """The series of a target that comes back from a crash were away, and not late."""
    ups = (read.get(Subject(name), {}).get("up") for name in (subject.service, subject.caller))
    return any((up.values < 1.0).any() for up in ups if up)


def last_step(now: float, step: int) -> int:
    return int((now - _INGEST_S) // step) * step


def next_grid(
    config: PrometheusConfig, since: float, latest: int, reread_from: float, series: int
) -> Grid | None:
    """The steps to read after `since`, with those before it that late samples may have changed.

    `series` is how many the last poll read.
    """
    step = config.step_s
    steps = max(_FEWEST_STEPS, min(_VALUES_PER_POLL // series, _FINE_STEPS + 4) if series else 0)
    first = max(int(since // step + 1) * step, latest - config.backfill_s // step * step)
    if first > latest:
        return None
    coarse = step * min(max(4, 15 // step), max(1, 60 // step))
    fine_from = latest - _FINE_STEPS * step
    start = -(-first // coarse) * coarse
    if start + coarse < fine_from:
        end = min(start + steps * coarse, fine_from // coarse * coarse)
        return Grid(start, end, coarse)
    end = min(latest, first + steps * step)
    if end == latest and since >= first - step:
        reread_s = max(_REREAD_S, first - reread_from)
        first -= int(min(reread_s // step, _FEWEST_STEPS)) * step
    return Grid(first, end, step)
