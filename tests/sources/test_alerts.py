from urllib.parse import unquote

import pytest

from blamerank.consumer.errors import InvalidEventError
from blamerank.consumer.events import dump_events
from blamerank.consumer.identity.aliases import Names, NamesConfig
from blamerank.consumer.sources.alerts.alertmanager import parse_alerts
from tests.payloads import NOW, alert, envelope

NAMES = Names(NamesConfig())


def parse(payload):
    return parse_alerts(payload, NAMES, NOW)


def test_an_alertmanager_alert_is_dated_on_receipt_and_keeps_its_start():
    [found] = parse(envelope(alert()))
    assert (found.ts, found.starts_at) == (NOW, pytest.approx(NOW - 60 + 0.123456))
    assert (found.name, found.service, found.namespace, found.kpi) == (
        "HighErrorRate",
        "frontend",
        "shop",
        "error_ratio",
    )
    assert (found.status, found.summary) == ("firing", "Too many errors")


def test_each_alert_has_its_own_status_and_absence_resolves_nothing():
    found = parse(
        envelope(alert(), alert(status="resolved", fingerprint="other"), truncatedAlerts=7)
    )
    assert [a.status for a in found] == ["firing", "resolved"]


def test_the_id_is_the_fingerprint_and_the_start_however_that_is_spelt():
    starts = ["2023-11-14T22:37:20Z", "2023-11-14T23:37:20.000+01:00", "2023-11-14T22:50:00Z"]
    same, respelt, restarted = (a.id for a in parse(envelope(*(alert(startsAt=s) for s in starts))))
    assert same == respelt != restarted
    assert parse(envelope(alert(status="resolved", startsAt=starts[0])))[0].id == same


@pytest.mark.parametrize(
    "blank",
    [{}, dict.fromkeys([*alert(), "values"]), {"labels": [], "startsAt": "", "annotations": 3}],
)
def test_missing_and_null_fields_still_give_an_alert(blank):
    [found] = parse({"alerts": [blank], "commonLabels": None})
    assert (found.name, found.service, found.status, found.starts_at) == (
        "unnamed alert",
        None,
        "firing",
        None,
    )


@pytest.mark.parametrize("name", ["Watchdog", "InfoInhibitor", "TestAlert"])
def test_alerts_that_mean_no_incident_are_dropped(name):
    assert parse(envelope(alert(labels={"alertname": name, "severity": "none"}))) == []


@pytest.mark.parametrize("name", ["DatasourceNoData", "DatasourceError"])
def test_grafanas_broken_queries_keep_the_rules_name_and_name_no_kpi(name):
    broken = alert(labels={"alertname": name, "rulename": "HighLatency"}, values=None, panelURL="")
    [found] = parse(envelope(broken, version="1", orgId=1, state="alerting", title="[FIRING:1]"))
    assert (found.name, found.kpi) == (f"{name}: HighLatency", None)


def test_in_prometheuss_bare_array_only_a_past_end_means_resolved():
    bare = {"labels": {"alertname": "A"}, "startsAt": "2023-11-14T22:00:00Z"}
    firing, resolved = parse(
        [bare | {"endsAt": "2023-11-14T22:42:00Z"}, bare | {"endsAt": "2023-11-14T22:38:00Z"}]
    )
    assert (firing.status, resolved.status, firing.id) == ("firing", "resolved", resolved.id)


@pytest.mark.parametrize("payload", [{}, "text", {"alerts": "none"}, [1]])
def test_anything_else_is_refused(payload):
    with pytest.raises(InvalidEventError, match="alert"):
        parse(payload)


def test_links_severity_and_labels_are_kept():
    labels = {"alertname": "Slow", "severity": "critical", "path": 'a"b'}
    notes = {"runbook_url": "https://wiki.example/slow", "dashboard": "javascript:alert(1)"}
    sent = alert(labels=labels, annotations=notes, generatorURL="http://prometheus.example/graph")
    [found] = parse(envelope(sent, externalURL="https://am.example/"))
    assert (found.severity, found.labels) == ("critical", labels)
    assert {kind: unquote(url) for kind, url in found.links.items()} == {
        "runbook": "https://wiki.example/slow",
        "source": "http://prometheus.example/graph",
        "silence": "https://am.example/#/silences/new?filter="
        r'{alertname="Slow",path="a\"b",severity="critical"}',
    }


def test_grafana_gives_its_own_links_and_a_relative_one_is_left_out():
    sent = alert(panelURL="", dashboardURL="https://g.example/d/1", silenceURL="/alerting/silence")
    [found] = parse(envelope(sent, orgId=1, externalURL="https://g.example/"))
    assert found.links == {"dashboard": "https://g.example/d/1"}


@pytest.mark.parametrize(
    ("labels", "kpi"),
    [
        ({"alertname": "ErrorBudgetBurn", "slo": "cart-latency"}, "latency"),
        ({"alertname": "CartBurnRate", "sloth_slo": "availability"}, "error_ratio"),
    ],
)
def test_an_slos_own_name_gives_the_family(labels, kpi):
    assert parse(envelope(alert(labels=labels)))[0].kpi == kpi


def test_large_common_labels_are_not_multiplied_by_the_alerts():
    common = {f"l{n}": "x" * 100 for n in range(1500)} | {"alertname": "A", "deployment": "cart"}
    found = parse(envelope(*({"labels": {"n": n}} for n in range(300)), commonLabels=common))
    assert {(a.name, a.service) for a in found} == {("A", "cart")}
    assert len({a.id for a in found}) == 300
    assert max(len(dump_events(a)) for a in found) < 2000
