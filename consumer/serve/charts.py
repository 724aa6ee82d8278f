"""The geometry of an incident's charts, in percent of the plot, so that they fit any width."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from blamerank.consumer.incident_view import Chart, IncidentView, is_investigation, suspects_of
from blamerank.consumer.leads import Candidate, ChangeRef, Evidence
from blamerank.consumer.render.wording import began, is_silence

_MOVE_SHARE = 0.6  # of the plot's height, at least; values further out are cut off
_GAP_STEPS = 1.75  # samples further apart than this many of their usual steps are not joined
_MIN_BASELINE_S, _MIN_BASELINE_POINTS = 300.0, 15
_TICK_STEPS_S = (30, 60, 120, 180, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400)
_MAX_TICKS = 5
_MAX_LANES = 3  # rows of labels above the plot
_NAME_LETTERS = 8  # of a service in a label; a longer name stands below the plot
_LETTER_WIDTH = 3.0  # of a label on the narrowest plot, in percent
_LABEL_HEIGHT = 19.0  # of a level, in percent


class Mark(NamedTuple):
    """A moment, as a vertical line. Its label is in row `lane`, or in none if that is -1."""

    kind: str
    label: str
    ts: float
    x: float
    lane: int
    leftward: bool


class Level(NamedTuple):
    """A labelled value. `role` is `before`, `after`, or empty for an end of the axis."""

    role: str
    value: float
    y: float


class Plot(NamedTuple):
    chart: Chart
    suspect: str | None  # whom it is evidence against; None for the symptom's own series
    evidence: Evidence | None
    line: str  # an SVG path
    gaps: list[tuple[float, float]]  # left edge and width
    levels: list[Level]
    ticks: list[tuple[float, float]]  # time and x
    marks: list[Mark]
    unnamed: list[ChangeRef]  # those of other services, where no label says whose they were
    cut_off: list[float]  # the extremes that lie outside the plot


class _Scale(NamedTuple):
    """Maps `start` to 0 and `end` to 100."""

    start: float
    end: float

    def __call__(self, value: float) -> float:
        return round(100.0 * (value - self.start) / (self.end - self.start), 2)


def plots(view: IncidentView) -> list[Plot]:
    return [plot_of(chart, view) for chart in view["charts"] if chart["times"]]


def claims_of(top: Candidate, drawn: list[Plot]) -> list[Plot]:
    """Its own plots. If nothing of its own moved, the first that shows the harm along its path."""
    own = [plot for plot in drawn if plot.suspect == top["service"]]
    along = [plot for name in top["path"] for plot in drawn if plot.chart["service"] == name]
    return own or along[:1]


def shows(plot: Plot, name: str | None) -> bool:
    """Whether it is of the entity's series, or of its calls and no evidence against another."""
    is_of_its_calls = name in (plot.chart["edge"] or ()) and plot.suspect in (None, name)
    return plot.chart["service"] == name or is_of_its_calls


def plot_of(chart: Chart, view: IncidentView, shift: Evidence | None = None) -> Plot:
    """It marks the levels of `shift`, or else of the suspect's evidence that it shows."""
    suspects = suspects_of(view["lead"])
    suspect, evidence = _claim(chart, suspects)
    evidence = shift or evidence
    changes = _changes_for(chart, view, [*suspects[:1], *filter(None, [suspect])])
    onset = view["lead"]["onset"]
    silent = suspect is not None and any(map(is_silence, suspect["evidence"]))
    end = max(chart["times"][-1], view["lead"]["ts"] if silent else view["opened"])
    # Framing by a suspect's first shift gives all its charts one time axis.
    signs = [
        onset,
        chart.get("onset"),
        *(e["onset"] for e in (suspect["evidence"] if suspect else [])),
    ]
    x = _time_scale(chart["times"], min(filter(None, signs), default=None), end, changes)

    samples = zip(chart["times"], chart["values"], _joined(chart["times"]), strict=True)
    shown = [sample for sample in samples if sample[0] >= x.start]
    values = [value for _, value, _ in shown]
    claimed = {}
    if evidence and not is_silence(evidence) and evidence["before"] != evidence["after"]:
        claimed = {"before": evidence["before"], "after": evidence["after"]}
    low, high = _value_range(values, list(claimed.values()))
    y = _Scale(high, low)

    moments = [("onset", "onset", onset)] if onset is not None else []
    moments = [(c["kind"], _label(c, chart), began(c)) for c in changes] + moments
    moments.append(("alert", "asked" if is_investigation(view) else "alert", view["opened"]))
    marks = _marks(moments, x, onset or view["opened"])
    named = {mark.ts for mark in marks if mark.lane >= 0 and " of " in mark.label}
    of_others = [c for c in changes if c["services"] and chart["service"] not in c["services"]]
    return Plot(
        chart=chart,
        suspect=suspect["service"] if suspect else None,
        evidence=evidence,
        line=_line(shown, x, y),
        gaps=[(x(a), round(x(b) - x(a), 2)) for a, b in _gaps(chart["times"], x.start, end)],
        levels=_levels(claimed, [low, min(high, max(values))], y),
        ticks=[(ts, x(ts)) for ts in _tick_times(x) if 4 <= x(ts) <= 96],
        marks=marks,
        unnamed=[change for change in of_others if began(change) not in named],
        cut_off=[v for v in dict.fromkeys((max(values), min(values))) if not -1 <= y(v) <= 101],
    )


def _claim(chart: Chart, suspects: list[Candidate]) -> tuple[Candidate | None, Evidence | None]:
    """The suspect and the evidence that a chart lets the reader check."""
    for suspect in suspects:
        pods = {pod["name"]: pod["evidence"] for pod in suspect.get("instances", [])}
        claims = pods.get(chart["instance"], []) if "instance" in chart else suspect["evidence"]
        own = chart["service"] == suspect["service"] or "instance" in chart
        claims = [e for e in claims if e.get("edge") == chart["edge"] and (own or chart["edge"])]
        # Any of its own series shows that it went silent.
        for evidence in sorted(claims, key=is_silence):
            if evidence["kpi"] == chart["kpi"] or is_silence(evidence):
                return suspect, evidence
    return None, None


def _changes_for(chart: Chart, view: IncidentView, blamed: list[Candidate]) -> list[ChangeRef]:
    """Those of the blamed suspects, of the charted services, and of the cluster as a whole."""
    charted = set(chart["edge"] or [chart["service"]])
    changes = [change for suspect in blamed for change in suspect["changes"]]
    changes += [c for c in view["changes"] if not c["services"] or charted & set(c["services"])]
    return list({change["id"]: change for change in changes}.values())


def _label(change: ChangeRef, chart: Chart) -> str:
    """Its kind, and whose it was if that is not the charted service and the name is short."""
    others = change["services"] if chart["service"] not in change["services"] else []
    name = f" of {others[0]}" if len(others) == 1 and len(others[0]) <= _NAME_LETTERS else ""
    return change["kind"] + name


def _time_scale(
    times: list[float], onset: float | None, end: float, changes: list[ChangeRef]
) -> _Scale:
    """The incident fills about a third of the width, unless a change lies further back."""
    start = times[0]
    if onset is not None:
        baseline_s = max(2.0 * (end - onset), _MIN_BASELINE_S)
        earlier = [ts - 0.1 * baseline_s for ts in map(began, changes) if ts >= times[0]]
        by_time = bisect_right(times, min([onset - baseline_s, *earlier])) - 1
        before = bisect_left(times, onset)
        start = times[max(0, min(by_time, before - _MIN_BASELINE_POINTS))]
        if not before:  # the series began with the incident, which is worth seeing too
            start = onset - baseline_s / 2
    start = start if start < end else end - _MIN_BASELINE_S
    return _Scale(start, end + 0.03 * (end - start))


def _value_range(values: list[float], claimed: list[float]) -> tuple[float, float]:
    """From zero and over every value, as far as that leaves the claimed move its share."""
    low, high = min(*values, *claimed, math.inf), max(*values, *claimed, -math.inf)
    if not claimed:
        low = min(low, 0.0)
        return low, high + 0.1 * (high - low) if high > low else low + 1.0
    bottom, top = sorted(claimed)
    spare = (top - bottom) * (1.0 / _MOVE_SHARE - 1.0)
    if low >= 0.0 and bottom + high - top <= spare:
        low = 0.0
    # Each side may have half of the spare height, and whatever the other side leaves.
    below = min(bottom - low, max(spare / 2, spare - (high - top)))
    above = min(high - top + 0.1 * (top - bottom), spare - below)
    return bottom - below, top + above


def _levels(claimed: dict[str, float], ends: list[float], y: _Scale) -> list[Level]:
    """The claimed levels, and those ends of the axis whose labels fit beside them."""
    levels = [Level(role, value, y(value)) for role, value in claimed.items()]
    for value in ends:
        if y(value) <= 100 and all(abs(y(value) - level.y) > _LABEL_HEIGHT for level in levels):
            levels.append(Level("", value, y(value)))
    return levels


def _joined(times: list[float]) -> list[bool]:
    """Whether each sample follows the last without a gap.

    The usual step is taken on each side, because older samples are stored further apart.
    """
    steps = [later - earlier for earlier, later in pairwise(times)]
    joined = [False]
    for i, step in enumerate(steps):
        sides = [side for side in (steps[max(0, i - 5) : i], steps[i + 1 : i + 6]) if side]
        usual = [median(side) for side in sides if len(side) >= 3] or [min(steps)]
        joined.append(step <= _GAP_STEPS * max(usual))
    return joined


def _gaps(times: list[float], start: float, end: float) -> Iterator[tuple[float, float]]:
    """The spans without samples. A last sample may be a few steps old without that being one."""
    if start < times[0]:
        yield start, times[0]
    for (earlier, later), joined in zip(pairwise(times), _joined(times)[1:], strict=True):
        if not joined and earlier >= start:
            yield earlier, later
    steps = [later - earlier for earlier, later in pairwise(times[-6:])]
    if steps and end - times[-1] > 3.0 * median(steps):
        yield times[-1], end


def _line(samples: Sequence[tuple[float, float, bool]], x: _Scale, y: _Scale) -> str:
    """Each run starts with a stroke of no length, which draws a lone sample as a dot."""
    parts: list[str] = []
    for ts, value, joined in samples:
        point = f"{x(ts):g},{min(max(y(value), -1e4), 1e4):g}"
        parts.append(f"L{point}" if joined and parts else f"M{point}h0")
    return "".join(parts)


def _tick_times(x: _Scale) -> range:
    span_s = x.end - x.start
    fitting = (step for step in _TICK_STEPS_S if span_s / step <= _MAX_TICKS)
    step = next(fitting, math.ceil(span_s / _MAX_TICKS))
    return range(math.ceil(x.start / step) * step, math.ceil(x.end), step)


def _marks(moments: list[tuple[str, str, float]], x: _Scale, pivot: float) -> list[Mark]:
    """Labels point away from the `pivot` time and step up towards it, so that few cross a line.

    What lies outside the plot is put at its edge.
    """
    marks = []
    for kind, label, ts in sorted(moments, key=lambda moment: -abs(moment[2] - pivot)):
        label += ", earlier" if ts < x.start else ", later" if ts > x.end else ""
        # Until it is placed, a mark's line counts as crossing every lane.
        marks.append(Mark(kind, label, ts, min(max(x(ts), 0.0), 100.0), _MAX_LANES, False))
    for i, mark in enumerate(marks):
        others = marks[:i] + marks[i + 1 :]
        places = [
            mark._replace(lane=lane, leftward=leftward)
            for leftward in (mark.ts < pivot, mark.ts >= pivot)
            for lane in range(_MAX_LANES)
        ]
        costs = {p: (_crossings(p, others), p.lane) for p in places if _is_free(p, others)}
        marks[i] = min(costs, key=costs.__getitem__, default=mark._replace(lane=-1))
    return sorted(marks, key=lambda mark: mark.ts)


def _extent(mark: Mark) -> tuple[float, float]:
    width = _LETTER_WIDTH * (len(mark.label) + 1)
    return (mark.x - width, mark.x) if mark.leftward else (mark.x, mark.x + width)


def _is_free(mark: Mark, placed: list[Mark]) -> bool:
    """Whether its label fits. It may reach over the axis, and a little into the margin."""
    left, right = _extent(mark)
    in_lane = [_extent(other) for other in placed if other.lane == mark.lane]
    return left >= -12.0 and right <= 103.0 and all(right <= a or b <= left for a, b in in_lane)


def _crossings(mark: Mark, placed: list[Mark]) -> int:
    """A line reaches up to its own label, through the lanes below."""
    pairs = (sorted((mark, other), key=lambda m: m.lane) for other in placed if other.lane >= 0)
    return sum(_extent(low)[0] < high.x < _extent(low)[1] for low, high in pairs)
