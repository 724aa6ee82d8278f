"""What `ask` makes of a saved run of the lab, told nothing but the URL of its Prometheus.

The capture holds the first three faults of `--seed 1`. To keep it small, the series on the insides
of Erlang, Go's allocator and Prometheus, and those of each RabbitMQ channel, were deleted.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import orjson
import pytest

from examples.testbed import capture
from tests.servers import need

CAPTURE = Path(__file__).with_name("capture")
LABELS = capture.read_labels(CAPTURE)
SERVICES = {"haproxy", "storefront", "catalog", "cart", "checkout", "inventory", "mailer"}
DATASTORES = {"postgres": "datastore", "redis": "datastore", "rabbitmq": "queue"}


@pytest.fixture(scope="module")
def prometheus():
    need("prometheus")
    with capture.serving(CAPTURE) as url:
        yield url


@pytest.fixture(scope="module")
def events(prometheus, cli, tmp_path_factory):
    """All that the command read at the last alert, by type."""
    saved, at = tmp_path_factory.mktemp("ask") / "events.jsonl", LABELS.faults[-1].alert.at
    done = cli("ask", "--prometheus", prometheus, "--at", f"{at:.0f}", "--save", saved)
    assert done.returncode == 0, done.stderr
    by_type = {}
    for event in map(orjson.loads, saved.read_bytes().splitlines()):
        by_type.setdefault(event.get("type"), []).append(event)
    return by_type


def run_testbed(*args):
    command = [sys.executable, "-m", "examples.testbed", *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])


def test_every_service_and_datastore_is_measured_under_its_operators_name(events):
    measured = {sample["service"] for sample in events["sample"]}
    assert measured >= SERVICES | DATASTORES.keys()
    assert [name for name in measured if ":" in name or "exporter" in name] == []
    kinds = {name: kind for it in events["source"] for name, kind in it.get("kinds", {}).items()}
    assert kinds.items() >= DATASTORES.items()


def test_every_replica_is_measured_under_its_host_name(events):
    for service in ("storefront", "catalog"):
        samples = [sample for sample in events["sample"] if sample["service"] == service]
        assert {it["instance"] for it in samples if "instance" in it} == {
            f"{service}-1",
            f"{service}-2",
        }


def test_the_graph_has_every_call_that_a_metric_shows_and_no_other(events):
    assert {(edge["caller"], edge["callee"]) for edge in events["edge"]} == {
        *(("haproxy", callee) for callee in ("storefront", "catalog")),
        *(("storefront", callee) for callee in ("catalog", "cart", "checkout")),
        *(("checkout", callee) for callee in ("cart", "inventory", "api.paygate.example")),
        ("mailer", "rabbitmq"),  # the queue's consumer
        ("shop.example.com", "haproxy"),  # the probe
    }


def test_every_deploy_is_seen_with_no_webhook_and_a_restart_is_no_deploy(events):
    assert {(*change["services"], change["revision"]) for change in events["change"]} == {
        ("mailer", "1.6.0"),
        ("storefront", "1.6.0"),
        ("checkout", "1.5.0"),
    }


def test_the_cause_of_each_fault_comes_first():
    need("prometheus")
    assert "came first in 3 of 3" in run_testbed("score", CAPTURE).stdout


def test_a_folder_that_is_no_whole_run_is_refused_with_the_cause(tmp_path):
    need("prometheus")
    assert "is not a saved run" in run_testbed("score", tmp_path).stderr
    shutil.copy(CAPTURE / "labels.json", tmp_path)
    (tmp_path / "prometheus.tar.gz").write_bytes((CAPTURE / "prometheus.tar.gz").read_bytes()[:999])
    done = run_testbed("score", tmp_path)
    assert done.returncode == 1 and done.stderr.startswith("testbed: cannot read")
