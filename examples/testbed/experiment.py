"""A run: calm, something harmless and a fault, over and over, saved after each fault."""

import random
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import TypeVar

from examples.testbed import capture
from examples.testbed.capture import FirstAlert, Happened, Injected, Labels
from examples.testbed.faults import FAULTS, HARMLESS, Fault
from examples.testbed.hosts import service_of
from examples.testbed.lab import Lab, wait_for

_Item = TypeVar("_Item")
_ALERT_TIMEOUT_S = 150.0
_HOLD_S = 20.0  # after the alert, for Alertmanager to send it and blamerank to answer


def shuffled(items: Sequence[_Item], seed: int) -> Iterator[_Item]:
    """Without end, and each item once before any comes again."""
    rng = random.Random(seed)
    while True:
        yield from rng.sample(items, len(items))


def planned_faults(seed: int, skip: int, count: int) -> Iterator[Fault]:
    return islice(shuffled(FAULTS, seed), skip, skip + count)


def typed_faults() -> Iterator[Fault]:
    print(f"Faults: {', '.join(' '.join(fault) for fault in FAULTS)}.")
    print(
        "Type one after a few minutes of baseline. It lasts until it alerts. Ctrl-D ends the lab."
    )
    for line in sys.stdin:
        kind, _, name = line.strip().partition(" ")
        matches = (it for it in FAULTS if name in (it.target, service_of(it.target)))
        if fault := next((it for it in matches if it.kind == kind), None):
            yield fault
        else:
            print("expected one of the faults above, such as: lock postgres")


class Experiment:
    def __init__(self, lab: Lab, saved: Path, seed: int) -> None:
        self.lab, self.saved = lab, saved
        self.labels = Labels(seed, time.time(), time.time())
        self._rng, self._harmless = random.Random(seed), shuffled(HARMLESS, seed)

    def calm(self, seconds: float) -> None:
        """Wait so long since the last fault. A harmless event comes in the second half."""
        until = self._calm_since() + seconds
        time.sleep(max(0.0, until - self._rng.uniform(0, seconds / 2) - time.time()))
        event, started = next(self._harmless), time.time()
        event.happen(self.lab)
        self.labels.harmless.append(Happened(*event, started, time.time()))
        time.sleep(max(0.0, until - time.time()))

    def inject(self, fault: Fault) -> Injected:
        """Keep the fault up until it has raised an alert, then mend it."""
        started = time.time()
        with fault.injected(self.lab):
            alert = wait_for(lambda: self._first_alert(started), _ALERT_TIMEOUT_S)
            time.sleep(_HOLD_S)
        injected = Injected(*fault, fault.causes, self._calm_since(), started, time.time(), alert)
        self.labels.faults.append(injected)
        return injected

    def save(self) -> None:
        self.labels.ended = time.time()
        answer = self.lab.http.post(f"{self.lab.url('prometheus')}/api/v1/admin/tsdb/snapshot")
        snapshot = self.lab.folder / "tsdb/snapshots" / answer.json()["data"]["name"]
        leads = self.lab.leads() if "blamerank" in self.lab.programs.optional else None
        capture.save(self.saved, self.labels, snapshot, leads)
        shutil.rmtree(snapshot)

    def _calm_since(self) -> float:
        return self.labels.faults[-1].ended if self.labels.faults else self.labels.started

    def _first_alert(self, started: float) -> FirstAlert | None:
        """What an earlier fault left firing does not count."""
        for alert in sorted(self.lab.alerts(), key=lambda alert: alert["labels"]["alertname"]):
            if datetime.fromisoformat(alert["activeAt"]).timestamp() >= started:
                return FirstAlert(alert["labels"].pop("alertname"), time.time(), alert["labels"])
        return None
