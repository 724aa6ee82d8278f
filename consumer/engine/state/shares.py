"""Each service's share of the series, so that one that invents names cannot lock the others out.

A service may take more only while it holds less than a fraction of what is still free. Alone it
gets plenty, and however many flood together, some is left for the next. This is the dynamic
threshold of shared packet buffers (Choudhury and Hahne, 1998). It applies to series, and more
strictly to KPI names of a service's own choosing.

An edge counts against its caller, so that a thousand jobs do not use up their database's share.
A caller without series of its own may be an id, so its edges count against the callee.
"""

from collections import Counter

from blamerank.consumer.engine.limits import MAX_SERIES, MAX_SERVICES
from blamerank.scoring.signals import SIGNALS

# Alone, a service can have 10,000 series (pods and edges included) and 758 names of its own.
_SHARE_OF_FREE_SERIES = 1 / 4
_SHARE_OF_FREE_NAMES = 1 / 32
_MAX_OWN_NAMES = MAX_SERIES // 2

_LATENCIES = [f"latency_{statistic}" for statistic in ("mean", "p50", "p90", "p95", "p99")]
_STANDARD_NAMES = frozenset([*(signal.kpi for signal in SIGNALS), *_LATENCIES])


class Shares:
    """Counts what each service holds."""

    def __init__(self) -> None:
        self.series = Counter[str]()  # with those of its callers' edges
        self._own, self._outbound = Counter[str](), Counter[str]()
        self._own_names: dict[str, set[str]] = {}
        self._series_total = self._names_total = 0

    def why_not(self, service: str, caller: str, kpi: str) -> str | None:
        """The reason why the service cannot have one more series of this KPI; None if it can."""
        if service not in self.series and len(self.series) >= MAX_SERVICES:
            return f"over the limit of {MAX_SERVICES:,} services"
        holder = caller or service
        held = self._own[holder] + self._outbound[holder]
        if caller and not self._own[caller]:
            holder, held = service, self.series[service]
        if held >= (MAX_SERIES - self._series_total) * _SHARE_OF_FREE_SERIES:
            return f"{holder} is over its share of the limit of {MAX_SERIES:,} series"
        if self._is_new_name(service, kpi):
            names = len(self._own_names.get(service, ()))
            if names >= (_MAX_OWN_NAMES - self._names_total) * _SHARE_OF_FREE_NAMES:
                return f"{service} is over its share of {names:,} KPI names"
        return None

    def take(self, service: str, caller: str, kpi: str) -> None:
        self.series[service] += 1
        (self._outbound if caller else self._own)[caller or service] += 1
        self._series_total += 1
        if self._is_new_name(service, kpi):
            self._own_names.setdefault(service, set()).add(kpi)
            self._names_total += 1

    def _is_new_name(self, service: str, kpi: str) -> bool:
        return kpi not in _STANDARD_NAMES and kpi not in self._own_names.get(service, ())
