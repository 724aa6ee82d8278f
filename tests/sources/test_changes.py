"""Flux events and Git pushes."""

import pytest

from blamerank.consumer.identity.aliases import Names, NamesConfig
from blamerank.consumer.identity.known import Known, changed_services
from blamerank.consumer.sources.changes.flux import parse_flux
from blamerank.consumer.sources.changes.git import parse_push
from blamerank.consumer.sources.config import GitConfig
from blamerank.consumer.text import format_time
from tests.payloads import NOW, SHA, commit, flux, push

NAMES = Names(NamesConfig())
HOMES = dict.fromkeys(["cart", "web", "payment", "redis-master", "redis-replicas"], "shop")
KNOWN = Known({*HOMES, "staging/cart"}, HOMES)


def services(*found):
    return sorted(name for change in found for name in changed_services(change, KNOWN))


def changes(payload):
    return parse_flux(payload, NAMES, NOW)


def pushed(payload, **config):
    return parse_push(payload, GitConfig(**config), NAMES, NOW)


def test_applied_objects_are_attributed_to_their_workloads_and_namespaces():
    lines = "Namespace/shop created\nDeployment/shop/cart configured\n"
    lines += "ConfigMap/shop/web-config-7h9k2mfb5t created\nStatefulSet/data/db deleted"
    shop, data = changes(flux(message=lines))
    assert (shop.kind, services(shop), shop.namespace) == ("deploy", ["cart", "web"], "shop")
    assert (data.services, data.namespace, data.revision, data.ts) == (
        ("db",),
        "data",
        SHA,
        NOW - 210,
    )
    assert changes(flux(message="Secret/shop/cart-env configured"))[0].kind == "config"


def test_a_day_of_reconciles_without_a_change_gives_no_change():
    for minute in range(1440):
        stamp = format_time(NOW + 60 * minute)
        finished = flux(
            reason="ReconciliationSucceeded",
            message="Reconciliation finished in 412ms, next run in 1m0s",
        )
        assert (
            changes(finished | {"timestamp": stamp, "metadata": {"commit_status": "update"}}) == []
        )
        assert changes(flux(message="Health check passed in 35ms", timestamp=stamp)) == []


@pytest.mark.parametrize(
    "payload",
    [
        flux(reason="DependencyNotReady", message="Dependencies do not meet ready condition"),
        flux(reason="BuildFailed", message="kustomize build failed", severity="error"),
        flux(
            reason="HealthCheckFailed",
            message="timeout: [Deployment/shop/cart status: 'InProgress']",
        ),
        flux("GitRepository", "NewArtifact", "stored artifact"),
        flux("GitRepository", "GitOperationFailed", "no"),
        flux("HelmChart", "ChartPullSucceeded", "pulled"),
        *(
            flux("HelmRelease", reason, "x")
            for reason in (
                "TestSucceeded",
                "TestFailed",
                "DriftDetected",
                "DriftCorrectionFailed",
                "ValuesError",
            )
        ),
    ],
)
def test_what_changed_nothing_is_no_change(payload):
    assert changes(payload) == []


def test_a_failed_apply_counts_for_the_objects_it_did_change():
    message = "Deployment/shop/cart configured\nService/shop/web dry-run failed: invalid"
    [change] = changes(flux(reason="ReconciliationFailed", severity="error", message=message))
    assert (change.services, change.failed) == (("cart",), True)


@pytest.mark.parametrize(
    ("reason", "message", "kind", "failed"),
    [
        (
            "InstallSucceeded",
            "Helm install succeeded for release shop/cart.v1 with chart cart@1.8.0",
            "deploy",
            False,
        ),
        (
            "UpgradeSucceeded",
            "Helm upgrade succeeded for release shop/cart.v2 with chart cart@1.8.0",
            "deploy",
            False,
        ),
        (
            "UpgradeFailed",
            "Helm upgrade failed for release shop/cart with chart cart@1.8.0\n\nLast Helm logs:",
            "deploy",
            True,
        ),
        (
            "RollbackSucceeded",
            "Helm rollback to previous release shop/cart.v1 succeeded",
            "rollback",
            False,
        ),
        (
            "UninstallSucceeded",
            "Helm uninstall succeeded for release shop/cart.v2",
            "deploy",
            False,
        ),
        (
            "DriftCorrected",
            "Cluster state of release shop/cart.v2 has been corrected",
            "config",
            False,
        ),
        ("info", "Helm upgrade succeeded for release shop/cart", "deploy", False),
    ],
)
def test_helm_actions(reason, message, kind, failed):
    [change] = changes(flux("HelmRelease", reason, message, metadata={"revision": "1.8.0+1"}))
    assert (change.kind, change.failed, change.services, change.namespace) == (
        kind,
        failed,
        ("cart",),
        "shop",
    )
    assert change.revision == "1.8.0+1"


@pytest.mark.parametrize(
    "metadata",
    [
        {"revision": f"feature/x@sha1:{SHA}"},
        {"revision": f"sha1:{SHA}"},
        {"revision": f"main/{SHA}"},
        {"kustomize.toolkit.fluxcd.io/revision": f"main@sha1:{SHA}"},
        {"revision": "v1@sha256:" + "e" * 64, "originRevision": f"main@sha1:{SHA}"},
    ],
)
def test_every_spelling_of_a_revision_gives_the_commit(metadata):
    assert changes(flux(metadata=metadata))[0].revision == SHA


def test_a_retry_has_the_same_id_and_a_later_drift_repair_another():
    first, retry, repair = (
        changes(p)[0].id
        for p in (flux(), flux(), flux(timestamp="2023-11-14T23:00:00Z", metadata=None))
    )
    assert first == retry != repair


@pytest.mark.parametrize("order", [1, -1])
def test_a_push_is_one_change_dated_now_with_its_heads_details(order):
    commits = [commit("a" * 40, "apps/base/web/deploy.yaml"), commit()][::order]
    [change] = pushed(push(commits=commits))
    assert (change.ts, change.kind, change.revision) == (NOW, "commit", SHA)
    assert (services(change), change.partial) == (["cart", "web"], False)
    assert (change.summary, change.author, change.url) == (
        "Change 9f2 (and 1 more)",
        "dev",
        f"https://git.example/c/{SHA}",
    )


@pytest.mark.parametrize(
    "payload",
    [
        push(ref="refs/heads/feature"),
        push(ref="refs/tags/main"),
        push(after="0" * 40, deleted=True, head_commit=None, commits=[]),
        {"zen": "Keep it simple.", "hook_id": 1},
        {"ref": "main", "ref_type": "branch", "repository": {"full_name": "acme/shop"}},
    ],
)
def test_other_branches_tags_deletions_and_pings_are_no_change(payload):
    assert pushed(payload) == []


def test_configured_paths_branches_and_repositories():
    paths = {"backend/pay/": "payment", "libs/*.proto": "cart"}
    payload = push(
        ref="refs/heads/release/1",
        commits=[commit(SHA, "backend/pay/x.py", "backend/payroll/y.py")],
    )
    assert pushed(payload, paths=paths, branches=("release/*",))[0].services == ("payment",)
    assert pushed(push(), repositories={"acme/shop": "monolith"})[0].services == ("monolith",)


@pytest.mark.parametrize(
    "cut", [{"total_commits": 9}, {"total_commits_count": 30}, {"commits": [], "forced": True}]
)
def test_when_commits_were_left_out_every_mapped_service_may_have_changed(cut):
    assert pushed(push(**cut), paths={"services/cart": "cart", "web": "web"})[0].services == (
        "cart",
        "web",
    )


def test_gitlab_names_the_project_and_has_no_head_commit():
    project = {"path_with_namespace": "acme/billing", "default_branch": "trunk"}
    payload = push(
        object_kind="push",
        project=project,
        ref="refs/heads/trunk",
        commits=[commit(SHA, "main.py")],
    )
    assert pushed(payload)[0].services == ("billing",)


@pytest.mark.parametrize(
    ("name", "message", "expected"),
    [
        ("cart-eu", "for release shop/cart.v4 with chart generic@1.8.0", ["cart"]),
        ("cart", "for release shop/shop-cart.v4 with chart generic@1.8.0", ["cart"]),
        ("store", "for release shop/store.v4 with chart cart@1.8.0", ["cart"]),
        ("cart", "for release staging/cart.v4 with chart cart@1.8.0", ["staging/cart"]),
        (
            "redis",
            "for release shop/redis.v1 with chart redis@19",
            ["redis-master", "redis-replicas"],
        ),
        ("platform", "for release shop/platform.v2 with chart umbrella@1", []),
        ("cart", "for release dev/cart.v4 with chart cart@1.8.0", []),
        ("cart", "", ["cart"]),  # an old controller, and a HelmRelease in flux-system
    ],
)
def test_a_helm_release_is_the_known_service_that_one_of_its_names_means(name, message, expected):
    payload = flux("HelmRelease", "info", f"Helm upgrade succeeded {message}")
    payload["involvedObject"]["name"] = name
    [change] = changes(payload)
    assert (services(change), change.ts - change.started_at) == (expected, 300)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("NetworkPolicy/shop/deny-all created", []),
        ("ConfigMap/shop/shared-env configured", []),
        ("Job/shop/migrate-42 created", []),
        ("ClusterRole/cart configured", []),
        ("NetworkPolicy/shop/cart-egress created", ["cart"]),
        ("HorizontalPodAutoscaler/shop/keda-hpa-cart configured", ["cart"]),
        ("HelmRelease/flux-system/cart configured", ["cart"]),
        ("Deployment/shop/cart-v2 created", ["cart"]),
        ("Deployment/shop/brand-new created", ["brand-new"]),
    ],
)
def test_only_a_workload_can_be_a_new_service(line, expected):
    [change] = changes(flux(message=line))
    assert services(change) == expected


@pytest.mark.parametrize(
    "kind", ["ImagePolicy", "ServiceMonitor", "PrometheusRule", "Kustomization"]
)
def test_what_only_watches_or_delivers_a_service_does_not_change_it(kind):
    assert changes(flux(message=f"{kind}/shop/cart configured")) == []


def test_the_prune_of_a_deleted_kustomization_counts():
    pruned = flux(reason="ReconciliationSucceeded", message="Deployment/shop/cart deleted")
    assert services(*changes(pruned)) == ["cart"]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("clusters/eu-1/cart/deployment.yaml", ["cart"]),
        ("apps/production/web/cart/values.yaml", ["cart"]),
        ("environments/prod/cart-helmrelease.yaml", ["cart"]),
        ("charts/cart/templates/web.yaml", ["cart"]),
        ("src/cartservice/src/Startup.cs", ["cart"]),
        ("backend/payment/web/routes.py", ["payment"]),
        ("apps/staging/cart/values.yaml", []),
        ("docs/guides/old/cart/index.md", []),
        ("clusters/prod/flux-system/gotk-sync.yaml", []),
    ],
)
def test_a_path_means_the_known_service_in_it(path, expected):
    assert services(*pushed(push(commits=[commit(SHA, path)]))) == expected
