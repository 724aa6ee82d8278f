"""The leader's duty to notify: a collector and a sender for each target, and their metrics."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import structlog
from prometheus_client import CollectorRegistry, Counter, Gauge

from blamerank.consumer.notify.collector import Collector
from blamerank.consumer.notify.outbox import Outbox, stored_targets
from blamerank.consumer.notify.sender import Sender
from blamerank.consumer.notify.target import Target, http_client, named
from blamerank.consumer.settings import Settings
from blamerank.consumer.streams.connection import REDIS_ERRORS
from blamerank.consumer.streams.leader.lease import Lease
from blamerank.consumer.streams.tasks import cancel_all
from blamerank.consumer.text import flatten

_RESTART_S = 1.0
_REPORT_S = 0.5

Job = Callable[[], Awaitable[None]]


class Notifier:
    """Raises `BlamerankError` at once for a bad target, so a standby does not find out later."""

    def __init__(self, settings: Settings, registry: CollectorRegistry) -> None:
        self._settings = settings
        self._targets = [Target(name, config) for name, config in named(settings.notify).items()]
        # One each, so that no target waits for another's connections.
        self._clients = {target.name: http_client() for target in self._targets}
        labels = ["prefix", "target"]
        self._outcomes = Counter(
            "blamerank_notifications",
            "Messages sent, attempts failed and messages dropped.",
            [*labels, "outcome"],
            registry=registry,
        )
        self._up = Gauge(
            "blamerank_notify_up", "0 if the last attempt failed.", labels, registry=registry
        )
        self._waiting = Gauge(
            "blamerank_notify_waiting", "Messages not yet sent.", labels, registry=registry
        )

    async def prepare(self, lease: Lease) -> None:
        """Mark where new targets begin, before this leader adds a lead, and forget removed ones."""
        store, log = lease.store, structlog.get_logger(prefix=lease.store.keys.prefix)
        names = [target.name for target in self._targets_of(lease)]
        with suppress(*REDIS_ERRORS):  # leads matter more; each collector tries again, and logs
            last_lead = await store.last_id(store.keys.leads)
            for name in names:
                await Outbox(store, name, lease.token).open(last_lead)
            for name in set(await stored_targets(store)) - set(names):
                unsent = await Outbox(store, name, lease.token).remove()
                log.warning("forgetting a target that is no longer set", target=name, unsent=unsent)

    async def run(self, lease: Lease) -> None:
        """Collects and sends until cancelled. A failure in here does not end the leadership."""
        tasks, senders = [], []
        for target in self._targets_of(lease):
            log = structlog.get_logger(prefix=lease.store.keys.prefix, target=target.name)
            sender, jobs = self._jobs(lease, target)
            senders.append(sender)
            tasks += [asyncio.create_task(_keep_running(job, log)) for job in jobs]
        try:
            await asyncio.Event().wait()
        finally:
            stopping = asyncio.create_task(_stop(tasks, senders))
            while not stopping.done():  # it is brief, and this task may be cancelled again
                with suppress(asyncio.CancelledError):
                    await asyncio.shield(stopping)

    def _targets_of(self, lease: Lease) -> list[Target]:
        prefix = lease.store.keys.prefix
        return [t for t in self._targets if prefix in (t.config.only_prefixes or [prefix])]

    def _jobs(self, lease: Lease, target: Target) -> tuple[Sender, list[Job]]:
        prefix, outbox = lease.store.keys.prefix, Outbox(lease.store, target.name, lease.token)
        counters = {
            outcome: self._outcomes.labels(prefix, target.name, outcome)
            for outcome in ("sent", "failed", "dropped")
        }
        sender = Sender(prefix, target, outbox, lambda outcome: counters[outcome].inc())

        def on_queued(dropped: int) -> None:
            counters["dropped"].inc(dropped)
            sender.wake.set()

        link_to = partial(self._settings.page_url, prefix)
        return sender, [
            Collector(lease.store, target, outbox, link_to, on_queued).run,
            partial(sender.run, self._clients[target.name]),
            partial(self._report, outbox, prefix, target.name),
        ]

    async def _report(self, outbox: Outbox, *labels: str) -> None:
        try:
            while True:
                status = await outbox.status()
                self._up.labels(*labels).set(not status.problem)
                self._waiting.labels(*labels).set(status.waiting)
                await asyncio.sleep(_REPORT_S)
        finally:  # only the leader knows, and old values would mislead
            self._up.remove(*labels)
            self._waiting.remove(*labels)


async def _stop(tasks: list[asyncio.Task[None]], senders: list[Sender]) -> None:
    await cancel_all(tasks)
    await asyncio.gather(*(sender.finish() for sender in senders))


async def _keep_running(job: Job, log: structlog.BoundLogger) -> None:
    logged = ""
    while True:
        try:
            await job()
        except Exception as error:
            problem = flatten(str(error) or type(error).__name__)
            # When another worker has taken over, the leadership finds out by itself, and says so.
            if problem != logged and "FENCED" not in problem:
                is_bug = not isinstance(error, REDIS_ERRORS)
                log.warning("notifying was interrupted", problem=problem, exc_info=is_bug)
            logged = problem
        await asyncio.sleep(_RESTART_S)
