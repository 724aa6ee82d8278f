"""Merges an engine's new view of an incident with the stored one, which may know more."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence

from blamerank.consumer.incident_view import BASELINE_POINTS, Chart, IncidentView, VerdictRef

_MAX_MERGED_POINTS = 300
_SURELY_HELD_S = 600.0
_STILL_FULL = 0.8  # of the values that a table of series had before


def _with_verdict(view: IncidentView, latest: VerdictRef | None) -> IncidentView:
    view = view | {"verdict": latest}
    view.pop("withdrawal", None)
    if latest and latest.get("withdrawn"):
        return view | {"verdict": None, "withdrawal": latest}
    return view


def _lacks_baseline(chart: Chart) -> bool:
    return bisect_left(chart["times"], chart.get("onset", 0.0)) < BASELINE_POINTS


def may_have_lost_samples(view: IncidentView) -> bool:
    """Whether it was made so late that the engine may no longer hold what it showed before."""
    began = view["lead"]["onset"] or view["opened"]
    return view["updated"] - began > _SURELY_HELD_S or any(map(_lacks_baseline, view["charts"]))


def _with_earlier_samples(view: IncidentView, earlier: IncidentView) -> IncidentView:
    """The view, its charts reaching back as far as those of its earlier version.

    The engine holds about an hour of samples. Without this, an incident that closes later than
    that would lose the very move that its lead claims.
    """

    def key(chart: Chart) -> tuple[object, ...]:
        return chart["service"], chart["kpi"], *(chart["edge"] or ()), chart.get("instance")

    before, charts = {key(chart): chart for chart in earlier["charts"]}, []
    for chart in view["charts"]:
        if _lacks_baseline(chart) and (old := before.get(key(chart))):
            older = bisect_left(old["times"], chart["times"][0]) if chart["times"] else None
            times = old["times"][:older] + chart["times"]
            values = old["values"][:older] + chart["values"]
            start = max(0, bisect_left(times, chart.get("onset", 0.0)) - 2 * BASELINE_POINTS)
            kept = slice(start, start + _MAX_MERGED_POINTS)
            chart = chart | {"times": times[kept], "values": values[kept]}
        charts.append(chart)
    view, table = view | {"charts": charts}, earlier.get("series")
    if table and "series" in view and view["series"]["filled"] < _STILL_FULL * table["filled"]:
        view["series"] = table
    return view


class KeptViews:
    """The latest view of each incident, from what an engine hands over as it goes."""

    def __init__(self, earlier: Sequence[IncidentView] = ()) -> None:
        self.views = {view["id"]: view for view in earlier}

    def update(
        self, views: Sequence[IncidentView], verdicts: Mapping[str, VerdictRef]
    ) -> list[IncidentView]:
        """Take the result of `Engine.take_views`. Returns the views that changed, oldest first."""
        kept = self.views
        changed = {}
        for view in views:
            whole = _with_earlier_samples(view, kept[view["id"]]) if view["id"] in kept else view
            changed[view["id"]] = _with_verdict(whole, view["verdict"])
        for incident_id, verdict in verdicts.items():
            if incident_id in kept and incident_id not in changed:
                changed[incident_id] = _with_verdict(kept[incident_id], verdict)
        kept.update(changed)
        return sorted(changed.values(), key=lambda view: view["opened"])
