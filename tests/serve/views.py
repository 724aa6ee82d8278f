"""Views of simulated incidents, one of each shape that a page must handle."""

from pathlib import Path

import orjson

from blamerank.consumer.engine.settings import EngineSettings
from blamerank.consumer.events import Alert, Sample
from blamerank.consumer.kept_views import KeptViews
from blamerank.consumer.recording import Player
from blamerank.consumer.simulation.shop import CALLS
from blamerank.consumer.simulation.world import START, World, layered

PHONE, DESKTOP = {"width": 390, "height": 844}, {"width": 1280, "height": 800}
LONG = "payment-authorisation_AWS::ElasticLoadBalancing::internal.eu-central-1.example.com"


def views_of(events):
    player, kept = Player(EngineSettings()), KeptViews()
    for event in events:
        list(player.play([event]))
        if player.engine.has_views:
            kept.update(*player.engine.take_views())
    return list(kept.views.values())


def broken(calls=CALLS, cause="payment", entry="frontend", duration_s=1500.0):
    """A deploy breaks `cause`, and the entry alerts at 1,500 s."""
    world = World(calls, duration_s=duration_s)
    world.deploy(cause, 1290.0, revision="9f2c1ab", summary="Cut the timeout")
    world.inject("errors", cause, 0.35, at=1320.0)
    world.alert(entry, 1500.0, "a1", name="HighErrorRate", severity="critical")
    return world


def small():
    return views_of(broken().events())[0]


def with_a_bystander():
    """The CPU of `mailer`, which nothing calls, rises 14-fold with the incident."""
    world = broken(CALLS | {"mailer": []})
    world.inject("cpu", "mailer", 13.0, at=1320.0)
    return views_of(world.events())[0]


def large():
    return views_of(broken(layered(60, 6), "s59", "s0").events())[0]


def long_named():
    calls = {"frontend": ["x" * 120], "x" * 120: [LONG]}
    return views_of(broken(calls, LONG).events())[0]


def after_a_spike():
    """One wild sample, shortly before a small but lasting move."""
    samples = [
        Sample(START + t, "db", {"latency_p95": 9.0 if t == 1200 else 0.02 + 0.04 * (t >= 1320)})
        for t in range(0, 1501, 15)
    ]
    return views_of([*samples, Alert(START + 1500, "a1", "Slow", "db")])[0]


def of_a_node():
    """A lead with every kind of fact, written out so that it does not depend on the ranker."""
    view = small()
    onset, victim = view["lead"]["onset"], view["lead"]["candidates"][0]
    cpu = {"kpi": "cpu", "before": 0.2, "after": 7.6, "unit": "cores", "onset": onset}
    node = victim | {
        "service": "node/worker-2",
        "kind": "node",
        "probability": 0.81,
        "evidence": [],
        "changes": [],
        "path": ["node/worker-2", *victim["path"]],
        "hops": [
            {"caller": "payment", "callee": "node/worker-2", "supported": True, "kind": "runs_on"},
            *victim["hops"],
        ],
        "instances": [
            {"name": "batch-7d9f-x2k", "node": "worker-2", "evidence": [cpu | {"query": "up"}]}
        ],
        "conditions": [{"reason": "DiskPressure", "since": onset, "instances": [], "replicas": 0}],
        "logs": [
            {
                "service": "payment",
                "template": "write <*>: no space left on device",
                "example": "write /data/wal: no space left on device",
                "level": "error",
                "count": 1250,
                "count_before": 0,
                "onset": onset,
                "query": '{app="payment"} |= "no space"',
            }
        ],
    }
    alert = {
        "severity": "critical",
        "labels": {"team": "checkout"},
        "summary": "Over 5% of requests fail",
        "links": {"runbook": "https://wiki.example.com/errors"},
    }
    candidates = [node, victim | {"probability": 0.12}]
    lead = {key: value for key, value in view["lead"].items() if key != "facts"}
    return view | {"lead": lead | {"candidates": candidates, "unexplained": 0.07}, "alert": alert}


def without_data():
    return views_of([Alert(START, "a1", "Down", "frontend")])[0]


def calm():
    world = World(CALLS, duration_s=1500.0)
    world.alert("frontend", 1500.0)
    return views_of(world.events())[0]


def overruled():
    return small() | {"verdict": {"ts": START + 1600, "root_cause": "cart", "note": "A bad cache"}}


def released():
    """As the first release stored it."""
    return orjson.loads((Path(__file__).parents[1] / "stored" / "view-1.json").read_bytes())
