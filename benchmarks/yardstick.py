"""Prints the figures that `release` compares, as JSON. It uses only what 0.2 has too."""

import json
import time
from statistics import median

from benchmarks import harness
from benchmarks.streams import storm
from blamerank.consumer.cli.compiling import ensure_compiled
from blamerank.consumer.engine import checkpoint
from blamerank.consumer.engine.engine import Engine

_LARGE_SYSTEM = 4500  # services of six series each


def checkpoint_seconds() -> float:
    engine = harness.fed(Engine(), harness.faulty_system(_LARGE_SYSTEM, 2 * harness.SAMPLES))
    seconds = []
    for _ in range(3):
        started = time.process_time()
        checkpoint.dump(engine)
        seconds.append(time.process_time() - started)
    return median(seconds)


def storm_seconds() -> float:
    with harness.redis_server() as (url, redis), harness.service(url, "p"):
        harness.feed(redis, "p", harness.faulty_system(50))
        return median(storm(redis, "p"))


if __name__ == "__main__":
    ensure_compiled("default")
    engine = harness.fed(Engine(), harness.faulty_system(50))
    figures = {
        "alert to lead at 50 services": harness.time_to_lead(engine, 500),
        "the median of 1,000 alerts at once": storm_seconds(),
        "CPU for a checkpoint of 27,000 series": checkpoint_seconds(),
    }
    print(json.dumps(figures))
