"""The order in which suspects, edges and series are given to a ranker."""

from bisect import bisect_left
from functools import cached_property

import numpy as np

from blamerank.consumer.engine.state.cluster import Cluster
from blamerank.consumer.engine.state.topology import Pair, Topology
from blamerank.consumer.engine.state.windows import SeriesKey, Windows
from blamerank.consumer.identity.names import is_node
from blamerank.scoring.compiled import Flags, Ints
from blamerank.scoring.grouped import ints
from blamerank.scoring.signals import LIMIT_SUFFIX, ROLE, SATURATED, kind_of


class Layout:
    """Suspects, edges and series in name order, so that arrival order cannot affect a sum."""

    def __init__(self, windows: Windows, topology: Topology, cluster: Cluster) -> None:
        permanent = topology.permanent()
        self.version = (windows.version, topology.version, cluster.version)
        self.cluster, self.reads = cluster, topology.reads
        self.pairs: list[Pair] = sorted(permanent.union(topology.last_seen))
        self.edge_index = {pair: edge for edge, pair in enumerate(self.pairs)}
        self.observed = [pair for pair in self.pairs if pair not in permanent]
        self.observed_edges = ints([self.edge_index[pair] for pair in self.observed])
        self.keys: list[SeriesKey] = sorted(
            key
            for key in windows.rows
            if not key.caller or (key.caller, key.service) in self.edge_index
        )
        self.linked = set[str]().union(*self.pairs)
        self.names = sorted(self.linked.union((key.service for key in self.keys), cluster.names))
        self.index = {name: service for service, name in enumerate(self.names)}
        self.callers = ints([self.index[caller] for caller, _ in self.pairs])
        self.callees = ints([self.index[callee] for _, callee in self.pairs])
        self.rows = ints([windows.rows[key] for key in self.keys])
        self.service = ints([self.index[key.service] for key in self.keys])
        self.edge = ints([self.edge_index.get((k.caller, k.service), -1) for k in self.keys])
        kpis = {kpi: at for at, kpi in enumerate(sorted({key.kpi for key in self.keys}))}
        self.kpi = ints([kpis[key.kpi] for key in self.keys])
        self.kind = ints(list(map(windows.kind_of, kpis)))[self.kpi]
        self.kind_by_name = ints(list(map(kind_of, kpis)))[self.kpi]  # with nothing guessed

    def own_keys(self, service: str) -> list[SeriesKey]:
        first = bisect_left(self.keys, (service, ""))
        return self.keys[first : bisect_left(self.keys, (service, "\0"))]

    @cached_property
    def callees_of(self) -> dict[str, list[str]]:
        callees: dict[str, list[str]] = {}
        for caller, callee in self.pairs:
            callees.setdefault(caller, []).append(callee)
        return callees

    @cached_property
    def limits(self) -> tuple[Ints, Ints]:
        """The series that have a limit, and the series that gives each one's."""
        pairs = []
        for limit, key in enumerate(self.keys):
            if key.kpi.endswith(LIMIT_SUFFIX):
                limited = key._replace(kpi=key.kpi.removesuffix(LIMIT_SUFFIX))
                if self.keys[place := bisect_left(self.keys, limited)] == limited:
                    pairs.append((place, limit))
        return ints([place for place, _ in pairs]), ints([limit for _, limit in pairs])

    @cached_property
    def unlinked(self) -> list[str]:
        """The services that serve requests, but have no edge."""
        serving = np.unique(self.service[ROLE[self.kind] < SATURATED]).tolist()
        return [self.names[i] for i in serving if self.names[i] not in self.linked]

    @cached_property
    def called(self) -> set[str]:
        return {callee for _, callee in self.pairs}

    @cached_property
    def is_node(self) -> Flags:
        return np.array([is_node(name) for name in self.names], np.bool_)
