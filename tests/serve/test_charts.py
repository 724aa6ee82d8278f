"""What a chart frames, marks and leaves out, and which samples a stored view keeps."""

import itertools
import re

from hypothesis import given
from hypothesis import strategies as st

from blamerank.consumer.events import Alert, Change, Sample
from blamerank.consumer.render.timeline import timeline
from blamerank.consumer.serve.charts import claims_of, plots
from blamerank.consumer.serve.pages import incident_page
from blamerank.consumer.simulation.world import START
from tests.serve import views

SMALL = views.small()


def labels(plot):
    return [mark.label for mark in plot.marks if mark.lane >= 0]


def test_a_spike_is_cut_off_and_said_to_be():
    [plot] = plots(views.after_a_spike())
    assert plot.cut_off == [9.0]
    assert "Off the scale: it reached 9 s" in incident_page(views.after_a_spike())


def test_a_gap_breaks_the_line_but_samples_that_were_thinned_with_age_do_not():
    def plot_of(times):
        samples = [Sample(START + t, "db", {"latency": 0.02 + 0.5 * (t >= 1440)}) for t in times]
        return plots(views.views_of([*samples, Alert(START + 1500, "a1", "Slow", "db")])[0])[0]

    broken = plot_of([*range(0, 900, 15), *range(1440, 1501, 15)])
    assert (broken.line.count("M"), len(broken.gaps)) == (2, 1)
    dense = plot_of(range(1501))
    assert (dense.line.count("M"), dense.gaps) == (1, [])


def test_changes_are_marked_by_kind_on_whatever_chart_shows_their_effect():
    world = views.World(views.CALLS, duration_s=1500.0)
    world.deploy("shipping", 1290.0)
    world.inject("wrong_data", "shipping", 0.3, at=1320.0)
    world.alert("frontend", 1500.0)
    shared_config = Change(START + 1200, "mesh", "config", ())
    [view] = views.views_of(sorted([shared_config, *world.events()], key=lambda event: event.ts))
    [of_the_caller] = claims_of(view["lead"]["candidates"][0], plots(view))
    assert of_the_caller.chart["service"] == "checkout"
    assert labels(of_the_caller) == ["config", "deploy of shipping", "onset", "alert"]


def test_a_deploy_of_another_service_is_marked_with_its_name_however_long():
    view = views.long_named()
    [of_the_entry] = [plot for plot in plots(view) if plot.chart["service"] == "frontend"]
    assert labels(of_the_entry) == ["deploy", "onset", "alert"]
    assert f"</time> is of {views.LONG}." in incident_page(view).replace("<wbr>", "")


def test_where_it_showed_is_the_series_that_moved():
    world = views.broken()
    world.inject("cpu", "search", 9.0, at=1320.0)
    world.alert("search", 1490.0, "a0", name="Busy")
    view = views.views_of(world.events())[0]
    assert [chart["kpi"] for chart in view["charts"] if chart["service"] == "search"] == ["cpu"]


def test_a_change_from_before_the_samples_is_marked_at_the_edge():
    change = {"id": "c", "kind": "rollback", "ts": START - 900, "services": ["payment"]}
    mark = plots(SMALL | {"changes": [change]})[0].marks[0]
    assert (mark.label, mark.x) == ("rollback, earlier", 0)


def test_the_timeline_gives_a_brief_rollout_one_entry_and_a_long_one_two():
    def entries(seconds):
        change = {"id": "c", "kind": "deploy", "services": ["payment"]}
        change |= {"started_at": START, "ts": START + seconds}
        shown = timeline(SMALL | {"changes": [change]})
        return [(entry.ts - START, entry.what) for entry in shown if entry.kind == "deploy"]

    assert entries(15) == [(0, "Deploy of payment")]
    assert entries(120) == [(0, "Deploy of payment began"), (120, "Deploy of payment")]


def test_an_incident_that_closes_hours_later_keeps_the_move_in_its_charts():
    world = views.broken({"frontend": ["payment"]}, duration_s=9000.0)
    for at in range(1800, 9000, 300):
        world.alert("frontend", at, "a1", name="HighErrorRate", starts_at=START + 1500)
    world.alert("frontend", 9000.0, "a1", status="resolved")
    [view] = views.views_of(world.events())
    chart = view["charts"][0]
    assert view["status"] == "closed"
    assert chart["times"][0] + 300 < START + 1320 < chart["times"][-1] - 300
    assert len(chart["times"]) <= 300


sizes = st.floats(-1e12, 1e12).map(lambda value: round(value, 9))


@given(st.dictionaries(st.integers(0, 1500), sizes, min_size=1, max_size=30), sizes, sizes)
def test_any_samples_leave_the_claimed_move_most_of_the_plot(samples, before, after):
    top, times = SMALL["lead"]["candidates"][0], sorted(samples)
    claim = top["evidence"][0] | {"before": before, "after": after}
    chart = {"times": [START + t for t in times], "values": [samples[t] for t in times]}
    view = SMALL | {
        "lead": SMALL["lead"] | {"candidates": [top | {"evidence": [claim]}]},
        "charts": [SMALL["charts"][0] | chart],
    }
    heights = [level.y for level in plots(view)[0].levels if level.role]
    assert before == after or abs(heights[0] - heights[1]) >= 59
    assert all(0 <= height <= 100 for height in heights)


def test_no_number_on_a_page_has_an_exponent():
    top = SMALL["lead"]["candidates"][0]
    for unit, after in itertools.product(("", "s", "ratio", "bytes"), (1.2e-7, 10.0, 3.4e12)):
        claim = top["evidence"][0] | {"unit": unit, "before": 0.0, "after": after}
        lead = SMALL["lead"] | {"candidates": [top | {"evidence": [claim]}]}
        charts = [SMALL["charts"][0] | {"unit": unit}]
        assert not re.search(r"\de[+-]\d", incident_page(SMALL | {"lead": lead, "charts": charts}))


def test_the_charts_and_the_timeline_have_the_leads_onset():
    onset = SMALL["lead"]["onset"]
    view = SMALL | {"charts": [chart | {"onset": onset - 120} for chart in SMALL["charts"]]}
    marked = {mark.ts for plot in plots(view) for mark in plot.marks if mark.kind == "onset"}
    assert marked == {entry.ts for entry in timeline(view) if entry.what == "Onset"} == {onset}
