"""A live testbed on loopback. From the checkout: python -m examples.testbed"""

import random
import signal
import subprocess
import sys
import time
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from blamerank import BlamerankError
from examples.testbed.bed import CALLS, FAULTS, Bed, running

SERVICES = [name for name in CALLS if name != "user"]


def true_path(service: str) -> list[str]:
    caller = next(name for name in CALLS if service in CALLS[name])
    return [service] if caller == "user" else [service, *true_path(caller)]


def score(bed: Bed, faults: int, calm_s: float) -> None:
    """Each fault comes with a harmless deploy of another service, just after it starts."""
    rng, right, grounded = random.Random(0), 0, 0
    for kind in islice(cycle(FAULTS), faults):
        service, other = rng.sample(SERVICES, 2)
        time.sleep(calm_s)
        started = time.time()
        bed.inject(kind, service)
        time.sleep(3)
        bed.announce_deploy(other)
        try:
            top = bed.first_lead_after(started)["candidates"][0]
            found, path, confidence = top["service"], top["path"], str(top["confidence"])
        except (BlamerankError, IndexError):
            found, path, confidence = "no lead", [], "-"
        bed.heal(service)
        right += found == service
        grounded += path == true_path(service)
        print(
            f"{kind:7} on {service:10} first lead: {found} ({confidence}), path {path}", flush=True
        )
    print(f"AC@1 {right}/{faults}, correct paths {grounded}/{faults}")


def steer(bed: Bed) -> None:
    print(f"Incidents: {bed.url('blamerank')}/incidents   Prometheus: {bed.url('prometheus')}")
    print(f"Faults: {', '.join(FAULTS)}. Services: {', '.join(SERVICES)}.")
    print("After half a minute of baseline, type FAULT SERVICE, or heal SERVICE. Ctrl-D ends it.")
    for line in sys.stdin:
        kind, _, service = line.strip().partition(" ")
        try:
            if service not in SERVICES or kind not in (*FAULTS, "heal"):
                raise BlamerankError("expected something like: delay payment")
            bed.heal(service)
            if kind != "heal":
                started = time.time()
                bed.inject(kind, service)
                print(bed.first_lead_after(started)["prompt"])
        except BlamerankError as error:
            print(error)


def main(
    faults: Annotated[int, typer.Option(help="Inject this many faults and score the leads.")] = 0,
    calm: Annotated[float, typer.Option(help="Seconds of calm before each.")] = 60.0,
    record: Annotated[Path | None, typer.Option(help="Save the run as a recording.")] = None,
) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop the servers either way
    try:
        with TemporaryDirectory(prefix="testbed-") as folder, running(Path(folder)) as bed:
            if faults:
                score(bed, faults, calm)
            else:
                steer(bed)
            if record:
                command = ["-m", "blamerank", "record", str(record), "--redis", bed.redis_url]
                subprocess.run([sys.executable, *command], check=True)
    except BlamerankError as error:
        sys.exit(f"testbed: {error}")


if __name__ == "__main__":
    typer.run(main)
