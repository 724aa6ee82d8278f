"""Two relations that no metric states, and that are taken to hold where nothing else fits."""

import re
from collections.abc import Mapping

from blamerank.consumer.identity.names import services_of_backend
from blamerank.consumer.sources.metrics.api import Labels
from blamerank.consumer.sources.metrics.directory import Directory
from blamerank.consumer.sources.metrics.homes import Homes
from blamerank.consumer.sources.metrics.readings import LINK, Reading, Readings, Subject
from blamerank.consumer.sources.metrics.views import QUEUE_LABELS

_WORKER = re.compile("worker|consumer|celery|sidekiq")
_MOST_ENTRANCES = 3


class Consumers:
    """Who works off a queue. `workers` count jobs and no requests, and may name their queues."""

    def __init__(self, directory: Directory, homes: Homes, workers: Mapping[str, set[str]]) -> None:
        self._directory, self._homes = directory, homes
        named = (homes.name(it) for it in directory.reporters if _WORKER.search(it.name))
        self._workers = {**{name: set[str]() for name in named}, **workers}

    def of(self, labels: Labels, reporter: str) -> str | None:
        """A queue is as often named after its producer, so its namesake counts only as a worker."""
        if reporter in self._workers:
            return reporter
        names = {labels[label] for label in QUEUE_LABELS if label in labels}
        group = labels.get("consumergroup") or labels.get("group", "")
        found = (self._directory.find(stem, None, peer=True) for stem in _stems(group))
        stems = tuple(stem for name in names for stem in _stems(name))
        choices = (
            [worker for worker, queues in self._workers.items() if queues & names],
            [self._homes.name(it) for it in found if self._directory.is_known(it)][:1],
            [worker for worker in self._workers if worker.startswith(stems)],
            [worker for worker, queues in self._workers.items() if not queues],
        )
        return next((fitting[0] for fitting in choices if len(fitting) == 1), None)


def _stems(name: str) -> list[str]:
    return services_of_backend(name.replace(".", "-")) if name else []


def link_front_doors(readings: Readings, probed: Mapping[str, str]) -> None:
    """A probed site that none of ours is or calls is taken to be ours, as the outside sees it.

    It depends on the services where requests enter, so that its failures are theirs.
    """
    edges = [subject for subject in readings if subject.caller] if probed else []
    called = {edge.service for edge in edges}
    serving = {edge.caller for edge in edges if "call_rate" in readings[edge]}
    entrances = sorted(serving - called)
    for address, site in probed.items():
        own = readings.get(Subject(site), {})
        is_ours = site in called or not own.keys().isdisjoint(("call_rate", "up"))
        if own and address.startswith("http") and not is_ours and len(entrances) <= _MOST_ENTRANCES:
            probes = next(iter(own.values())).values
            for entrance in entrances:
                readings[Subject(entrance, site)] = {LINK: Reading(probes * 0.0)}
