"""Inputs that 0.2 got wrong, through the whole product. Skipped without them."""

import asyncio
import subprocess
import sys
from datetime import datetime

import pytest

from blamerank.consumer import recording
from blamerank.consumer.engine.settings import EngineSettings
from blamerank.consumer.investigation import investigate
from blamerank.consumer.sources.config import SourcesConfig
from tests.helpers import first, leads_of
from tests.sources.tsdb import Prometheus

NOON = datetime.fromisoformat("2025-03-12T12:00:00Z").timestamp()


def test_every_log_format_leads_to_the_service_with_the_new_error(shared):
    paths = sorted((shared / "misjudged").glob("log-*.jsonl"))
    leads = {path.stem: leads_of(recording.read(path))[0] for path in paths}
    assert len(leads) == 14
    assert {name: first(lead) for name, lead in leads.items()} == dict.fromkeys(leads, "ledger")
    assert all(lead["candidates"][0]["logs"] for lead in leads.values())
    assert "session: too many open files" in leads["log-mask-eats-cause"]["prompt"]


@pytest.fixture
def ask(shared, tmp_path):
    def asking(script, mode, service):
        command = [sys.executable, "-B", f"prom-{script}.py", mode]
        text = subprocess.check_output(command, cwd=shared / "misjudged", text=True)
        with Prometheus(tmp_path, text.removesuffix("# EOF\n")) as server:
            sources = SourcesConfig(prometheus=server.url)
            return asyncio.run(investigate(sources, EngineSettings(), NOON, service)).lead

    return asking


@pytest.mark.extended
@pytest.mark.parametrize(
    ("script", "mode", "service", "cause"),
    [
        *((s, "quiet", None, None) for s in ("flagger", "rollout-ref", "keda", "scale-down")),
        *((s, "quiet", "web", None) for s in ("spot", "evicted-replaced")),
        *((s, "fault", "web", "ledger") for s in ("flagger", "rollout-ref", "spot")),
        *((s, "fault", None, "ledger") for s in ("keda", "scale-down", "node-joins")),
        ("sidecar-oom", "quiet", None, "ledger"),
    ],
)
def test_routine_life_in_a_cluster_is_no_cause_and_hides_none(ask, script, mode, service, cause):
    lead = ask(script, mode, service)
    assert lead["status"] == ("ranked" if cause else "no_anomaly")
    assert cause is None or first(lead) == cause
    assert ("OOMKilled" in lead["prompt"]) == (script == "sidecar-oom")


@pytest.mark.extended
def test_two_clusters_are_not_mixed_in_silence(ask):
    assert "(prod, test)" in ask("two-clusters", "fault", "web")["prompt"]
