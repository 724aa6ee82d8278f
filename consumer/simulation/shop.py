"""A small shop: a bad deploy of the payment service, and a later, harmless one of search."""

from blamerank.consumer.simulation.cluster import SimulatedCluster
from blamerank.consumer.simulation.outages import leak_until_killed
from blamerank.consumer.simulation.world import World

CALLS = {
    "frontend": ["search", "catalog", "cart", "checkout"],
    "search": ["catalog"],
    "catalog": ["catalog-db"],
    "cart": ["cart-cache"],
    "checkout": ["cart", "payment", "shipping", "email"],
    "payment": ["payment-db"],
}


def bad_deploy(seed: int = 0) -> World:
    """A deploy breaks payment. There are only service-level series: no pods and no logs."""
    world = World(CALLS, seed, duration_s=1500.0)
    world.deploy("payment", 1290.0, revision="9f2c1ab", summary="Cut the gateway timeout to 200 ms")
    world.inject("errors", "payment", 0.35, at=1320.0)
    world.inject("delay", "payment", 0.18, at=1320.0)
    world.deploy("search", 1440.0, revision="41d07e3", summary="Reword the empty-results page")
    world.alert("frontend", 1500.0, "demo-1", name="HighErrorRate", kpi="error_ratio")
    return world


def leaking_deploy(seed: int = 0) -> SimulatedCluster:
    """The demo: two of payment's three pods run out of memory, and its callers log the most."""
    stores = frozenset({"catalog-db", "cart-cache", "payment-db"})
    shop = SimulatedCluster(CALLS, seed, nodes=3, replicas=(3, 3), stores=stores)
    shop.operations["payment"] = ("POST /charge", "GET /cards")
    shop.settle_in("shop")
    shop.deploy("payment", 1290.0, revision="9f2c1ab", summary="Cache every card lookup in memory")
    for pod, at in zip(shop.pods["payment"], (1320.0, 1335.0), strict=False):
        leak_until_killed(shop, pod, at)
        pod.delay_s[shop.during(at)] = 0.15
        for time in range(int(at) + 45, int(at) + 75, 3):
            shop.log_once(pod, "java.lang.OutOfMemoryError: Java heap space", time)
    for pod in shop.pods["payment"]:
        pod.errors[shop.during(1365.0)] += 0.2
    shop.log(
        "checkout", "ERROR order {n} failed: http://payment:8080/charge gave 503", 90.0, 1365.0
    )
    shop.log("frontend", "ERROR POST /checkout failed for session {n}", 150.0, 1365.0)
    shop.log("search", "WARN slow query {n}", 20.0, 0.0)
    shop.deploy("search", 1440.0, revision="41d07e3", summary="Reword the empty-results page")
    links = {"runbook": "https://runbooks.example.com/HighErrorRate"}
    details = {"kpi": "error_ratio", "severity": "critical", "links": links}
    shop.alert("frontend", "demo-1", name="HighErrorRate", **details)
    return shop
