from pathlib import Path

import numpy as np
import orjson
import pytest

from blamerank.consumer.evaluation.case import case_of
from blamerank.consumer.evaluation.metrics import accuracy, calibration, difference
from blamerank.consumer.evaluation.perturb import PERTURBATIONS, perturbed
from blamerank.consumer.events import Alert, Sample
from blamerank.consumer.simulation.shop import CALLS
from blamerank.consumer.simulation.world import START, World
from blamerank.scoring.parameters.metrics import Parameters
from blamerank.scoring.signals import FLOOR, ZERO
from tests.helpers import write_recording
from tests.scenarios import deploy_returns_wrong_data
from tests.scoring.systems import inputs_of, step


def test_metrics_are_means_over_suites():
    found = accuracy([np.array([1.0, 2.0, 5.0, np.inf]), np.array([1.0])])
    assert (found["incidents"], found["ac1"], found["ac3"]) == (5, 0.625, 0.75)
    assert (found["avg5"], found["mrr"]) == (0.75, 0.7125)
    assert found["ac1_interval"][0] < found["ac1"] < found["ac1_interval"][1]
    paired = difference([np.array([1.0, 1.0, 1.0, 2.0])], [np.array([2.0, 3.0, 1.0, 1.0])])
    assert (paired["ac1"], paired["better"], paired["worse"]) == (0.25, 2, 1)


def test_the_calibration_error_weighs_each_bins_gap_by_its_size():
    found = calibration(np.array([0.1, 0.9, 0.9, 1.0]), np.array([False, True, False, True]))
    assert found["bins"]["0.8-1.0"] == {"incidents": 3, "probability": 0.9333, "right": 0.6667}
    assert found["error"] == pytest.approx((0.1 + 3 * 0.2667) / 4, abs=1e-3)


@pytest.mark.parametrize("name", PERTURBATIONS)
def test_each_perturbation_changes_the_input_in_the_same_way_every_time(name):
    windows = [(n, kpi, step(1 + n, 3 + n)) for n in range(6) for kpi in ("call_rate", "cpu")]
    inputs = inputs_of(6, [(0, n) for n in range(1, 6)], windows)

    def content(perturbation):
        found = perturbed(inputs, perturbation, 1, -105.0, "seed", case_of(inputs, 2, -105.0))
        return [np.nan_to_num(a).tolist() for a in (*found.graph, *found.series, *found.changes)]

    assert content(name) == content(name) != content(None)
    assert content(None)[4:10] == [array.tolist() for array in inputs.series[:6]]


def test_the_ranker_has_few_judgement_constants_and_the_docs_count_them():
    in_table = {*FLOOR.tolist()} | {("zero", zero) for zero in ZERO.tolist() if zero}
    count = len(Parameters().values()) + len(in_table)
    assert count <= 140
    text = (Path(__file__).parents[2] / "docs/accuracy.md").read_text()
    assert f"{count} judgement constants" in text


def test_eval_reports_baselines_ablations_and_what_verdicts_add(cli, tmp_path):
    labels = []
    for seed in range(3):
        events, cause = deploy_returns_wrong_data("shop", 0.1, seed)
        write_recording(tmp_path / f"{seed}.jsonl", events)
        labels.append(
            {
                "recording": f"{seed}.jsonl",
                "alert_id": "a1",
                "root_cause": cause,
                "fault": "deploy",
                "extra": 1,
            }
        )
    (tmp_path / "labels.json").write_bytes(orjson.dumps(labels))
    report = orjson.loads(cli("eval", tmp_path, "--json", "--ablate", "--feedback").stdout)
    assert (report["mean"]["ac1"], report["faults"]["deploy"]["incidents"]) == (1.0, 3)
    assert (report["mean"]["baselines"]["symptom"]["ac1"], report["without"]["changes"]["ac1"]) == (
        0,
        -1,
    )
    assert report["feedback"]["difference"]["ac1"] == 0
    assert sum(row["incidents"] for row in report["calibration"]["bins"].values()) == 3
    shown = cli("eval", tmp_path, "--ablate", "--perturb").stdout
    assert all(text in shown for text in ("without graph", "without logs", "a busy bystander"))

    (tmp_path / "labels.json").write_bytes(orjson.dumps([labels[0] | {"root_cause": "paymnet"}]))
    assert "'paymnet' of alert 'a1' names no service" in cli("eval", tmp_path).stderr

    (tmp_path / "labels.json").write_bytes(orjson.dumps([labels[0] | {"alert_id": "other"}]))
    assert "no firing alert with id 'other'" in cli("eval", tmp_path).stderr


def test_verdicts_are_fed_back_only_after_their_incident(cli, tmp_path):
    """Two services move alike, so only history can tell which."""
    twins = [Sample(15.0 * t, n, {"cpu": 0.1 if t < 50 else 0.9}) for t in range(60) for n in "ab"]
    labels = [{"recording": f"{n}.jsonl", "alert_id": f"x{n}", "root_cause": "b"} for n in range(4)]
    for label in labels:
        write_recording(
            tmp_path / label["recording"], [*twins, Alert(900.0, label["alert_id"], "X")]
        )
    (tmp_path / "labels.json").write_bytes(orjson.dumps(labels))
    report = orjson.loads(cli("eval", tmp_path, "--json", "--feedback").stdout)
    assert (report["mean"]["ac1"], report["feedback"]["ac1"]) == (0, 0.75)


def test_rcaeval_case_folders_become_a_suite_that_scores(cli, tmp_path):
    for cause, effect in (("cart-cache", "cpu"), ("payment", "memory")):
        world, rows = World(CALLS, duration_s=600, step_s=5), {}
        world.inject(effect, cause, 4.0, 300)
        for sample in (event for event in world.events() if isinstance(event, Sample)):
            named = {
                "cpu": sample.kpis["cpu"],
                "mem": sample.kpis["memory"],
                "latency-50": sample.kpis["latency_p50"],
            }
            rows.setdefault(sample.ts, {"time": sample.ts}).update(
                {f"{sample.service}_{k}": v for k, v in named.items()}
            )
        (case := tmp_path / "cases" / f"{cause}_{effect}" / "1").mkdir(parents=True)
        lines = [rows[START].keys(), *(row.values() for row in rows.values())]
        (case / "data.csv").write_text("\n".join(",".join(map(str, line)) for line in lines))
        (case / "inject_time.txt").write_text(f"{START + 300:.0f}\n")
    (tmp_path / "edges").write_text(
        "caller,callee\n" + "\n".join(f"{a},{b}" for a in CALLS for b in CALLS[a])
    )
    imported = cli(
        "import",
        tmp_path / "cases",
        "-o",
        tmp_path / "suite",
        "--symptom",
        "frontend",
        "--edges",
        tmp_path / "edges",
    )
    assert imported.returncode == 0
    report = orjson.loads(cli("eval", tmp_path / "suite", "--json").stdout)
    assert (report["mean"]["ac1"], list(report["faults"])) == (1.0, ["cpu", "memory"])
    cli("import", case / "data.csv", "-o", tmp_path / "one.jsonl.gz")
    assert "payment" in cli("replay", tmp_path / "one.jsonl.gz").stdout
