"""What is done to the lab: faults, and harmless events for between them."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from typing import NamedTuple

import psycopg
from redis import Redis, ResponseError

from examples.testbed.hosts import replicas, service_of
from examples.testbed.lab import Lab


@contextmanager
def _repeating(step: Callable[[], object]) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        while not done.is_set():
            step()

    (thread := threading.Thread(target=repeat)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@contextmanager
def _lock(table: str, lab: Lab, _: str) -> Iterator[None]:
    """A migration takes a table and does not commit."""
    with psycopg.connect(lab.programs.dsn("postgres"), application_name="migration") as database:
        database.execute(f"LOCK TABLE {table}")
        yield


@contextmanager
def _connections(lab: Lab, _: str) -> Iterator[None]:
    """A script leaks connections, and takes each one that comes free."""

    def leak() -> None:
        try:
            held.enter_context(psycopg.connect(lab.programs.dsn("shop"), application_name="report"))
        except psycopg.OperationalError:
            time.sleep(1)

    with ExitStack() as held, _repeating(leak):
        yield


@contextmanager
def _memory(lab: Lab, _: str) -> Iterator[None]:
    """A script fills Redis, which by default evicts nothing."""

    def fill() -> None:
        # A short command that takes 2 MB. A long one would be refused while small ones still fit.
        with suppress(ResponseError):
            redis.setrange(f"export:{time.time()}", 2_000_000, "x")
        time.sleep(0.2)

    with Redis("127.0.0.1", lab.programs.ports["redis:6379"]) as redis:
        with _repeating(fill):
            yield
        redis.delete(*redis.scan_iter("export:*"))


@contextmanager
def _crash(lab: Lab, host: str) -> Iterator[None]:
    for own in replicas(host):
        lab.stop(own)
    yield
    lab.start(*replicas(host))


@contextmanager
def _pause(lab: Lab, host: str) -> Iterator[None]:
    lab.signal(host, signal.SIGSTOP)
    yield
    lab.signal(host, signal.SIGCONT)


def _throttle(lab: Lab, host: str) -> AbstractContextManager[None]:
    """The process runs only in short turns, as when it is starved of CPU."""

    def turn() -> None:
        with _pause(lab, host):
            time.sleep(1.2)
        time.sleep(0.08)

    return _repeating(turn)


@contextmanager
def _switch(fault: str, lab: Lab, name: str) -> Iterator[None]:
    for host in replicas(name):
        lab.switch(host, fault)
    yield
    for host in replicas(name):
        lab.switch(host, "")


@contextmanager
def _bad_deploy(bug: str, lab: Lab, service: str) -> Iterator[None]:
    good = lab.releases[service]
    lab.roll_out(service, good + 1, bug)
    yield
    lab.roll_out(service, good)


_KINDS: dict[str, Callable[[Lab, str], AbstractContextManager[None]]] = {
    "lock": partial(_lock, "products"),
    "lock-stock": partial(_lock, "stock"),
    "connections": _connections,
    "memory": _memory,
    "crash": _crash,
    "pause": _pause,
    "throttle": _throttle,
    **{name: partial(_switch, name) for name in ("errors", "delay", "route", "stuck")},
    "surge": lambda lab, _: _switch("surge", lab, "visitors"),
    "deploy": partial(_bad_deploy, "errors"),
    "slow-deploy": partial(_bad_deploy, "delay"),
}


class Fault(NamedTuple):
    kind: str
    target: str  # a service, or one replica of it

    @property
    def causes(self) -> list[str]:
        """The names that count as right. A surge has no culprit but the places where it enters."""
        return [service_of(self.target), *(["storefront"] if self.kind == "surge" else [])]

    def injected(self, lab: Lab) -> AbstractContextManager[None]:
        return _KINDS[self.kind](lab, self.target)


_TARGETS = {
    "lock": ["postgres"],
    "lock-stock": ["postgres"],
    "connections": ["postgres"],
    "memory": ["redis"],
    "crash": ["postgres", "redis", "rabbitmq", "cart", "inventory", "checkout", "mailer"],
    "pause": ["redis", "inventory", "cart", "catalog-1"],
    "throttle": ["catalog-2", "storefront-1"],
    "errors": ["api.paygate.example", "catalog-1", "inventory"],
    "delay": ["api.paygate.example", "cart"],
    "route": ["catalog", "cart"],
    "stuck": ["mailer"],
    "surge": ["haproxy"],
    "deploy": ["catalog", "checkout", "storefront"],
    "slow-deploy": ["inventory"],
}
FAULTS = [Fault(kind, target) for kind, targets in _TARGETS.items() for target in targets]


def _deploy(lab: Lab, service: str) -> None:
    lab.roll_out(service, lab.releases[service] + 2)  # odd releases are the bad ones


def _restart(lab: Lab, host: str) -> None:
    lab.stop(host)
    lab.start(host)


def _batch(lab: Lab, _: str) -> None:
    """A nightly report: one long transaction that writes much and blocks nobody."""
    with psycopg.connect(lab.programs.dsn("postgres"), application_name="nightly") as database:
        database.execute("CREATE TEMPORARY TABLE report (line text)")
        for _part in range(20):
            database.execute(
                "INSERT INTO report SELECT md5(n::text) FROM generate_series(1, 2e4) n"
            )
            time.sleep(1)


def _warm_cache(lab: Lab, _: str) -> None:
    """A job caches 4 MB in Redis for a minute."""
    with Redis("127.0.0.1", lab.programs.ports["redis:6379"]) as redis:
        for page in range(400):
            redis.set(f"page:{page}", bytes(10_000), ex=60)
            time.sleep(0.02)


class Harmless(NamedTuple):
    kind: str
    target: str

    def happen(self, lab: Lab) -> None:
        kinds = {"deploy": _deploy, "restart": _restart, "batch": _batch, "cache": _warm_cache}
        kinds[self.kind](lab, self.target)


# Only what has a second replica, or no caller, can be replaced with nobody the worse for it.
HARMLESS = [
    *(Harmless("deploy", service) for service in ("storefront", "catalog", "mailer")),
    *(Harmless("restart", host) for host in ("catalog-2", "mailer", "redis-exporter")),
    Harmless("batch", "postgres"),
    Harmless("cache", "redis"),
]
