"""How a candidate is joined to a symptom."""

from collections.abc import Sequence

import numpy as np

from blamerank.consumer.engine.leads.findings import Finding
from blamerank.consumer.engine.state.layout import Layout
from blamerank.consumer.identity.names import is_node
from blamerank.consumer.leads import Candidate, Hop
from blamerank.scoring.compiled import Ints
from blamerank.scoring.grouped import ints
from blamerank.scoring.propagate.paths import routes
from blamerank.scoring.ranker import Graph

# The cost of an edge with and without an anomaly. Trouble runs down from a caller only in a
# surge, so a route can go up only where that is seen.
_DOWN, _UP = (1.0, 3.0), (50.0, np.inf)

Route = tuple[list[str], list[Hop]]


def with_routes(finding: Finding, layout: Layout, symptoms: Sequence[str]) -> list[Candidate]:
    """Each with its route to the first symptom, else to another; with none, to an entry."""
    paths = _Paths(layout, finding, symptoms)
    routed = ((candidate, *paths.route(candidate["service"])) for candidate in finding.candidates)
    return [candidate | {"path": path, "hops": hops} for candidate, path, hops in routed]


class _Paths:
    """Routes over real edges, preferring those that an anomaly supports."""

    def __init__(self, layout: Layout, finding: Finding, symptoms: Sequence[str]) -> None:
        self._layout, self._symptoms, self._pairs = layout, symptoms, finding.supported
        edges, index = layout.edge_index, layout.index
        self._supported = np.zeros(len(edges), np.bool_)
        self._supported[[edges[pair] for pair in finding.supported if pair in edges]] = True
        if symptoms:
            groups = filter(None, (symptoms[:1], symptoms[1:]))
            origins = [ints([index[name] for name in group if name in index]) for group in groups]
        else:
            origins = [np.setdiff1d(layout.callers, layout.callees)]
        graph = Graph(len(layout.names), layout.callers, layout.callees, np.zeros(len(edges)))
        down, up = np.where(self._supported, *_DOWN), np.where(self._supported, *_UP)
        self._trees = [routes(graph, group, down, up) for group in origins]

    def route(self, name: str) -> Route:
        index, symptoms = self._layout.index, self._symptoms
        if name in symptoms[:1]:
            return [name], []
        for cost, via in self._trees:
            if name in index and via[index[name]] >= 0:
                return self._walk(name, via)
            # What has no edges goes through the nearest of its users that shows trouble.
            ways = [
                (via[i] < 0 or not self._supported[via[i]], cost[i], user)
                for user in self._users(name)
                if user in index and cost[i := index[user]] < np.inf
            ]
            if ways:
                path, hops = self._walk(nearest := min(ways)[-1], via)
                return [name, *path], [_use(nearest, name), *hops]
        for node in filter(is_node, symptoms):
            if name in self._users(node):
                return [name, node], [_use(name, node)]
        return [name] if name in symptoms else [], []

    def _users(self, name: str) -> list[str]:
        """The services that run on a node, or that log their calls to an outside host."""
        if is_node(name):
            return self._layout.cluster.services_on(name)
        return [] if name in self._layout.index else [a for a, b in self._pairs if b == name]

    def _walk(self, name: str, via: Ints) -> Route:
        layout, path, hops = self._layout, [name], []
        while (edge := via[layout.index[path[-1]]]) >= 0:
            caller, callee = pair = layout.pairs[edge]
            hops.append(Hop(caller=caller, callee=callee, supported=bool(self._supported[edge])))
            if pair in layout.reads:
                hops[-1]["kind"] = "reads_from"
            path.append(caller if path[-1] == callee else callee)
        return path, hops


def _use(user: str, used: str) -> Hop:
    hop = Hop(caller=user, callee=used, supported=True)
    return hop | {"kind": "runs_on"} if is_node(used) else hop
