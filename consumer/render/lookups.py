"""What the tools say that let an agent look for itself: at facts, series, logs and traces."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from blamerank.consumer.errors import BlamerankError
from blamerank.consumer.incident_view import IncidentView
from blamerank.consumer.leads import Fact
from blamerank.consumer.render.briefing import BUDGET, CAUTION
from blamerank.consumer.render.cases import also_moved, case_of, quoted, shifts_in, view_facts
from blamerank.consumer.render.moved import State, States, is_whole, ranked, touched_by
from blamerank.consumer.render.wording import KINDS, Said, say_fact, say_moment, say_standing
from blamerank.consumer.series_table import Series, unpack
from blamerank.consumer.text import (
    format_count,
    format_names,
    format_time,
    format_value,
    mention,
    text_cost,
)
from blamerank.scoring.compiled import Floats

_COLUMNS = 4  # of a table, on each side of the onset
_KINDS = ("shift", "gap", "instance", "condition", "log", "alert", "change")
_STATES: dict[State, str] = {
    "moved": "moved",
    "calm": "no trouble seen",
    "unmeasured": "not measured",
    "unknown": "no finding, but not ruled out",
}


def _paged(head: Sequence[str], lines: Sequence[str], page: int, last: str) -> str:
    """The `head`, one page of `lines`, how to get the next, and the `last` line."""
    room = BUDGET - sum(map(text_cost, [*head, last])) - 60
    pages: list[list[str]] = [[]]
    used = 0
    for line in lines:
        if pages[-1] and used + text_cost(line) > room:
            pages.append([])
            used = 0
        pages[-1].append(line)
        used += text_cost(line)
    if not 1 <= page <= len(pages):
        raise BlamerankError(f"page must be from 1 to {len(pages)}")
    left = sum(map(len, pages[page:]))
    more = [f"Left out: {format_count(left, 'more line')}; ask for page {page + 1}."] * bool(left)
    return "\n".join([*head, *pages[page - 1], *more, last])


def _onset(view: IncidentView) -> tuple[float, str]:
    """The one moment that all times count from, and a sentence that names it."""
    if (onset := view["lead"]["onset"]) is None:
        return view[
            "opened"
        ], f"No onset was found, so the alert's time stands for it: {format_time(view['opened'])}."
    return onset, f"The onset is {format_time(onset)}."


def _has(part: str, text: str) -> bool:
    return part.strip().casefold() in text.casefold()


def what_moved(view: IncidentView, name: str, kpi: str, kind: str, page: int, last: str) -> str:
    """An empty `name`, `kpi` or `kind` stands for any."""
    if (kind := kind.strip().lower()) not in ("", *_KINDS):
        raise BlamerankError(f"kind must be one of {', '.join(_KINDS)}")
    facts, (onset, when) = view_facts(view), _onset(view)
    changes = [fact for fact in facts if fact["kind"] == "change"]
    signs = ranked(facts)
    firsts = len({fact["entity"] for fact in signs})
    wanted = [
        fact
        for fact in (*signs[:firsts], *changes, *signs[firsts:])
        if kind in ("", fact["kind"])
        and name in ("", *touched_by(fact))
        and (not kpi or any(_has(kpi, shift["kpi"]) for shift in shifts_in(fact)))
    ]
    head = [f"What moved in {view['id']}, the strongest first. {when} {CAUTION}"]
    if unsaid := [other for other in also_moved(view) if name in ("", other)]:
        names = format_names([mention(other, 50) for other in unsaid], 5)
        head.append(f"No details are kept of what moved in {names}.")
    if not is_whole(view):
        head.append("This incident was stored with only some of what moved.")
    elif name:
        head.append(f"{mention(name)}: {_STATES[States(view).of(name)]}.")
    lines = [_fact_line(fact, view, facts, onset) for fact in wanted]
    return _paged(
        head, lines or ["No fact that is kept matches; get_series has the values."], page, last
    )


def _fact_line(fact: Fact, view: IncidentView, facts: list[Fact], onset: float) -> str:
    case = case_of(fact["entity"], view["lead"], facts)._replace(onset=onset)
    text = f"{mention(fact['entity'])}: {quoted(say_fact(fact, case))}"
    if KINDS[fact["kind"]].is_sign and fact["onset"]:
        text += f", {say_moment(fact['onset'], onset)}"
    if "end" in fact:
        text += f", over {say_moment(fact['end'], onset)}"
    return f"{text} [{standing}]" if (standing := say_standing(fact)) else text


def series_text(view: IncidentView, name: str, kpi: str, page: int, last: str) -> str:
    """A table of one entity's series, or of one KPI's across entities. Those that moved lead."""
    if not (name or kpi.strip()):
        raise BlamerankError("give a service, a kpi, or both")
    if "series" not in view:
        raise BlamerankError(f"{view['id']} was stored without its series; call investigate")
    times, kept = unpack(view["series"])
    wanted = [s for s in kept if name in ("", s.service, s.caller) and _has(kpi, s.kpi)]
    if not wanted:
        kpis = sorted({mention(s.kpi, 40) for s in kept if name in ("", s.service, s.caller)})
        known = f"it has {format_names(kpis, 20)}" if kpis else "it has none of that service"
        raise BlamerankError(f"{view['id']} keeps no such series; {known}")
    onset, when = _onset(view)
    split = int(times.searchsorted(onset - view["series"]["step_s"] / 2))
    # Columns narrow towards the onset, as the last minutes before it matter most.
    edges = np.unique([0, *(split - split // 2**n for n in range(1, _COLUMNS)), split])
    before = [np.arange(start, end) for start, end in pairwise(edges)]
    after = [c for c in np.array_split(np.arange(split, len(times)), _COLUMNS) if len(c)]

    def row(values: Floats, unit: str) -> str:
        cells = [[_cell(values[column], unit) for column in side] for side in (before, after)]
        return " | ".join(map(" ".join, cells))

    starts = [str(round(times[column[0]] - onset)) for column in (*before, *after)]
    head = [
        f"Means in {view['id']}, before | after the onset; 'gap' has no samples. {when}",
        f"The columns begin at these seconds from it: {' '.join(starts)}",
    ]
    if (missing := view.get("series_count", 0) - sum(not s.instance for s in kept)) > 0:
        head.append(f"{missing:,} series that lie further from the incident were not kept.")
    lines = [f"{_say_series(s)}: {row(kept[s], s.unit)}" for s in wanted]
    return _paged(head, lines, page, last)


def _cell(values: Floats, unit: str) -> str:
    if np.isnan(values).all():
        return "gap"
    shown = unit if unit in ("s", "ratio", "bytes", "/s") else ""
    return format_value(float(np.nanmean(values)), shown).replace(" ", "")


def _say_series(series: Series) -> str:
    where = mention(series.instance or series.service, 60)
    where = f"{mention(series.caller, 60)} calling {where}" if series.caller else where
    unit = (
        "" if series.unit in ("", "s", "ratio", "bytes", "/s") else f" ({mention(series.unit, 20)})"
    )
    return f"{where} {mention(series.kpi, 40)}{unit}"


def logs_text(view: IncidentView, name: str, contains: str, page: int, last: str) -> str:
    """Lines that `name` wrote, or that name it."""
    if "logs" not in view:
        raise BlamerankError(f"{view['id']} was stored without its log lines; call investigate")
    onset, when = _onset(view)
    lines = []
    for log in view["logs"]:
        if (name in ("", log["service"]) or name in log["example"]) and _has(
            contains, log["example"]
        ):
            text = (
                f"{mention(log['service'])}: {format_count(log['count'], log['level'] + ' line')}"
            )
            text += (
                f" ({log['count_before']:,} before), first {say_moment(log['first_seen'], onset)}"
            )
            lines.append(quoted(Said(text, log["example"]), 300))
    head = [
        f"Warnings and errors in {view['id']}: one example of each kind, counted from a minute"
        f" before the onset, and over as long before that. {when} {CAUTION}"
    ]
    if (missing := view.get("log_count", 0) - len(view["logs"])) > 0:
        head.append(f"{missing:,} kinds that grew less were not kept.")
    nothing = (
        "No line that is kept matches."
        if view["logs"]
        else "None arrived; perhaps no logs are sent."
    )
    return _paged(head, lines or [nothing], page, last)


def trace_text(view: IncidentView, trace_id: str, page: int, last: str) -> str:
    """An empty `trace_id` stands for the first that is kept."""
    if not (traces := view.get("traces", {})):
        raise BlamerankError(f"{view['id']} keeps no traces; its suspects' evidence names none")
    trace_id = trace_id.strip().lower() or next(iter(traces))
    if trace_id not in traces:
        raise BlamerankError(f"{view['id']} keeps only the traces {', '.join(traces)}")
    lines = []
    for span in traces[trace_id]:
        peer = f" to {mention(span['peer'], 60)}" if span["peer"] else ""
        start, took = (format_value(it, "s") for it in (span["start_s"], span["duration_s"]))
        text = f"{'  ' * span['depth']}{mention(span['service'], 60)} {mention(span['operation'])}"
        lines.append(quoted(Said(f"{text}{peer}: {took} from {start}", span["error"] or "")))
    head = [f"Trace {trace_id}: its failing and longest spans, each under its parent. {CAUTION}"]
    if others := [other for other in traces if other != trace_id]:
        head.append(f"Also kept: {', '.join(others)}")
    return _paged(head, lines, page, last)


def services_text(view: IncidentView, page: int, last: str) -> str:
    states, order = States(view), list(_STATES)
    names = [*(c["service"] for c in view["lead"]["candidates"]), *view.get("services", [])]
    lines = []
    for name in sorted(dict.fromkeys(names), key=lambda name: order.index(states.of(name))):
        callees = [mention(callee, 50) for caller, callee in view["edges"] if caller == name]
        calls = f"; calls {format_names(callees, 12)}" if callees else ""
        lines.append(f"{mention(name)}: {_STATES[states.of(name)]}{calls}")
    kpis = sorted({mention(series.kpi, 40) for series in unpack(view.get("series"))[1]})
    head = [f"The services and nodes of {view['id']}."]
    head += [f"KPIs for get_series: {format_names(kpis, 20)}."] * bool(kpis)
    for noun, kept, count in (
        ("name", view.get("services", []), view.get("service_count", 0)),
        ("edge", view["edges"], view.get("edge_count", 0)),
    ):
        if count > len(kept):
            head.append(f"Only {len(kept):,} of {format_count(count, noun)} were kept.")
    return _paged(head, lines or ["None are known."], page, last)
