"""Starts, signals and stops the lab's processes."""

import json
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import httpx
import psycopg
from redis import Redis

from blamerank import BlamerankError, Lead
from blamerank.consumer.streams.private import running_url
from examples.testbed.hosts import HOSTS, SHOP, assign_ports, replicas, service_of
from examples.testbed.programs import CONFIG, Programs, require_programs
from examples.testbed.recorder import recording

_Result = TypeVar("_Result")


def wait_for(found: Callable[[], _Result | None], timeout_s: float) -> _Result | None:
    deadline = time.monotonic() + timeout_s
    while not (result := found()) and time.monotonic() < deadline:
        time.sleep(0.5)
    return result


class Lab:
    def __init__(self, programs: Programs) -> None:
        self.programs, self.folder = programs, programs.folder
        self.releases = dict.fromkeys(SHOP, 4)  # the minor version of each service
        self.http = httpx.Client(trust_env=False, timeout=30)
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def url(self, host: str) -> str:
        return self.programs.url(host)

    def start(self, *hosts: str, fault: str = "") -> None:
        """Start these side by side, and wait until each listens."""
        for host in hosts:
            self.switch(host, fault)
            version = f"1.{self.releases.get(service_of(host))}.0"
            with (self.folder / f"{host}.log").open("ab") as log:
                self._running[host] = subprocess.Popen(
                    self.programs.command(host),
                    env=self.programs.environment(host, version),
                    cwd=self.folder,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    process_group=0,  # so that Ctrl-C lets the run be saved first
                )
        for host in hosts:
            if not wait_for(partial(self._listens, host), 180):
                raise BlamerankError(f"{host} did not start: {self._last_words(host)}")

    def stop(self, host: str) -> None:
        # Told so, PostgreSQL ends its children at once, and blamerank its Redis.
        gentler = {"postgres": signal.SIGQUIT, "blamerank": signal.SIGTERM}
        self.signal(host, gentler.get(host, signal.SIGKILL))
        self._running[host].wait()
        del self._running[host]

    def signal(self, host: str, number: int) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._running[host].pid, number)

    def switch(self, host: str, fault: str) -> None:
        """Tell a process of the shop to misbehave, or with the empty string to stop it."""
        (self.folder / f"{host}.fault").write_text(fault)

    def roll_out(self, service: str, release: int, fault: str = "") -> None:
        """Replace the replicas one by one."""
        self.releases[service] = release
        for host in replicas(service):
            self.stop(host)
            self.start(host, fault=fault)
            time.sleep(5)  # for the proxy's checks to pass

    def alerts(self) -> list[dict[str, Any]]:
        """The alerts that Prometheus has firing."""
        alerts = self.http.get(f"{self.url('prometheus')}/api/v1/alerts").json()["data"]["alerts"]
        return [alert for alert in alerts if alert["state"] == "firing"]

    def redis_url(self) -> str:
        """The live blamerank's own Redis."""
        if url := running_url(self.folder / "blamerank-data"):
            return url
        raise BlamerankError(f"blamerank has stopped: {self._last_words('blamerank')}")

    def leads(self) -> list[Lead]:
        with Redis.from_url(self.redis_url()) as redis:
            entries: Any = redis.xrange("blamerank:leads")
        return [json.loads(fields[b"data"]) for _, fields in entries]

    def close(self) -> None:
        for host in reversed(list(self._running)):
            self.stop(host)
        self.http.close()

    def _listens(self, host: str) -> bool:
        if self._running[host].poll() is not None:
            raise BlamerankError(f"{host} has stopped: {self._last_words(host)}")
        try:
            if host == "postgres":
                psycopg.connect(self.programs.dsn("postgres"), dbname="postgres").close()
            elif host in ("prometheus", "blamerank"):
                path = "/-/ready" if host == "prometheus" else "/readyz"
                return self.http.get(self.url(host) + path).is_success
            elif HOSTS[host]:
                port = self.programs.ports[f"{host}:{HOSTS[host][0]}"]
                socket.create_connection(("127.0.0.1", port), 2).close()
        except (OSError, psycopg.OperationalError, httpx.TransportError):
            return False
        return True

    def _last_words(self, host: str) -> str:
        return (self.folder / f"{host}.log").read_text(errors="replace")[-1500:]


def _create_database(programs: Programs) -> None:
    with psycopg.connect(programs.dsn("postgres"), dbname="postgres", autocommit=True) as admin:
        admin.execute(f"CREATE ROLE shop LOGIN PASSWORD '{programs.password}'")
        admin.execute("CREATE DATABASE shop OWNER shop")
    with psycopg.connect(programs.dsn("shop")) as database:
        database.execute((CONFIG / "schema.sql").read_text())


@contextmanager
def running(
    saved: Path,
    *,
    live: bool = True,
    otel: bool = False,
    jaeger: bool = False,
    metrics: bool = True,
) -> Iterator[Lab]:
    """Everything up, on loopback, and gone afterwards. Spans, logs and alerts go into `saved`.

    With `live`, Alertmanager calls a `blamerank run`. That polls Prometheus if `metrics` is set
    and Jaeger if `jaeger` is, and with `otel` it is sent spans and logs.
    """
    optional = {host for host, wanted in (("blamerank", live), ("jaeger", jaeger)) if wanted}
    require_programs(optional)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="testbed-")))
        programs = Programs(folder, assign_ports(), optional)
        saved.mkdir(parents=True, exist_ok=True)
        lab = Lab(programs)
        forward_to = lab.url("blamerank") if live and otel else None
        stack.enter_context(recording(programs.ports["recorder:4318"], saved, forward_to))
        stack.callback(lab.close)
        programs.configure(polled=(optional & {"jaeger"}) | ({"prometheus"} if metrics else set()))
        lab.start("epmd")
        lab.start("postgres", "redis", "rabbitmq", *optional)
        _create_database(programs)
        lab.start(
            *(host for service in SHOP if service != "visitors" for host in replicas(service))
        )
        lab.start("haproxy", "alertmanager", *(host for host in HOSTS if "exporter" in host))
        # Prometheus comes last, so that what it holds begins with a system at work.
        lab.start("visitors", "prometheus")
        yield lab
