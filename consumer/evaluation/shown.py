"""Where the first suspect is wrong: whether a reader is still shown a fact about the cause."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from blamerank.consumer.engine.engine import Engine
from blamerank.consumer.engine.state.system import Snapshot
from blamerank.consumer.events import Alert, Change, Edge, Event, Sample
from blamerank.consumer.incident_view import IncidentView
from blamerank.consumer.render.lookups import what_moved
from blamerank.consumer.render.moved import States
from blamerank.consumer.text import mention
from blamerank.scoring.ranker import RankerInput
from blamerank.scoring.signals import NO_KIND, SIGNALS


class Shown(NamedTuple):
    """`detected`: some detector found a fact of the cause, however weak."""

    detected: bool
    in_prompt: bool
    in_what_moved: bool  # on its first page


def shown(view: IncidentView, cause: str) -> Shown:
    """Judged from the texts themselves. Being named, as in a path, is not a fact."""
    name = re.escape(mention(cause))
    no_fact = "path |no path|it is the alerting"
    as_suspect = rf"^\d+\. {name}(?: in \S+|, an outside host)? \([^)]*\): (?!{no_fact})"
    as_other = rf"^Also \w+: (?:.*; )?{name} "
    return Shown(
        States(view).of(cause) == "moved",
        bool(re.search(f"{as_suspect}|{as_other}", view["lead"]["prompt"], re.MULTILINE)),
        bool(re.search(f"^{name}: ", what_moved(view, "", "", "", 1, ""), re.MULTILINE)),
    )


def shown_by_replay(snapshot: Snapshot, inputs: RankerInput, cause: str) -> Shown | None:
    """For perturbed inputs, which have no names to word a lead with. None if that lead is right."""
    engine, request = Engine(), snapshot.request
    for event in sorted(_as_events(snapshot, inputs), key=lambda event: event.ts):
        engine.apply(event)
    symptom, kpi = (
        next(iter(request.symptoms), None),
        SIGNALS[request.family].kpi if request.family != NO_KIND else None,
    )
    engine.apply(Alert(request.now, "a", "Replayed", symptom, starts_at=request.began, kpi=kpi))
    [view], _ = engine.take_views()
    is_right = [c["service"] for c in view["lead"]["candidates"][:1]] == [cause]
    return None if is_right else shown(view, cause)


def _as_events(snapshot: Snapshot, inputs: RankerInput) -> Iterator[Event]:
    now, graph, series = snapshot.request.now, inputs.graph, inputs.series
    names = snapshot.names + [f"added-{n}" for n in range(graph.size - len(snapshot.names))]
    rows: dict[tuple[float, int, int], dict[str, float]] = defaultdict(dict)
    taken = Counter[tuple[int, int, int]]()
    columns = (series.service.tolist(), series.edge.tolist(), series.kind.tolist())
    for i, key in enumerate(zip(*columns, strict=True)):
        service, edge, kind = key
        kpi = (SIGNALS[kind].kpi or "unknown") + f"_{taken[key]}" * bool(taken[key])
        taken[key] += 1
        samples = slice(series.starts[i], series.starts[i + 1])
        for ts, value in zip(
            series.times[samples].tolist(), series.values[samples].tolist(), strict=True
        ):
            rows[now + ts, service, edge][kpi] = value
    for caller, callee in zip(graph.callers, graph.callees, strict=True):
        yield Edge(0.0, names[caller], names[callee])
    for (ts, service, edge), kpis in rows.items():
        name = names[service]
        yield (
            Sample(ts, name, kpis)
            if edge < 0
            else Edge(ts, names[graph.callers[edge]], name, kpis=kpis)
        )
    for n, (service, ts) in enumerate(
        zip(inputs.changes.service, inputs.changes.time.tolist(), strict=True)
    ):
        yield Change(now + ts, str(n), "deploy", (names[service],))


def summary(misses: Sequence[Shown]) -> dict[str, int]:
    """The last two counts are of the misses whose cause was detected."""
    detected = [miss for miss in misses if miss.detected]
    return {
        "misses": len(misses),
        "detected": len(detected),
        "in_prompt": sum(miss.in_prompt for miss in detected),
        "in_what_moved": sum(miss.in_what_moved for miss in detected),
    }
