"""What an agent and a page can find beyond the lead, and that neither calls a mover calm."""

import re

import numpy as np
import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blamerank.consumer import recording
from blamerank.consumer.cli.display import print_lead
from blamerank.consumer.engine.engine import Engine
from blamerank.consumer.engine.incidents.context import MAX_SERIES
from blamerank.consumer.engine.state.system import RankRequest
from blamerank.consumer.errors import BlamerankError
from blamerank.consumer.evaluation.shown import shown, shown_by_replay
from blamerank.consumer.evaluation.suites import find_suites
from blamerank.consumer.events import Change
from blamerank.consumer.render import briefing, lookups
from blamerank.consumer.render.cases import view_facts
from blamerank.consumer.render.moved import moved_in
from blamerank.consumer.render.prompt import prompt_for
from blamerank.consumer.render.timeline import timeline
from blamerank.consumer.series_table import Series, pack, unpack
from blamerank.consumer.serve.entities import overview
from blamerank.consumer.simulation.shop import leaking_deploy
from blamerank.consumer.simulation.world import START, layered
from blamerank.consumer.text import mention, text_cost
from tests.serve import views


@pytest.fixture(scope="module")
def view():
    return views.with_a_bystander()


def moved(view, name="", kpi="", kind="", page=1):
    return lookups.what_moved(view, name, kpi, kind, page, "Page: p")


def test_what_is_no_suspect_is_in_the_lead_the_prompt_and_what_moved(view):
    assert shown(view, "mailer") == (True, True, True)
    assert shown(view, "search") == (False, False, False)
    [fact] = [each for each in view["lead"]["moved"] if each["entity"] == "mailer"]
    assert fact["text"].startswith("cpu 0.1") and fact["outcome"]
    assert re.search(
        r"^checkout: error_ratio .* calls, .*\[a victim of payment\]", moved(view), re.M
    )
    assert "payment: deploy 9f2c1ab, 30 s before the onset" in moved(view, kind="change")
    assert [line.split(":")[0] for line in moved(view, kpi="CPU").splitlines()[1:-1]] == ["mailer"]
    assert "search: no trouble seen" in moved(view, "search")
    with pytest.raises(BlamerankError, match="kind must be one of"):
        moved(view, kind="metric")


def test_the_terminal_tells_what_moved_besides_the_candidates(view, capsys):
    print_lead(view["lead"] | {"candidates": view["lead"]["candidates"][:1]})
    assert "Also moved: mailer cpu 0.1" in capsys.readouterr().out


def test_an_error_ratio_comes_with_its_count_of_calls(view):
    [errors] = [e for e in view["lead"]["candidates"][0]["evidence"] if e["kpi"] == "error_ratio"]
    times, kept = unpack(view["series"])
    rate = kept[Series("payment", "", "", "call_rate", "/s")][times >= errors["onset"]].mean()
    assert errors["calls"] == pytest.approx(rate * (1500 - 1320 + 15), rel=0.1)


def test_what_was_over_before_the_onset_is_said_to_be(view):
    lead, onset = view["lead"], view["lead"]["onset"]
    [fact] = [f for f in view_facts(view) if f["entity"] == "mailer" and "shift" in f]
    over = fact | {"entity": "search", "onset": onset - 600, "end": onset - 240}
    prompt = prompt_for(lead | {"moved": moved_in([*lead["facts"], over], lead["onset"])})
    assert re.search(r"search cpu [^;]*, over 4 min before the onset", prompt)


def test_a_cause_is_judged_as_shown_under_a_perturbation_only_where_it_is_missed():
    engine, world = Engine(), views.broken()
    for event in world.events():
        engine.apply(event)
    snapshot = engine.system.snapshot(RankRequest.of(world.events()[-1]))
    found = [shown_by_replay(snapshot, snapshot.inputs, c) for c in ("payment", "checkout", "cart")]
    assert found == [None, (True, True, True), (False, False, False)]


def test_series_are_tables_around_the_onset_that_name_their_gaps(view):
    row = lookups.series_text(view, "mailer", "cpu", 1, "").splitlines()[2]
    before, after = (np.array(side.split(), float) for side in row.split(": ")[1].split("|"))
    assert (before, after) == (
        pytest.approx([0.15] * 4, rel=0.3),
        pytest.approx([2.1] * 4, rel=0.3),
    )
    across = lookups.series_text(view, "", "cpu", 1, "")
    assert across.splitlines()[2] == row and "\nsearch cpu (cores): " in across
    with pytest.raises(BlamerankError, match="it has call_rate, cpu"):
        lookups.series_text(view, "mailer", "disk", 1, "")

    world = views.broken()
    world.inject("down", "payment", 1.0, at=1320.0)
    [silent] = views.views_of(world.events())
    assert "| gap gap gap gap" in lookups.series_text(silent, "payment", "cpu", 1, "")


def test_logs_are_found_by_writer_by_the_service_that_they_name_and_by_text():
    view = views.views_of(leaking_deploy().events())[0]
    of_payment = lookups.logs_text(view, "payment", "", 1, "")
    assert re.search(
        r"^payment: \d+ error lines \(0 before\), .*OutOfMemoryError", of_payment, re.M
    )
    assert re.search(r"^checkout: .*payment:8080", of_payment, re.M)
    assert "frontend:" not in of_payment
    assert len(lookups.logs_text(view, "", "HEAP", 1, "").splitlines()) == 2
    assert "perhaps no logs are sent" in lookups.logs_text(views.small(), "", "", 1, "")


def test_a_large_system_is_stored_within_bounds_and_read_page_by_page():
    [view] = views.views_of(views.broken(layered(150, 5), "s149", "s0").events())
    assert len(view["series"]["series"]) == MAX_SERIES
    assert len(orjson.dumps(view["series"])) < 50_000
    assert "600 series that lie further" in lookups.series_text(view, "s149", "", 1, "")
    pages = [lookups.services_text(view, 1, "")]
    while "ask for page" in pages[-1]:
        pages.append(lookups.services_text(view, len(pages) + 1, ""))
    assert len(pages) > 1 and all(text_cost(page) <= briefing.BUDGET for page in pages)
    assert sorted(re.findall(r"^(s\d+): ", "\n".join(pages), re.M)) == view["services"]


def test_an_incident_that_closes_hours_later_keeps_its_series_and_gains_its_rollback():
    world = views.broken({"frontend": ["payment"]}, duration_s=12000.0)
    for at in range(1800, 12000, 300):
        world.alert("frontend", at, "a1", name="HighErrorRate", starts_at=START + 1500)
    world.alert("frontend", 12000.0, "a1", status="resolved")
    rollback = Change(START + 11900, "r", "rollback", ("payment",))
    [view] = views.views_of(sorted([*world.events(), rollback], key=lambda event: event.ts))
    assert view["status"] == "closed"
    assert "gap" not in lookups.series_text(view, "payment", "error", 1, "").splitlines()[2]
    assert "Rollback of payment" in [entry.what for entry in timeline(view)]


def test_a_view_of_the_first_release_says_what_it_lacks():
    assert "only some of what moved" in moved(views.released())
    assert "no trouble seen" not in lookups.services_text(views.released(), 1, "")
    for tool in (lookups.series_text, lookups.logs_text):
        with pytest.raises(BlamerankError, match="stored without"):
            tool(views.released(), "db", "", 1, "")


@given(
    st.lists(st.floats(1e-3, 1e4) | st.just(np.nan), min_size=1), st.sampled_from([1e-9, -1, 1e12])
)
def test_a_stored_series_keeps_three_digits(values, scale):
    series, values = Series("s", "", "", "k", ""), scale * np.array([values])
    _, kept = unpack(orjson.loads(orjson.dumps(pack([series], 0.0, 1.0, values))))
    np.testing.assert_allclose(kept[series], values[0], rtol=1e-3)


def assert_no_mover_is_called_calm(view):
    """A mover has a fact, or a series whose median after the onset is thrice all before it."""
    facts = [*view["lead"]["facts"], *view["facts"]]
    movers = {
        f["entity"] for f in facts if f["kind"] not in ("change", "verdicts", "rest", "alert")
    }
    times, kept = unpack(view["series"])
    early = times < (view["lead"]["onset"] or view["opened"]) - 120
    for series, values in kept.items():
        before, after = (side[~np.isnan(side)] for side in (values[early], values[~early]))
        if len(before) and len(after) and np.median(after) > 3 * np.abs(before).max():
            movers.add(series.service)
    assert not movers & {entity.name for entity in overview(view).entities["calm"]}
    for name in movers | set(view["also_moved"]):
        said = briefing.explanation(view, name, "") + moved(view, name)
        assert "no trouble" not in said.lower(), said
        assert f"\n{mention(name)}: no trouble" not in lookups.services_text(view, 1, "")
    if any(fact["kind"] in ("shift", "gap", "log", "condition") for fact in facts):
        assert "Nothing moved" not in view["lead"]["prompt"]
    return movers


def test_what_moves_after_the_lead_is_not_called_calm():
    world = views.broken(duration_s=1900.0)
    world.inject("memory", "search", 4.0, at=1560.0)
    [view] = views.views_of(world.events())
    assert {"payment", "checkout"} <= assert_no_mover_is_called_calm(view)
    assert "search" not in {entity.name for entity in overview(view).entities["calm"]}


@pytest.mark.extended
def test_in_no_shared_incident_is_a_mover_called_calm_and_a_missed_cause_is_shown(shared):
    misses = []
    for suite in find_suites(
        sorted(path.parent for path in shared.glob("*incidents/*/labels.json"))
    ):
        for path, labels in suite.recordings().items():
            causes = {label.alert_id: label.root_cause for label in labels}
            for view in views.views_of(recording.read(path)):
                assert_no_mover_is_called_calm(view)
                cause = causes.get(view["lead"]["alert_id"])
                if cause and cause not in [c["service"] for c in view["lead"]["candidates"][:1]]:
                    misses.append(shown(view, cause))
    _, in_prompt, in_what_moved = np.mean([miss for miss in misses if miss.detected], axis=0)
    assert in_prompt >= 0.85 and in_what_moved >= 0.95
