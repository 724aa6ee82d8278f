"""Conditions, rollouts and nodes, from the series of kube-state-metrics and node-exporter."""

import json
import os
import platform
import time

import pytest

from blamerank.consumer.events import Change, Condition
from blamerank.consumer.streams.private import free_port
from tests.servers import Process, need, wait_for
from tests.sources.tsdb import Prometheus, Written, at, hours_ago, poll

END = hours_ago(2)


def between(start, end=1):
    return lambda offset: int(start <= offset < end)


def outside(start, end=1):
    return lambda offset: int(not start <= offset < end)


def pods(written):
    def pod(name, ready=1, restarts=0, **span):
        own = {"namespace": "shop", "pod": f"{name}-0"}
        written.gauge("kube_pod_info", node="n1", host_ip="192.0.2.1", **own, **span)
        written.gauge("kube_pod_status_ready", ready, condition="true", **own, **span)
        restarted = "kube_pod_container_status_restarts_total"
        written.gauge(restarted, restarts, container="app", **own, **span)
        return own

    last_exit = "kube_pod_container_status_last_terminated_reason"
    waiting = "kube_pod_container_status_waiting_reason"
    written.gauge(last_exit, reason="OOMKilled", container="app", **pod("old-oom", restarts=4))
    own = pod("oom", restarts=between(-120))
    written.gauge(last_exit, reason="OOMKilled", container="app", since=-120, **own)
    flickering = pod("flicker") | {"reason": "CrashLoopBackOff"}
    written.gauge(waiting, lambda offset: int(offset >= -600 and offset % 120 == 0), **flickering)
    written.gauge(waiting, reason="CreateContainerConfigError", **pod("chronic"))
    written.gauge(
        waiting,
        between(-300, -270),
        reason="ContainerCreating",
        **pod("starting", between(-255), since=-300),
    )
    pod("recovered", outside(-600, -300))
    written.gauge(
        "kube_pod_status_phase", between(-300), phase="Succeeded", **pod("done", outside(-300))
    )
    written.gauge("kube_pod_status_reason", between(-60), reason="Evicted", **pod("evicted"))


def workloads(written):
    shop = {"namespace": "shop"}
    unavailable = "kube_deployment_status_replicas_unavailable"
    written.gauge(unavailable, between(-300, -255), deployment="rolling", **shop)
    written.gauge(unavailable, between(-300), deployment="short", **shop)
    written.gauge("kube_deployment_spec_replicas", outside(-90), deployment="off", **shop)
    written.gauge("kube_statefulset_replicas", 1, statefulset="db", **shop)
    written.gauge("kube_statefulset_status_replicas_ready", outside(-240), statefulset="db", **shop)
    written.gauge("kube_endpoint_address_available", outside(-150), endpoint="oom-svc", **shop)
    for name, status, values in (("Ready", "true", outside), ("DiskPressure", "true", between)):
        written.gauge(
            "kube_node_status_condition", values(-45), node="n2", condition=name, status=status
        )
    written.gauge("kube_node_spec_unschedulable", between(-30), node="n1")


def rollouts(written):
    def template(name, suffix, image, *spans, created=None):
        own = {"namespace": "shop", "replicaset": f"{name}-{suffix}"}
        replicas = lambda offset: sum(start <= offset < end for start, end in spans)  # noqa: E731
        written.gauge("kube_replicaset_spec_replicas", replicas, since=created or -1200, **own)
        if created:
            written.gauge("kube_replicaset_created", END + created - 7, since=created, **own)
        for (start, end), letter in zip(spans, "bc", strict=False):
            pod = {"namespace": "shop", "pod": f"{name}-{suffix}-x2x9{letter}", "container": "app"}
            span = {"since": start + 15 * (start > -1200), "until": min(end, 0)}
            written.gauge("kube_pod_container_info", image=image, **pod, **span)

    template("cart", "7d4b9c6f5", "docker.io/acme/cart:1", (-1200, -870), (-120, 1))
    template("cart", "5f6c8d9b7", "acme/cart:2", (-900, -90), created=-900)
    template("web", "7d4b9c6f5", "docker.io/library/nginx:1", (-1200, -570))
    template("web", "5f6c8d9b7", "nginx:1", (-600, 1), created=-600)
    template("scaled", "7d4b9c6f5", "acme/scaled:1", (-1200, -900), (-300, 1))
    revision = {"namespace": "shop", "statefulset": "db"}
    written.gauge(
        "kube_statefulset_status_update_revision", until=-315, revision="db-1", **revision
    )
    written.gauge(
        "kube_statefulset_status_update_revision", since=-300, revision="db-2", **revision
    )


def nodes(written):
    by_address = {"instance": "192.0.2.1:9100"}
    for cpu in "01":
        for mode, share in (("idle", 0.25), ("steal", 0.1)):
            written.counter("node_cpu_seconds_total", share, cpu=cpu, mode=mode, **by_address)
    written.gauge("node_memory_MemTotal_bytes", 8e9, **by_address)
    written.gauge("node_memory_MemAvailable_bytes", 2e9, **by_address)
    for resource, share in (("cpu", 0.2), ("memory", 0.3), ("io", 0.4)):
        written.counter(f"node_pressure_{resource}_waiting_seconds_total", share, **by_address)
    for device, busy, fstype, free in (("sda", 0.5, "ext4", 10), ("shm", 0.1, "tmpfs", 0)):
        written.counter("node_disk_io_time_seconds_total", busy, device=device, **by_address)
        written.gauge("node_filesystem_size_bytes", 100, fstype=fstype, **by_address)
        written.gauge("node_filesystem_avail_bytes", free, fstype=fstype, **by_address)
    written.counter("node_disk_io_time_seconds_total", 0.7, instance="192.0.2.8:9100")
    written.gauge("node_uname_info", instance="192.0.2.8:9100", nodename="backup-host")


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    written = Written(END)
    for write in (pods, workloads, rollouts, nodes):
        write(written)
    with Prometheus(tmp_path_factory.mktemp("kubernetes"), str(written)) as server:
        found = poll(server.url, END, backfill_s=1500)
    assert found.warnings == ()
    return found.events


def test_each_state_is_a_condition_from_when_it_began_and_routine_ones_are_none(events):
    latest = {(it.service, it.reason): it for it in events if type(it) is Condition}
    assert {key: (it.since and it.since - END, it.status) for key, it in latest.items()} == {
        ("oom", "OOMKilled"): (-120, "active"),
        ("oom", "NoEndpoints"): (-150, "active"),
        ("flicker", "CrashLoopBackOff"): (-600, "active"),
        ("chronic", "CreateContainerConfigError"): (None, "active"),
        ("recovered", "NotReady"): (-600, "cleared"),
        ("evicted", "Evicted"): (-60, "active"),
        ("short", "ReplicasUnavailable"): (-300, "active"),
        ("db", "ReplicasUnavailable"): (-240, "active"),
        ("off", "ScaledToZero"): (-90, "active"),
        ("node/n2", "NodeNotReady"): (-45, "active"),
        ("node/n2", "DiskPressure"): (-45, "active"),
        ("node/n1", "Cordoned"): (-30, "active"),
    }
    assert all(END - it.ts <= 60 for it in latest.values() if it.status == "active")
    assert (latest["oom", "OOMKilled"].instance, latest["oom", "OOMKilled"].node) == ("oom-0", "n1")


def test_a_pod_that_is_starting_or_has_finished_is_not_unready(events):
    assert at(events, END - 285, pods=True).keys() >= {"pod/recovered-0", "pod/starting-0"}
    unready = {it.instance for it in events if getattr(it, "kpis", {}).get("ready") == 0}
    assert unready == {"recovered-0"}


def test_each_rollout_is_one_change_with_its_old_and_new_image(events):
    changes = [it for it in events if type(it) is Change]
    assert [(it.services, it.kind, it.ts - END, it.summary) for it in changes] == [
        (("cart",), "deploy", -900, "image acme/cart:1 → acme/cart:2"),
        (("web",), "deploy", -600, "new pod template web-5f6c8d9b7"),
        (("db",), "deploy", -300, "new pod template db-2"),
        (("cart",), "rollback", -120, "image acme/cart:2 → acme/cart:1"),
    ]
    assert (changes[0].started_at, changes[0].revision) == (END - 907, "acme/cart:2")


def test_nodes_go_by_their_kubernetes_or_host_name(events):
    kpis = at(events, END)
    assert kpis["node/backup-host"] == pytest.approx({"disk_busy": 0.7})
    assert kpis["node/n1"] == pytest.approx(
        {"cpu": 1.5, "cpu_steal": 0.1, "memory": 6e9, "disk_busy": 0.5, "disk_used": 0.9}
        | {"cpu_pressure": 0.2, "memory_pressure": 0.3, "io_pressure": 0.4}
        | {"cpu_limit": 2, "memory_limit": 8e9}
    )


@pytest.mark.extended
def test_a_real_node_exporter_gives_this_machines_kpis(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    collectors = [f"--collector.{name}" for name in ("disable-defaults", "cpu", "meminfo", "uname")]
    command = [need("prometheus-node-exporter"), f"--web.listen-address={address}", *collectors]
    job = {"job_name": "node", "scrape_interval": "1s", "static_configs": [{"targets": [address]}]}
    server = Prometheus(tmp_path)
    (tmp_path / "empty.yml").write_text(json.dumps({"scrape_configs": [job]}))

    def measured():
        events = poll(server.url, time.time() - 2, backfill_s=0, step_s=1).events
        return next((event for event in events if "cpu" in event.kpis), None)

    with Process(command, tmp_path / "exporter.log"), server:
        sample = wait_for(measured)
    assert sample.service == f"node/{platform.node()}"
    assert sample.kpis.keys() == {"up", "cpu", "cpu_limit", "cpu_steal", "memory", "memory_limit"}
    assert 0 <= sample.kpis["cpu"] <= os.cpu_count() and sample.kpis["memory"] > 1e6
