"""On the labelled incidents beside the checkout; skipped without them."""

from functools import cache

import pytest
from msgspec.structs import replace

from blamerank.consumer import recording
from blamerank.consumer.engine.settings import EngineSettings
from blamerank.consumer.evaluation.life import LIFE
from blamerank.consumer.evaluation.report import evaluate
from blamerank.consumer.evaluation.suites import find_suites
from blamerank.consumer.events import Alert
from tests.helpers import assert_facts_sum_to_scores, drained, first, leads_of

BEST_PEER = {"petshop": 0.35, "boutique-day": 0.76, "boutique": 0.71, "trainticket": 0.62}
METRIC_SUITES = [*BEST_PEER, "petshop-high", "trainticket-day"]


@cache
def report(*folders, perturb=False):
    return evaluate(find_suites(folders), EngineSettings(), perturb=perturb)


def test_accuracy_has_not_dropped(incidents):
    found = report(incidents)
    assert found["mean"]["ac1"] >= 0.89
    assert found["mean"]["ac3"] >= 0.97
    assert found["mean"]["last_revision"]["ac1"] >= 0.88
    assert all(found["suites"][name]["ac1"] >= peer for name, peer in BEST_PEER.items())
    assert found["status"]["ranked"]["incidents"] >= 0.92 * 136


@pytest.mark.extended
def test_all_eight_suites_hold_under_perturbation_and_are_calibrated(shared):
    found = report(shared / "incidents", shared / "more-incidents", perturb=True)
    suites = [found["suites"][name] for name in METRIC_SUITES]
    assert sum(suite["ac1"] for suite in suites) / len(suites) >= 0.80
    assert all(suite["ac1"] >= suite["baselines"]["N-sigma"]["ac1"] for suite in suites)
    assert found["mean"]["ac1"] >= 0.83
    assert found["confidence"]["high"]["ac1"] >= 0.96
    assert found["confidence"]["high"]["incidents"] >= 0.5 * found["mean"]["incidents"]
    assert found["calibration"]["error"] <= 0.06
    assert found["perturbed"]["mean_difference"] >= -0.06
    costs = {name: -it["ac1"] for name, it in found["perturbed"]["each"].items()}
    # These two take away information: most of a fault's samples, and how many calls there were.
    most = {"an intermittent fault": 0.13, "unfamiliar KPI names": 0.11}
    assert all(cost <= most.get(name, 0.08) for name, cost in costs.items() if "edges" not in name)
    assert sum(costs[name] for name in LIFE) / len(LIFE) <= 0.04
    high = found["perturbed"]["high"]
    assert high["right"] >= 0.96 * high["leads"]
    for shown in found["shown"], found["perturbed"]["shown"]:
        assert shown["in_prompt"] >= 0.85 * shown["detected"]
        assert shown["in_what_moved"] >= 0.95 * shown["detected"]


@pytest.mark.extended
def test_facts_add_up_to_the_score_in_every_lead_of_every_incident(shared):
    suites = find_suites([shared / "incidents", shared / "more-incidents"])
    paths = [path for suite in suites for path in suite.recordings()]
    leads = [lead for path in paths for lead in leads_of(recording.read(path))]
    assert len(leads) >= sum(len(suite.labels) for suite in suites)
    for lead in leads:
        assert_facts_sum_to_scores(lead)


def test_the_paper_profile_matches_its_independent_implementation(incidents):
    suites = evaluate(find_suites([incidents]), EngineSettings("paper"))["suites"]
    found = [suites[name][key] for name in BEST_PEER for key in ("ac1", "ac3")]
    assert found == pytest.approx([0, 0, 0.07, 0.36, 0.10, 0.67, 0.11, 0.30], abs=0.006)


@pytest.mark.extended
@pytest.mark.parametrize("name", ["boutique", "trainticket"])
def test_the_alerts_time_matters_little(incidents, name):
    [suite] = find_suites([incidents / name])
    hits = {-30: 0, 60: 0}
    for path, [label] in suite.recordings().items():
        events = list(recording.read(path))
        for shift in hits:
            moved = [replace(e, ts=e.ts + shift) if isinstance(e, Alert) else e for e in events]
            moved.sort(key=lambda event: (event.ts, isinstance(event, Alert)))
            hits[shift] += first(leads_of(moved)[0]) == label.root_cause
    assert min(hits.values()) / len(suite.labels) >= report(incidents)["suites"][name]["ac1"] - 0.09


def test_the_42_faults_of_two_days_stay_separate(incidents):
    days = sorted((incidents / "boutique-day").glob("*.gz"))
    assert (
        len({lead["incident_id"] for day in days for lead in leads_of(recording.read(day))}) == 42
    )


def test_a_real_day_gives_the_same_bytes_in_process_and_live(
    incidents, cli, worker, client, prefix, redis_url
):
    day = incidents / "boutique-day" / "nezha-2022-08-22.jsonl.gz"
    replayed = cli("replay", day, "--json").stdout.encode().splitlines()
    assert sum(b'"revision":1,' in lead for lead in replayed) == 18
    with worker():
        cli("replay", day, "--redis", redis_url, "--prefix", prefix)
        assert drained(client, prefix) == replayed
