"""Which entity a span belongs to or calls, and what other sources report of it already."""

from collections.abc import Hashable, Iterable
from typing import TypeVar

from blamerank.consumer.events import Edge, EntityKind, Event, Sample, SourceStatus
from blamerank.consumer.identity import hosts
from blamerank.consumer.identity.aliases import Names
from blamerank.consumer.identity.known import Known
from blamerank.consumer.sources.traces.spans import Process, Shape

_MAX_REMEMBERED = 50_000
_REPORTED_FOR_S = 600.0
_SEVERAL = ""  # in place of a callee: more than one service answers there

_Key = TypeVar("_Key", bound=Hashable)
_Value = TypeVar("_Value")


def remember(table: dict[_Key, _Value], key: _Key, value: _Value) -> None:
    """Past a limit, what was written longest ago is forgotten."""
    table.pop(key, None)
    table[key] = value
    if len(table) > _MAX_REMEMBERED:
        del table[next(iter(table))]


class Entities:
    def __init__(self, names: Names) -> None:
        self._names = names
        self.traced: dict[str, None] = {}  # the services that write spans
        self._others: dict[str, None] = {}  # the entities that other sources name
        self._homes: dict[str, str] = {}
        self._addresses: dict[str, str] = {}
        self._answered_by: dict[Hashable, str] = {}
        self._reported: dict[Hashable, float] = {}
        self._known = Known()

    def notice(self, events: Iterable[Event]) -> None:
        """Take note of another source's events, to use its names and not repeat its series."""
        for event in events:
            if isinstance(event, SourceStatus):
                for name, namespace in (event.homes or {}).items():
                    remember(self._homes, name, namespace)
                for address, name in (event.addresses or {}).items():
                    remember(self._addresses, hosts.normal_address(address), name)
            elif isinstance(event, Sample | Edge):
                name = event.service if isinstance(event, Sample) else event.callee
                if name not in self._others:
                    remember(self._others, name, None)
                for kpi in event.kpis or ():
                    if kpi.startswith(("call_rate", "error_ratio", "latency")):
                        whose, part, family = _series_of(event, kpi)
                        remember(self._reported, (whose, part, family), event.ts)
                        if part == "instance":  # the engine adds these up to the whole
                            remember(self._reported, (whose, "", family), event.ts)

    def is_reported(self, event: Sample | Edge, kpi: str) -> bool:
        """Whether another source measures the same calls. It is likely to see more of them."""
        reported = self._reported.get(_series_of(event, kpi))
        return reported is not None and event.ts - reported < _REPORTED_FOR_S

    def services_of(self, processes: Iterable[Process]) -> dict[Process, str]:
        """Name the writers of a step's spans, as other sources spell them if they know them."""
        others = Known(set(self._others), self._homes)
        found = {}
        for process in sorted(set(processes), key=str):
            name, namespace = process.service, process.namespace
            name = next(iter(others.match(name, namespace)), others.resolve(name, namespace))
            if namespace and "/" not in name and name not in self._homes:
                remember(self._homes, name, namespace)
            remember(self.traced, name, None)
            found[process] = name
        self._known = Known({*self._others, *self.traced}, self._homes, addresses=self._addresses)
        return found

    def learn(self, call: Shape, callee: str) -> None:
        """Such a call was answered by `callee`, so one that gets no answer was meant for it."""
        # A call that fails to connect may have no address.
        for key in (*_keys_of(call), (call.process.service, "", call.activity.operation)):
            alone = self._answered_by.get(key, callee) == callee
            remember(self._answered_by, key, callee if alone else _SEVERAL)

    def is_addressed(self, call: Shape) -> bool:
        """Whether `callee_of` can tell."""
        said = call.activity.address or call.activity.peer
        return bool(said or any(map(self._answered_by.get, _keys_of(call))))

    def callee_of(self, call: Shape, caller: str) -> tuple[str, EntityKind] | None:
        """Whom a call without an answer went to. None if nothing tells."""
        activity, known = call.activity, self._known
        kind, host = activity.peer_kind, hosts.split_address(activity.address).host
        if kind == "service":
            for key in _keys_of(call):
                if callee := self._answered_by.get(key):
                    return callee, kind
        if host:
            for spelling in (activity.address, host):
                if spelling in self._names.config.aliases:
                    return self._names.resolve(spelling).name, kind
            listening = known.match(activity.address, None) if host != activity.address else []
            callee = listening[0] if listening else known.at(host, caller)
            if callee and callee != caller:
                return callee, kind
            if known.is_outside(host):
                return host, "host" if kind == "service" else kind
        workload = hosts.split_host(host, self._homes.values()) if host else None
        if workload and workload.name != caller:
            return known.resolve(*self._names.resolve(*workload)), kind
        if activity.peer:
            name = self._names.resolve(activity.peer).name
            return next(iter(known.match(name, None)), name), kind
        return (activity.address, "host") if host else None


def _keys_of(call: Shape) -> list[Hashable]:
    """What a call's callee is remembered by, the surest first."""
    activity, service = call.activity, call.process.service
    by_operation = (service, activity.address, activity.operation)
    return [by_operation, (service, activity.address)] if activity.address else [by_operation]


def _series_of(event: Sample | Edge, kpi: str) -> tuple[Hashable, str, str]:
    """Sources name a service's parts in their own ways, so only the kind of part counts."""
    whose = (event.caller, event.callee) if isinstance(event, Edge) else event.service
    part = "operation" if event.operation else "version" if event.version else ""
    part = "instance" if isinstance(event, Sample) and event.instance else part
    family = "latency" if kpi.startswith("latency") else kpi
    return whose, part, family
