"""A worker: for each of its prefixes it is either the leader, or stands by to take over."""

import asyncio
import os
import socket
import time
import uuid
from contextlib import suppress

import structlog

from blamerank.consumer.engine.engine import Engine
from blamerank.consumer.errors import BlamerankError
from blamerank.consumer.settings import Settings
from blamerank.consumer.streams.connection import REDIS_ERRORS, Connection, will_pass
from blamerank.consumer.streams.leader.leadership import Duty, Leadership
from blamerank.consumer.streams.leader.lease import Lease, LeaseLostError
from blamerank.consumer.streams.leader.metrics import Metrics
from blamerank.consumer.streams.store import Store
from blamerank.consumer.text import flatten

_RETRY_S = 0.2
_HANDOVER_S = 2.0  # long enough for a standby to take the prefix and report its new load
_HUNG_S = 60.0


class Worker:
    def __init__(self, connection: Connection, settings: Settings) -> None:
        self.stores = {prefix: Store(connection, prefix) for prefix in settings.served}
        self.metrics = Metrics()
        self.duties: list[Duty] = []
        self.name = f"{socket.gethostname()}-{os.getpid()}-{uuid.uuid4().hex[:6]}"
        self._settings = settings
        self._stopping = asyncio.Event()
        self._leaderships: dict[str, Leadership] = {}
        self._states = dict.fromkeys(self.stores, "starting")
        self._looped_at: dict[str, float] = {}
        self._handed_over_at = 0.0
        for prefix in self.stores:
            self.metrics.on_standby(prefix)

    def stop(self) -> None:
        self._stopping.set()

    @property
    def stopping(self) -> bool:
        return self._stopping.is_set()

    @property
    def ready(self) -> bool:
        return not self.stopping and set(self.states().values()) <= {"leader", "standby"}

    def states(self) -> dict[str, str]:
        """Per prefix: `leader` or `standby` when it is ready, else why it is not."""
        return self._states | {
            prefix: "leader" if leadership.recovered else "recovering"
            for prefix, leadership in self._leaderships.items()
        }

    def engine_of(self, prefix: str) -> Engine | None:
        """If this worker leads the prefix. It may only be read on the engine's thread."""
        leadership = self._leaderships.get(prefix)
        return leadership.engine if leadership and leadership.recovered else None

    def hung(self) -> list[str]:
        """The prefixes whose loop has stopped turning. Waiting for Redis is no hang."""
        active_at = self._looped_at | {
            prefix: leadership.lease.renewed_at for prefix, leadership in self._leaderships.items()
        }
        return [prefix for prefix, at in active_at.items() if time.monotonic() - at > _HUNG_S]

    async def run(self) -> None:
        """Until `stop`. Raises on any failure that waiting cannot cure."""
        tasks = [asyncio.create_task(self._serve(prefix)) for prefix in self.stores]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
        finally:
            self.stop()
            results = await asyncio.gather(*tasks, return_exceptions=True)
        for result in results:
            if isinstance(result, BaseException):
                raise result

    async def _serve(self, prefix: str) -> None:
        log = structlog.get_logger(prefix=prefix)
        while not self.stopping:
            self._looped_at[prefix] = time.monotonic()
            state, wait_s = "standby", _RETRY_S
            lease = Lease(self.stores[prefix], self.name, self._settings.lease_s)
            try:
                if attempts := await lease.acquire(len(self._leaderships)):
                    log.info("became the leader", worker=self.name)
                    await self._run_as_leader(lease, attempts)
                    wait_s = _HANDOVER_S
            except LeaseLostError as reason:
                log.warning("lost the lease", reason=str(reason))
                state, wait_s = "recovering", 0.01
            except REDIS_ERRORS as error:
                problem = flatten(str(error) or type(error).__name__)
                if not will_pass(error):
                    raise BlamerankError(f"Redis refuses the prefix {prefix}: {problem}") from None
                state = "waiting for Redis"
                if self._states[prefix] != state:
                    log.warning(state, error=problem)
            if state == "standby" and self._states[prefix] != "standby" and not self.stopping:
                log.info("standing by", worker=self.name)
            self._states[prefix] = state
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), wait_s)

    async def _run_as_leader(self, lease: Lease, attempts: int) -> None:
        prefix = lease.store.keys.prefix
        leadership = self._leaderships[prefix] = Leadership(
            lease, self._settings, self.metrics, self.duties
        )
        self._states[prefix] = "recovering"
        self.metrics.leader.labels(prefix).set(1)
        try:
            await leadership.run(attempts, lambda: self.stopping or self._should_hand_over(lease))
        finally:
            del self._leaderships[prefix]
            self.metrics.on_standby(prefix)

    def _should_hand_over(self, lease: Lease) -> bool:
        """Prefixes spread out, one at a time, until no standby holds two fewer than this worker."""
        load = lease.status.standby_load
        if (
            not 0 <= load <= len(self._leaderships) - 2
            or time.monotonic() - self._handed_over_at < _HANDOVER_S
        ):
            return False
        self._handed_over_at = time.monotonic()
        return True
