"""Builds PromQL: selectors, and the queries of a view of request metrics."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from blamerank.consumer.sources.metrics.dialect import quoted, selector
from blamerank.consumer.sources.metrics.families import GRAPH
from blamerank.consumer.sources.metrics.views import Family, View


def one_of(label: str, values: Collection[str]) -> str:
    """A matcher for exactly these values."""
    if len(values) == 1:
        return f"{label}={quoted(next(iter(values)))}"
    return f"{label}=~{quoted('|'.join(map(_literal, sorted(values))))}"


def pods_of(label: str, workload: str) -> str:
    """A matcher for a workload's pods, future ones too. Kubernetes cuts long names at 58."""
    pattern = (
        f"{_literal(workload)}(-.+)?" if len(workload) < 58 else f"{_literal(workload[:58])}.*"
    )
    return f"{label}=~{quoted(pattern)}"


def _literal(text: str) -> str:
    return re.sub(r"([.+*?()\[\]{}|^$\\])", r"\\\1", text)


class Meter(NamedTuple):
    """A view, with the metrics that one server has for it."""

    family: Family
    view: View
    timer: str  # its histogram's name; empty if it has none
    native: bool  # a native histogram has no `_count`, `_sum` or `_bucket`
    per_second: int  # the timer's units in a second
    mean: str = ""  # the gauge that stands in for a timer

    @property
    def metric(self) -> str:
        """The metric that counts its calls."""
        return self.view.counter or (self.timer if self.native else f"{self.timer}_count")

    @property
    def labels(self) -> list[str]:
        """All that may name a service, a caller or a pod."""
        view = self.view
        naming = [by for by in (*view.service, *view.caller) if by.is_label]
        labels = [label for by in naming for label in (by.label, *by.namespace)]
        if "job" in labels:  # the way to `target_info`
            labels += ["instance", "exported_instance"]
        return list(dict.fromkeys([*labels, *view.pod, *view.split_by]))


def metric_names(family: Family) -> Iterator[str]:
    """The names to look for, to learn which of the family's meters a server has."""
    for view in family.views:
        yield from filter(None, [view.counter, *view.mean])
        for timer in (*view.seconds, *view.millis):
            yield from (f"{timer}_count", timer)


def meters_of(
    family: Family, metrics: Collection[str], graph_in_ms: bool, more: Iterable[View] = ()
) -> Iterator[Meter]:
    for view in (*family.views, *more):
        timed = [
            Meter(
                family,
                view,
                timer,
                native=f"{timer}_count" not in metrics,
                per_second=1
                if timer in view.seconds and not (graph_in_ms and timer.startswith(GRAPH))
                else 1000,
            )
            for timer in (*view.seconds, *view.millis)
            if f"{timer}_count" in metrics or timer in metrics
        ]
        if not view.counter:  # services on old and new SDKs spell it differently
            yield from timed
        elif view.counter in metrics:
            mean = next((gauge for gauge in view.mean if gauge in metrics), "")
            yield timed[0] if timed else Meter(family, view, "", False, 1, mean)


class Queries(NamedTuple):
    """A meter's queries, summed `by` these labels. `narrow` picks one subject, as evidence."""

    meter: Meter
    window_s: int
    by: Sequence[str] = ()
    narrow: Sequence[str] = ()
    most: int = 0  # if set, a reply holds only this many series: the highest

    def calls(self, failed: Iterable[str] = ("",)) -> str:
        if self.meter.view.counter:
            return self._sum([self.meter.view.counter], failed)
        return self._part("count", failed)

    def failures(self) -> str:
        view = self.meter.view
        if view.failed_in:
            return self._sum(view.failed_in, view.failed or ("",))
        return self.calls(view.failed)

    def timed_calls(self) -> str:
        return self._part("count")

    def time_spent(self) -> str:
        if self.meter.mean:
            return f"{self._mean()} * {self.calls()}"
        return self._in_seconds(self._part("sum"))

    def p95(self) -> str:
        timer = self.meter.timer
        buckets = (
            self._sum([timer]) if self.meter.native else self._sum([f"{timer}_bucket"], le=True)
        )
        return self._in_seconds(f"histogram_quantile(0.95, {buckets})")

    def operations(self, span_s: int) -> str:
        """What each service has served. A bare verb, such as `GET`, tells of no service."""
        view = self.meter.view
        served = selector(self.meter.metric, view.where, f'{view.serves}=~".*[/.].*"')
        by = ", ".join([*self.by, view.serves])
        return f"group by ({by}) (last_over_time({served}[{span_s}s]))"

    def bounded(self, query: str) -> str:
        return f"topk({self.most}, {query})" if self.most else query

    def of_kpi(self, kpi: str) -> str:
        if kpi == "error_ratio":  # no series counts failures until there is one
            none = f"0 * {self.calls()}" if self.by else "vector(0)"
            return f"({self.failures()} or {none}) / {self.calls()}"
        if kpi == "latency_mean" and self.meter.mean:
            return self._mean()
        if kpi == "latency_mean":
            return f"{self.time_spent()} / {self.timed_calls()}"
        return self.p95() if kpi == "latency_p95" else self.calls()

    def _part(self, part: str, any_of: Iterable[str] = ("",)) -> str:
        if self.meter.native:
            return f"histogram_{part}({self._sum([self.meter.timer], any_of)})"
        return self._sum([f"{self.meter.timer}_{part}"], any_of)

    def _mean(self) -> str:
        """The mean of the window's calls, from how far they moved HAProxy's running average.

        That average takes 1,024 calls to follow, which may be an hour. It is in whole
        milliseconds, so a rise of one proves nothing.
        """
        gauge = selector(self.meter.mean, self.meter.view.where, *self.narrow)
        average = f"avg by ({', '.join(self.by)}) " if self.by else "avg"
        moved = f"{average}(delta({gauge}[{self.window_s}s]))"
        lag = f"(exp({self.calls()} * {self.window_s} / 1024) - 1)"
        return f"({average}({gauge}) + ({moved} - clamp({moved}, 0, 0.001)) / {lag} > 0)"

    def _sum(self, metrics: Iterable[str], any_of: Iterable[str] = ("",), le: bool = False) -> str:
        rates = " or ".join(
            f"rate({selector(metric, self.meter.view.where, *self.narrow, it)}[{self.window_s}s])"
            for metric in metrics
            for it in any_of
        )
        by = ", ".join([*self.by, "le"] if le else self.by)
        return f"sum by ({by}) ({rates})" if by else f"sum({rates})"

    def _in_seconds(self, query: str) -> str:
        return query if self.meter.per_second == 1 else f"{query} / {self.meter.per_second}"
