"""The geometry of an incident page's figures. The template draws them as inline SVG."""

from collections import defaultdict
from typing import NamedTuple

from consumer.leads import Chart, IncidentView
from consumer.text import flatten, format_time, format_value

CHART_WIDTH, CHART_HEIGHT, _TOP, _BOTTOM = 340, 130, 16, 18
NODE_HEIGHT, _ROW, _GUTTER, _CHAR = 24, 32, 44, 7.3


class Mark(NamedTuple):
    kind: str
    x: float


class Plot(NamedTuple):
    title: str
    points: str
    marks: list[Mark]
    high: str
    low: str
    start: str
    end: str


def plot(chart: Chart, view: IncidentView) -> Plot:
    times, values, onset = chart["times"], chart["values"], view["lead"]["onset"]
    moments = [("alert", view["opened"])] + [("onset", onset)] * (onset is not None)
    moments += [("deploy", c["ts"]) for c in view["changes"] if chart["service"] in c["services"]]
    start, end = times[0], max(times[-1], view["opened"])
    end += 0.02 * (end - start) or 1.0
    low, high = min(0.0, *values), max(values)

    def x(ts: float) -> float:
        return round(CHART_WIDTH * (ts - start) / (end - start), 1)

    def y(value: float) -> float:
        return round(
            _TOP
            + (CHART_HEIGHT - _TOP - _BOTTOM)
            * ((high - value) / (high - low) if high > low else 1),
            1,
        )

    return Plot(
        title=f"{' → '.join(chart['edge'] or [chart['service']])}: {chart['kpi']}",
        points=" ".join(f"{x(ts)},{y(value)}" for ts, value in zip(times, values, strict=True)),
        marks=[Mark(kind, x(ts)) for kind, ts in moments if ts is not None and start <= ts <= end],
        high=format_value(high, chart["unit"]),
        low=format_value(low, chart["unit"]),
        start=format_time(start)[11:16],
        end=format_time(max(times[-1], view["opened"]))[11:16],
    )


class Node(NamedTuple):
    name: str
    label: str
    role: str
    x: float
    y: float
    width: float


class Link(NamedTuple):
    role: str
    curve: str


class Diagram(NamedTuple):
    nodes: list[Node]
    links: list[Link]
    width: float
    height: float


def diagram(view: IncidentView) -> Diagram:
    """Callers to the left of their callees, and the blamed path along the top."""
    lead, pairs = view["lead"], [(a, b) for a, b in view["edges"] if a != b]
    top = lead["candidates"][0] if lead["candidates"] and lead["status"] == "ranked" else None
    roles = dict.fromkeys(top["path"] if top else (), "path") | dict.fromkeys(
        lead["symptoms"], "symptom"
    )
    roles |= {top["service"]: "suspect"} if top else {}
    hops = {(h["caller"], h["callee"]): h["supported"] for h in (top["hops"] if top else ())}

    callers = defaultdict(list)
    for caller, callee in pairs:
        callers[callee].append(caller)
    nodes: dict[str, Node] = {}
    left = 2.0
    for column in _columns(pairs, {*roles, *(name for pair in pairs for name in pair)}):

        def place(name: str) -> tuple[bool, float, str]:
            placed = [nodes[caller].y for caller in callers[name] if caller in nodes]
            return name not in roles, sum(placed) / max(len(placed), 1), name

        labels = {name: flatten(name, 28) for name in sorted(column, key=place)}
        width = round(16 + _CHAR * max(map(len, labels.values())))
        for row, (name, label) in enumerate(labels.items()):
            nodes[name] = Node(name, label, roles.get(name, ""), left, 2 + row * _ROW, width)
        left += width + _GUTTER

    links = []
    for pair in sorted(pairs, key=lambda pair: pair in hops):
        a, b = nodes[pair[0]], nodes[pair[1]]
        x1, y1, y2 = a.x + a.width, a.y + NODE_HEIGHT / 2, b.y + NODE_HEIGHT / 2
        role = "" if pair not in hops else "blamed" if hops[pair] else "blamed unsupported"
        links.append(
            Link(role, f"M{x1},{y1} C{x1 + _GUTTER / 2},{y1} {b.x - _GUTTER / 2},{y2} {b.x},{y2}")
        )
    height = max((node.y for node in nodes.values()), default=0) + NODE_HEIGHT + 2
    return Diagram(list(nodes.values()), links, max(left - _GUTTER + 2, 1), height)


def _columns(pairs: list[tuple[str, str]], names: set[str]) -> list[list[str]]:
    """Each service after all its callers; a cycle is broken at its first name."""
    columns, waiting = [], set(names)
    while waiting:
        called = {callee for caller, callee in pairs if caller in waiting}
        columns.append(sorted(waiting - called) or [min(waiting)])
        waiting.difference_update(columns[-1])
    return columns
