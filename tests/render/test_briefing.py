"""What the agent's tools say, and which names a verdict questions."""

import pytest

from blamerank.consumer.errors import BlamerankError
from blamerank.consumer.incident_view import summary_of
from blamerank.consumer.render import briefing
from blamerank.consumer.serve import verdicts
from tests.serve import views


def explain(view, service):
    return briefing.explanation(view, verdicts.entity_meant(view, service), "Page: p")


def test_any_service_is_explained_by_its_facts_and_their_outcomes():
    view = views.small()
    onset = view["lead"]["onset"]
    errors = {"kpi": "error_ratio", "before": 0.0, "after": 0.3, "unit": "ratio", "onset": onset}
    victim = {"kind": "shift", "entity": "checkout", "onset": onset, "strength": 9.0} | {
        "shift": errors,
        "added": {"payment": 0.31, "checkout": 0.02},
        "discounts": [{"reason": "victim", "share": 0.9, "by": "payment"}],
    }
    unnamed = victim | {"entity": "cart", "discounts": [{"reason": "victim", "share": 1.0}]}
    view |= {"facts": [unnamed], "also_moved": ["search"], "unmeasured": ["shipping"]}
    view["lead"]["facts"] = [victim]
    outcome = "[adds 0.02 to it, 0.31 to payment; 90% off: a victim of payment]"
    assert f"error_ratio 0% -> 30%, at the onset {outcome}" in explain(view, "checkout")
    assert "Accounts for checkout: error_ratio" in explain(view, "payment")
    assert "100% off: a victim of its dependencies" in explain(view, "cart")
    assert "Something moved in it" in explain(view, "search")
    assert "No trouble was seen" in explain(view, "email")
    assert "not ruled out by measurement" in explain(view, "shipping")
    with pytest.raises(BlamerankError, match=r"not a known service.*did you mean email"):
        explain(view, "emial")


def test_an_explanation_has_every_kind_of_fact():
    text = explain(views.of_a_node(), "node/worker-2")
    for line in (
        "probability 81% (none of the leads: 7%)",
        "State: DiskPressure, at the onset",
        "pod batch-7d9f-x2k on worker-2: cpu",
        'payment logged 1,250 new error lines: "write /data/wal',
        'PromQL for cpu: "up"',
        "LogQL:",
    ):
        assert line in text
    leads = briefing.leads_text(views.of_a_node(), "Page: p")
    assert "https://wiki.example.com/errors" in leads


def test_labels_are_not_passed_off_as_those_of_a_later_alert():
    view = views.of_a_node()
    first = {"severity": None, "labels": {"team": "a"}, "summary": None, "links": {}}
    for latest, line in ((first, "Alert"), (first | {"labels": {}}, "First alert's")):
        shown = view | {"alert": first, "lead": view["lead"] | {"alert": latest}}
        assert f'{line} labels: "team=a"' in briefing.leads_text(shown, "Page: p")


def test_a_view_of_the_first_release_is_explained_too():
    assert "db is lead 1" in explain(views.released(), "")
    assert "stored without its reasons" in explain(views.released(), "cart")


def test_without_a_suspect_the_tools_give_warnings_and_a_next_step():
    view = views.without_data()
    lines = briefing.incident_list([summary_of(view)] * 3, 2, "Page: p").splitlines()
    assert '"no samples have arrived"' in lines[0]
    assert lines[1].endswith("the same warnings")
    assert lines[2:] == ["Older incidents that are still open: 1.", "Page: p"]
    assert "blamerank doctor" in briefing.leads_text(view, "Page: p")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("email", (True, None, False)),
        ("paymnet", (False, "payment", True)),
        ("Cart", (False, "cart", True)),
        ("shop/cart", (False, "cart", True)),
        ("worker-2", (False, "node/worker-2", True)),
        ("payment-provider", (False, "payment-db", False)),
        ("dns", (False, None, False)),
    ],
)
def test_a_verdicts_name_is_matched_with_the_nearest(name, expected):
    assert verdicts.match(views.of_a_node(), name) == expected


def test_an_incident_keeps_the_runbook_of_the_alert_that_opened_it():
    world = views.World(views.CALLS, duration_s=1500.0)
    world.inject("errors", "payment", 0.35, at=1320.0)
    world.alert("frontend", 1440.0, "a1", links={"runbook": "https://wiki.example.com/first"})
    world.alert("checkout", 1500.0, "a2", name="Slow")
    [view] = views.views_of(world.events())
    assert "https://wiki.example.com/first" in briefing.leads_text(view, "Page: p")
