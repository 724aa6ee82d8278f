"""Bugs in the engine itself. Whatever fails, each alert gets a lead that says so."""

import random

import pytest

from blamerank.consumer.engine import checkpoint, timeline
from blamerank.consumer.engine.engine import Engine
from blamerank.consumer.engine.failures import Failures
from blamerank.consumer.engine.incidents import announcing, revising
from blamerank.consumer.engine.incidents.tracker import IncidentTracker
from blamerank.consumer.engine.leads import findings
from blamerank.consumer.engine.state.system import System
from blamerank.consumer.events import Alert
from blamerank.consumer.render.briefing import leads_text
from blamerank.consumer.serve.pages import incident_page
from blamerank.consumer.sources.config import SourcesConfig
from tests.helpers import first, leads_of, troubled_day

EVENTS = troubled_day(faults=2, alerts_each=2)
ALERTS = [event for event in EVENTS if isinstance(event, Alert) and event.status == "firing"]
# Where the bug is, its stage, and whether it shows in leads.
BUGS = [
    (System, "snapshot", "detecting", True),
    (findings.Analysis, "_ranked", "ranking", True),
    (findings, "candidates_of", "ranking", True),
    (IncidentTracker, "_place", "grouping", True),
    (announcing, "with_routes", "rendering", True),
    (announcing, "prompt_for", "rendering", True),
    (timeline, "view_of", "rendering", False),
    (revising, "is_revised_by", "revising", False),
]


@pytest.fixture
def inject(monkeypatch, strict_engine):
    monkeypatch.setattr(Failures, "note", strict_engine)

    def inject(owner, name, strikes):
        sound = getattr(owner, name)

        def buggy(*arguments, **options):
            if strikes():
                raise KeyError(object())
            return sound(*arguments, **options)

        monkeypatch.setattr(owner, name, buggy)

    return inject


@pytest.mark.parametrize("chance", [1.0, 0.5])
@pytest.mark.parametrize(("owner", "name", "stage", "in_leads"), BUGS, ids=[bug[1] for bug in BUGS])
def test_every_alert_gets_its_lead_whichever_stage_fails(
    inject, owner, name, stage, in_leads, chance
):
    rng = random.Random(1)
    inject(owner, name, lambda: rng.random() < chance)
    engine, leads, views = Engine(), [], {}
    for event in EVENTS:
        leads += leads_of([event], engine)
        views |= {view["id"]: view for view in engine.take_views()[0]}
    firsts = [lead for lead in leads if lead["revision"] == 1]
    assert [lead["alert_id"] for lead in firsts] == [alert.id for alert in ALERTS]
    [(said, failure)] = engine.take_failures().items()
    assert said == f"blamerank failed in {stage}: KeyError in buggy" and "KeyError" in failure.trace
    assert stage == "grouping" or views.keys() == {lead["incident_id"] for lead in leads}
    checkpoint.load(checkpoint.dump(engine))
    if chance < 1.0:
        return
    for lead in firsts if in_leads else ():
        assert lead["failure"] == lead["warnings"][0] == said and said in lead["prompt"]
        assert bool(lead["candidates"]) == (name == "prompt_for")
    for view in views.values() if stage != "revising" else ():
        assert said[1:] in incident_page(view, SourcesConfig()) and leads_text(view, "")


def test_a_ranking_that_failed_is_made_up_for_and_a_later_failure_takes_nothing_back(inject):
    tries = iter([True, False])
    inject(findings.Analysis, "_finding", lambda: next(tries, True))
    events = troubled_day(faults=1)
    failed, revised = leads_of(events)
    assert "failure" in failed and "failure" not in revised
    assert (revised["revision"], revised["news"]) == (2, True)
    assert (
        first(revised) == next(event for event in events if hasattr(event, "services")).services[0]
    )
