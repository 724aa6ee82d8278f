"""How a suspect is joined to a symptom."""

from collections.abc import Sequence

import numpy as np

from blamerank.consumer.engine.leads.suspects import Relation, Route
from blamerank.consumer.engine.state.layout import Layout
from blamerank.consumer.identity.names import is_node
from blamerank.scoring.compiled import Flags, Floats, Ints
from blamerank.scoring.grouped import ints
from blamerank.scoring.propagate.paths import routes
from blamerank.scoring.ranker import Graph


class Paths:
    """Routes over real edges, preferring those that an anomaly supports."""

    def __init__(self, layout: Layout, supported: Flags) -> None:
        self._layout, self._supported = layout, supported
        edges = len(layout.pairs)
        self._graph = Graph(len(layout.names), layout.callers, layout.callees, np.zeros(edges))

    def trace(self, names: Sequence[str], symptoms: Sequence[str]) -> list[Route]:
        """Each suspect's route to the first symptom, else to another; with none, to an entry."""
        layout = self._layout
        if symptoms:
            groups = [symptoms[:1], symptoms[1:]] if symptoms[1:] else [symptoms]
            origins = [self._indices(group) for group in groups]
        else:
            origins = [np.setdiff1d(layout.callers, layout.callees)]
        # Trouble runs down from a caller only in a surge, so that way needs support.
        down, up = np.where(self._supported, 1.0, 3.0), np.where(self._supported, 50.0, np.inf)
        trees = [routes(self._graph, group, down, up) for group in origins]
        return [self._route(name, symptoms, trees) for name in names]

    def _route(self, name: str, symptoms: Sequence[str], trees: list[tuple[Floats, Ints]]) -> Route:
        index = self._layout.index
        if name in symptoms[:1]:
            return Route([name], [])
        hosted = [service for service in self._hosted(name) if service in index]
        for cost, via in trees:
            if name in index and via[index[name]] >= 0:
                return self._walk(name, via)
            # A node reaches the symptom through the nearest of its services that shows trouble.
            ways = [
                (via[i] < 0 or not self._supported[via[i]], cost[i], service)
                for service in hosted
                if cost[i := index[service]] < np.inf
            ]
            if ways:
                nearest = min(ways)[-1]
                rest = self._walk(nearest, via)
                relations: list[Relation] = ["runs_on", *rest.relations]
                return Route([name, *rest.path], [(nearest, name, True), *rest.hops], relations)
        for node in symptoms:
            if name in self._hosted(node):
                return Route([name, node], [(name, node, True)], ["runs_on"])
        return Route([name] if name in symptoms else [], [])

    def _hosted(self, name: str) -> list[str]:
        return self._layout.cluster.services_on(name) if is_node(name) else []

    def _indices(self, names: Sequence[str]) -> Ints:
        index = self._layout.index
        return ints([index[name] for name in names if name in index])

    def _walk(self, name: str, via: Ints) -> Route:
        layout, route = self._layout, Route([name], [], [])
        while (edge := via[layout.index[route.path[-1]]]) >= 0:
            caller, callee = pair = layout.pairs[edge]
            route.hops.append((caller, callee, bool(self._supported[edge])))
            route.relations.append("reads_from" if pair in layout.reads else "calls")
            route.path.append(caller if route.path[-1] == callee else callee)
        return route
