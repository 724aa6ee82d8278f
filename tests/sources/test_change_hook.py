"""Changes from CI, CDEvents, Argo CD and deployments, and how their reports are joined."""

import re
from functools import reduce
from pathlib import Path

import orjson
import pytest
import yaml

from blamerank.consumer.engine.state.changes import ChangeLog
from blamerank.consumer.errors import InvalidEventError
from blamerank.consumer.events import Change
from blamerank.consumer.identity.aliases import Names, NamesConfig
from blamerank.consumer.identity.known import Known
from blamerank.consumer.sources.changes.deployments import parse_git_event
from blamerank.consumer.sources.changes.hook import parse_changes
from blamerank.consumer.sources.config import GitConfig
from blamerank.consumer.text import format_time
from tests.payloads import NOW, SHA, application, cdevent, commit, deployment_status, flux, push

NAMES = Names(NamesConfig(aliases={"basket": "cart"}))
HOMES = dict.fromkeys(["web", "cart", "payment"], "shop")
KNOWN = Known(HOMES, HOMES)
THEN = NOW - 210  # when the sample payloads say that they ended


def hook(payload, received=NOW, **git):
    return parse_changes(payload, GitConfig(**git), NAMES, received)


def pushed(*paths, **fields):
    payload = push(commits=[commit(SHA, *paths)], **fields)
    return parse_git_event(payload, GitConfig(), NAMES, THEN - 100)


def helm(action="Upgrade", at=THEN, version="1.8.0"):
    message = "Helm did it for release shop/cart.v2"
    fields = {"timestamp": format_time(at), "metadata": {"revision": version}}
    return hook(flux("HelmRelease", f"{action}Succeeded", message, **fields))


def rollout(at, image="cart:2", service="cart"):
    summary = f"image {image}"
    return [
        Change(at, f"r{at}{service}", "deploy", (service,), image, summary, source="kubernetes")
    ]


def log_of(*batches):
    log = ChangeLog()
    for change in (change for batch in batches for change in batch):
        log.add(change)
    return log


def seen(*batches):
    return log_of(*batches).near(0.0, NOW + 3600, KNOWN)


def services(*batches):
    return [change["services"] for change in seen(*batches)]


@pytest.mark.parametrize("service", ["cart", "basket", "CartService", ["cart"]])
def test_our_own_event_needs_only_a_service(service):
    [change] = seen(hook({"service": service, "revision": "", "author": None}))
    assert (change["kind"], change["services"], change["ts"]) == ("deploy", ["cart"], NOW)


def test_a_retry_has_the_same_id_and_the_same_body_much_later_another():
    first, retry, later = (hook({"service": "cart"}, NOW + s)[0].id for s in (0, 5, 900))
    assert first == retry != later


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        ({"revision": "1"}, '{"service": "cart"'),
        ({"service": ""}, "`service` is empty"),
        ({"service": "cart", "kind": "party"}, "kind"),
        ({"service": "cart", "ts": "noon"}, "noon"),
        ({"type": "sample", "service": "cart"}, "only events of the type `change`"),
        ({"specversion": "1.0", "type": "com.example.x"}, "CDEvent"),
        (cdevent(subject=""), "subject.id"),
    ],
)
def test_what_is_no_change_is_refused_with_the_cause(payload, cause):
    with pytest.raises(InvalidEventError, match=re.escape(cause)):
        hook(payload)


def test_cdevents():
    [change] = seen(hook(cdevent()))
    assert (change["services"], change["revision"]) == (["cart"], "sha256:0b31b1c")
    assert change["ts"] == pytest.approx(THEN + 0.315384)
    assert hook({"specversion": "1.0", "data": cdevent()}) == hook(cdevent())
    assert hook(cdevent("service.rolledback"))[0].kind == "rollback"
    assert hook(cdevent("build.finished")) == []
    assert services(hook(cdevent(subject="shop/web"))) == [["web"]]
    assert services(hook(cdevent(environment="eu-staging"))) == [["staging/cart"]]


def test_the_shipped_argo_cd_template_gives_a_span_on_what_the_sync_changed():
    patch = yaml.safe_load(
        (Path(__file__).parents[2] / "deploy/argocd/notifications.yaml").read_text()
    )
    settings = {key: yaml.safe_load(text) for key, text in patch["data"].items()}
    trigger, under_way = settings["trigger.on-blamerank-sync"]
    assert under_way["send"] == trigger["send"]
    template = settings[f"template.{trigger['send'][0]}"]["webhook"]["blamerank"]
    app = application(("Deployment/cart", "configured"), ("Deployment/web", "unchanged"))

    def value(found):
        return orjson.dumps(reduce(dict.get, found[1].split("."), app)).decode()

    body = re.sub(r"\{\{toJson \.app\.([\w.]+)\}\}", value, template["body"])
    [change] = seen(hook(orjson.loads(body)))
    assert (change["services"], change["revision"], change["author"]) == (["cart"], SHA, "dev")
    assert (change["started_at"], change["ts"]) == (THEN - 10, THEN)


def test_argo_cd_syncs_that_fail_prune_or_change_nothing():
    assert hook(application(phase="Failed"))[0].failed
    assert services(hook(application(("Deployment/web", "pruned")))) == [["web"]]
    assert services(hook(application(syncResult={"revisions": [SHA]}))) == [["cart"]]
    assert hook(application(("Deployment/cart", "unchanged"))) == []
    assert hook(application(operation={"sync": {"dryRun": True}})) == []


def test_argo_cd_workloads_count_only_if_the_sync_shows_that_they_changed():
    cart, applied = ("Deployment/cart", "configured"), "serverside-applied"
    for said in ("unchanged. Warning: the field is deprecated", "rolling update complete"):
        assert services(hook(application(cart, ("StatefulSet/web", said)))) == [["cart"]]
    alone = application(("Deployment/cart", applied), ("Service/cart", applied))
    assert services(hook(alone)) == [["cart"]]
    several = application(("Deployment/cart", applied), ("Deployment/web", applied))
    assert services(hook(several)) == [[]]
    assert services(hook(several), pushed("services/web/a.go")) == [["web"]]


def test_an_argo_cd_sync_counts_while_it_waits_and_stays_one_change():
    waves = [("Deployment/cart", "configured"), ("Deployment/web", "configured")]
    running = [hook(application(*waves[:n], phase="Running", finishedAt=None)) for n in (1, 2)]
    assert services(*running) == [["cart", "web"]]
    [change] = seen(*running, hook(application(*waves, phase="Failed")))
    assert change["started_at"] == THEN - 10


def test_a_deployments_service_comes_from_its_payload_environment_repository_or_commit():
    assert services(hook(deployment_status())) == [["cart"]]
    assert services(hook(deployment_status(payload={"service": "web"}))) == [["web"]]
    assert services(hook(deployment_status(environment="payment-production"))) == [["payment"]]
    monorepo = deployment_status() | {"repository": {"full_name": "acme/shop"}}
    assert services(hook(monorepo), pushed("services/web/a.go")) == [["web"]]
    gitlab = {"object_kind": "deployment", "status": "failed", "environment": "production"}
    gitlab |= {"status_changed_at": "2023-11-14 23:34:50 +0100", "project": {"name": "web"}}
    [change] = seen(parse_git_event(gitlab, GitConfig(), NAMES, NOW))
    assert (change["services"], change["ts"], change["failed"]) == (["web"], THEN, True)


def test_only_production_deployments_that_have_begun_count_unless_settings_say_otherwise():
    staging = deployment_status(environment="staging")
    for payload in (
        staging,
        deployment_status("queued"),
        deployment_status(transient_environment=True),
    ):
        assert hook(payload) == []
    assert hook(staging, environments=("stag*",))
    assert hook(deployment_status(), environments=("stag*",)) == []


@pytest.mark.parametrize("order", [1, -1])
def test_one_rollout_from_every_source_is_one_change_with_the_best_of_each(order):
    reports = [
        pushed("apps/cart/release.yaml"),
        hook(deployment_status("in_progress", format_time(THEN - 80))),
        hook(deployment_status()),
        hook(application()),
        rollout(THEN - 5),
        helm(at=THEN + 60),
    ]
    [change] = seen(*reports[::order])
    assert (change["kind"], change["services"], change["revision"]) == ("deploy", ["cart"], SHA)
    assert (change["started_at"], change["ts"]) == (THEN - 90, THEN + 60)
    assert (change["summary"], change["author"]) == ("Change 9f2", "dev")


def test_a_seen_rollout_narrows_helms_span():
    [change] = seen(helm(), rollout(THEN - 45))
    assert (change["started_at"], change["summary"]) == (THEN - 45, "image cart:2")


@pytest.mark.parametrize(
    "batches",
    [
        [hook({"service": "cart", "revision": r}, THEN + n) for n, r in enumerate(("v1", "v2"))],
        [hook({"service": "cart", "revision": "a" * 40}, THEN), hook(application())],
        [hook({"service": "cart", "kind": "config", "summary": "A flag"}, THEN), helm()],
        [rollout(THEN, service="web"), helm()],
        [rollout(THEN - 900), helm()],
        [
            rollout(THEN - 30),
            helm(),
            rollout(THEN + 20, "cart:1"),
            helm("Rollback", THEN + 50, "1.7"),
        ],
    ],
)
def test_different_changes_stay_apart(batches):
    assert len(seen(*batches)) == 2


def test_a_commit_stays_on_the_services_that_its_deploy_did_not_carry():
    applied = hook(flux(message="ConfigMap/shop/payment-config configured"))
    found = seen(pushed("services/cart/a.go", "services/payment/a.go"), applied)
    assert [(c["kind"], c["services"]) for c in found] == [
        ("commit", ["cart"]),
        ("config", ["payment"]),
    ]


def test_a_shared_config_map_and_a_cut_commit_list_are_mentioned():
    shared = hook(flux(message="ConfigMap/shop/shared-env configured", metadata=None))
    log = log_of(shared, pushed(total_commits=9), helm())
    assert log.warnings(NOW, NOW, KNOWN) == [
        "config, 4 min before the alert, names no known service:"
        " ConfigMap/shop/shared-env configured",
        "commit 9f2c1ab, 5 min before the alert, came with its list of files cut,"
        " so other services may have changed",
    ]
    assert log.warnings(NOW + 3600, NOW + 3600, KNOWN) == []
