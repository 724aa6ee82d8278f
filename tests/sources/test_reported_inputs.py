"""The alerts and changes that users reported, through the whole engine, where they are at hand."""

from pathlib import Path

import orjson
import pytest

from blamerank.consumer import recording
from blamerank.consumer.identity.aliases import Names, NamesConfig
from blamerank.consumer.sources.changes.git import parse_push
from blamerank.consumer.sources.config import GitConfig
from tests.helpers import leads_of

REPORTED = Path(__file__).parents[3] / "shared" / "failing-inputs"

pytestmark = pytest.mark.skipif(not REPORTED.is_dir(), reason="they are not beside the checkout")


def events(name):
    [path] = REPORTED.glob(f"{name}.json*")
    if path.name.startswith("git-") and path.suffix == ".json":
        payload = orjson.loads(path.read_bytes())
        return parse_push(payload, GitConfig(), Names(NamesConfig()), 1709892860.0)
    return list(recording.read(path))


@pytest.mark.parametrize(
    ("name", "symptom"),
    [
        *((name, "cart") for name in ("hpa-suffix", "traefik", "blackbox", "flux-ready")),
        *((name, "cart") for name in ("sloth", "istio", "otel-namespace", "restart")),
        ("nginx-twin", "staging/cart"),
        ("server-label", "orders-db"),
        ("cnpg-offline", "orders-db"),
        ("crash-exporter-name", "invoice-exporter"),
        ("long-pod", "storefront-recommendation-engine-background-jobs"),
        ("cert-manager", None),
    ],
)
def test_alerts(name, symptom):
    [lead] = leads_of(events("context/world-noisy") + events(f"alerts/{name}"))
    assert lead["symptom"] == symptom
    assert symptom != "cart" or lead["candidates"][0]["service"] == "cart"
    assert symptom == "cart" or lead["warnings"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("flux-release-name", {"cart": ["deploy"]}),
        ("flux-old-helm-in-flux-system", {"cart": ["deploy"]}),
        ("flux-imagepolicy-object", {}),
        ("git-gitops-clusters", {"cart": ["commit"]}),
        ("git-apps-env", {"cart": ["commit"]}),
        ("git-cut-monorepo", {"payment": ["commit"]}),
        ("git-commit-hidden-by-other-deploy", {"cart": ["commit"], "payment": ["config"]}),
    ],
)
def test_changes(name, expected):
    parts = ("context/world", f"changes/{name}", "context/then-alert")
    [lead] = leads_of([event for part in parts for event in events(part)])
    changed = (candidate for candidate in lead["candidates"] if candidate["changes"])
    assert {c["service"]: [change["kind"] for change in c["changes"]] for c in changed} == expected
    assert any("files cut" in text for text in lead["warnings"]) == (name == "git-cut-monorepo")
