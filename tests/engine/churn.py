"""One-off jobs by the thousand, with series, conditions, logs and spans, and then a real fault.

The long form, a month: python -m tests.engine.churn
"""

import heapq
import resource

import pytest

from blamerank.consumer.engine import checkpoint
from blamerank.consumer.engine.engine import Engine
from blamerank.consumer.engine.limits import Refusal
from blamerank.consumer.events import Condition, Edge, Log, Sample
from blamerank.consumer.simulation.shop import leaking_deploy
from blamerank.consumer.sources.traces.entities import Entities
from blamerank.consumer.sources.traces.examples import Examples
from blamerank.consumer.sources.traces.fold import Fold
from blamerank.consumer.sources.traces.spans import CLIENT, SERVER
from tests.helpers import leads_of
from tests.traces.spans import NAMES, T0, as_otlp, read, span

FAULT = leaking_deploy().events()
START = min(event.ts for event in FAULT if isinstance(event, Sample))
ERRORS = ["no space left", "the lock is held by another run", "cannot parse the input file given"]


def churn(start, end, per_hour=500):
    """Jobs that each have a pod, a few series, an edge, a condition and three kinds of error."""
    for n in range(round((end - start) * per_hour / 3600)):
        ts = start + n * 3600 / per_hour
        job = f"job-{ts:.0f}"
        yield Sample(ts, job, {"cpu": 0.1, "memory": 1e8}, instance=f"{job}-pod", node="ci")
        yield Edge(ts, job, "registry", kpis={"call_rate": 1.0})
        yield Condition(ts, job, "Completed", f"{job}-pod")
        yield from (Log(ts, job, error, "error", count=3) for error in ERRORS)


def traced(jobs, fold, end):
    """The events of one trace from each job. They end in bunches, as every step takes time."""
    spans = []
    for job in jobs:
        root = span(job.service, SERVER, job.ts // 300 * 300 - T0, 2.0, name="run")
        spans += [root, span(job.service, CLIENT, root.start, 1.0, root, server_address="registry")]
    fold.add(read(as_otlp(spans))[0])
    return fold.advance(end)


def wear(engine, hours):
    """Feed it the hours before the fault. Yields their count after each."""
    fold, first = Fold(Entities(NAMES), Examples()), START - (hours + 1) * 3600
    for hour in range(1, hours + 1):
        start, end = first + (hour - 1) * 3600, first + hour * 3600
        events = list(churn(start, end))
        folded = traced([it for it in events if isinstance(it, Sample)], fold, end)
        assert folded and not fold.left_out.total()
        for event in heapq.merge(events, folded, key=lambda event: event.ts):
            outputs = engine.apply(event)
            assert not outputs, outputs
        yield hour


def sizes(engine):
    """The names, series and edges that it holds, and the kB of its checkpoint."""
    system = engine.system
    stores = system.cluster.names, system.windows.rows, system.topology
    return [*map(len, stores), len(checkpoint.dump(engine)) // 1000]


def assert_ranks_as_a_fresh_engine(engine):
    engine = checkpoint.load(checkpoint.dump(engine))
    outputs = [output for event in FAULT for output in engine.apply(event)]
    assert not any(isinstance(output, Refusal) for output in outputs)
    [worn], [fresh] = outputs[0]["candidates"][:1], leads_of(FAULT)[0]["candidates"][:1]
    assert (worn["service"], worn["confidence"]) == (fresh["service"], fresh["confidence"])
    assert worn["score"] == pytest.approx(fresh["score"], rel=0.05)


if __name__ == "__main__":
    engine, peaks = Engine(), []
    for hour in wear(engine, 30 * 24):
        if hour % 120 == 0:
            held = "{} names, {} series, {} edges, a checkpoint of {} kB".format(*sizes(engine))
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
            print(f"day {hour // 24}: {held}; peak {peaks[-1]:.0f} MiB", flush=True)
    assert peaks[-1] < 1.02 * peaks[len(peaks) // 2 - 1], "memory grew in the second half"
    assert_ranks_as_a_fresh_engine(engine)
    print("The fault is then ranked as by a fresh engine.")
