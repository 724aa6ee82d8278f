"""Of services with one name in several namespaces, which goes by the bare name."""

from collections import Counter
from collections.abc import Iterable

from blamerank.consumer.identity.names import Workload
from blamerank.consumer.sources.metrics.directory import Directory, Recent


class Homes:
    """The home of a name is its namespace with the most services that take requests.

    A choice stands while that namespace is remembered, or the series would swap mid-window.
    """

    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._seen: Recent[Workload, None] = Recent()
        self._final: dict[Workload, Workload] = {}
        self.chosen: dict[str, str] = {}

    def choose(self, serving: Iterable[Workload], others: Iterable[Workload], now: float) -> None:
        """Call once a poll, before `name`."""
        serving = set(serving)
        self._final = {found: self._directory.aliased(found) for found in serving.union(others)}
        self._seen.advance(now)
        for workload in self._final.values():
            if workload.namespace:
                self._seen[workload] = None
        names = {self._final[found].name for found in serving}
        weight = Counter(namespace for name, namespace in self._seen if name in names)
        self.chosen = {
            name: home for name, home in self.chosen.items() if (name, home) in self._seen
        }
        for name, namespace in sorted(self._seen, key=lambda it: (-weight[it.namespace], it)):
            self.chosen.setdefault(name, namespace or "")

    def name(self, workload: Workload) -> str:
        """The service's name in events: bare at home, and `namespace/name` elsewhere."""
        name, namespace = self._final.get(workload) or self._directory.aliased(workload)
        at_home = namespace is None or self.chosen.get(name, namespace) == namespace
        return name if at_home else f"{namespace}/{name}"
