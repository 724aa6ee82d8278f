"""`ask`, with no settings, on real servers that hold the past incidents of a simulated shop."""

import asyncio
import json
from datetime import UTC, datetime

import httpx
import pytest

from blamerank.consumer.engine.settings import EngineSettings
from blamerank.consumer.errors import BlamerankError
from blamerank.consumer.events import Edge, Sample
from blamerank.consumer.investigation import investigate
from blamerank.consumer.sources.config import SourcesConfig
from blamerank.consumer.streams.private import free_port
from tests.fake_loki import fake_loki
from tests.sources.cluster import VISITS_PER_S
from tests.sources.scenarios import FAMILIES, SCENARIOS, end_of, openmetrics
from tests.sources.tsdb import Prometheus, VictoriaMetrics, Written, at, subject

QUICK = ("OpenTelemetry", "ingress-nginx", "dead in the graph", "failed pull")
SLOW = pytest.mark.extended
CASES = [
    *(("quick", name) for name in QUICK),
    *(pytest.param("others", name, marks=SLOW) for name in SCENARIOS if name not in QUICK),
    *(pytest.param("victoria", name, marks=SLOW) for name in SCENARIOS),
]
UNREADABLE_AT = end_of("bad node")


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    unreadable = Written(UNREADABLE_AT)
    unreadable.counter("shop_orders_total", 5)
    texts = [*map(openmetrics, QUICK), str(unreadable)]
    with Prometheus(tmp_path_factory.mktemp("quick"), *texts) as server:
        yield server.url


@pytest.fixture(scope="module")
def others(tmp_path_factory):
    texts = [openmetrics(name) for name in SCENARIOS if name not in QUICK]
    with Prometheus(tmp_path_factory.mktemp("others"), *texts) as server:
        yield server.url


@pytest.fixture(scope="module")
def victoria(tmp_path_factory):
    with VictoriaMetrics(tmp_path_factory.mktemp("vm"), *map(openmetrics, SCENARIOS)) as server:
        yield server.url


def ask(url, moment, service=None, record=None, **sources):
    config = SourcesConfig(prometheus=url, **sources)
    return asyncio.run(investigate(config, EngineSettings(), moment, service, record=record))


@pytest.mark.parametrize(("server", "name"), CASES)
def test_the_cause_is_named_beside_an_unrelated_busy_workload(request, server, name):
    url, end, cause, events = (
        request.getfixturevalue(server),
        end_of(name),
        SCENARIOS[name].cause,
        [],
    )
    lead = ask(url, end + 5, record=events.append).lead
    assert not [warning for warning in lead["warnings"] if "source" in warning]
    assert at(events, end)["ci-runner"]["cpu"] > 3
    if cause is None:
        assert all(candidate["confidence"] == "low" for candidate in lead["candidates"])
        return
    top = lead["candidates"][0]
    assert (lead["status"], top["service"]) == ("ranked", cause)
    if name == "bad pod":
        assert "payment-7d4b9c6f5-x2x9c" in lead["prompt"]
        assert len(top["instances"]) == 1
    expected = {
        "OOM loop": "OOMKilled",
        "failed pull": "ImagePullBackOff",
        "rollout": "registry.example/catalog:1.4.0 → registry.example/catalog:1.5.0",
    }
    assert expected.get(name, "") in json.dumps(top, ensure_ascii=False)
    if name == "50 minutes old":
        assert lead["onset"] == pytest.approx(end - 3000, abs=150)
    if name in FAMILIES:
        _check_measurements(url, events, end - 600, cause)


def _check_measurements(url, events, calm, cause):
    """Calls are counted once, latency is in seconds, and each query shows its own value."""
    kpis = at(events, calm)
    assert kpis["cart"]["call_rate"] == pytest.approx(2 * VISITS_PER_S, rel=0.1)
    assert kpis["cart"]["latency_mean"] == pytest.approx(0.012, rel=0.1)
    assert kpis["cart"]["error_ratio"] < 0.01
    assert {name for name in kpis if isinstance(name, str) and "/" not in name} == {
        *("frontend", "checkout", "cart", "catalog", "payment", "ci-runner")
    }
    described = [it for it in events if isinstance(it, Sample | Edge) and it.queries]
    queries = {
        (subject(event), kpi): query
        for event in described
        for kpi, query in event.queries.items()
        if cause in (subject(event), subject(event)[1])
    }
    assert (cause, "error_ratio") in queries
    with httpx.Client(base_url=url, params={"time": calm}) as client:
        for (name, kpi), query in queries.items():
            rows = client.post("/api/v1/query", data={"query": query}).json()["data"]["result"]
            shown = max(float(row["value"][1]) for row in rows)
            assert shown == pytest.approx(kpis[name][kpi], rel=0.02), query


@SLOW
def test_overlapping_families_count_each_call_once(others):
    events = []
    answer = ask(others, end_of("healthy"), record=events.append)
    kpis, pods = at(events, end_of("healthy")), at(events, end_of("healthy"), pods=True)
    assert kpis["payment"]["call_rate"] == pytest.approx(VISITS_PER_S, rel=0.1)
    assert kpis["checkout", "payment"]["call_rate"] == pytest.approx(VISITS_PER_S, rel=0.1)
    own = [kpis["call_rate"] for pod, kpis in pods.items() if "payment" in pod]
    assert own == pytest.approx([VISITS_PER_S / 3] * 3, rel=0.1)
    assert "span metrics found, but another family measures the same" in answer.found


def test_the_command_prints_the_lead_alone_and_writes_a_page_and_a_recording(quick, cli, tmp_path):
    end, page, saved = end_of("ingress-nginx"), tmp_path / "page.html", tmp_path / "saved.jsonl.gz"
    in_tokyo = datetime.fromtimestamp(end + 9 * 3600, UTC).strftime("%Y-%m-%d %H:%M:%S")
    with fake_loki() as loki:
        loki.push(end - 100, "level=error msg=checksum mismatch", {"service_name": "cart"})
        done = cli(
            *("ask", "--prometheus", quick.removeprefix("http://") + "/graph?g0.expr=up"),
            *("--loki", loki.url, "--at", in_tokyo, "--service", "shop/cart", "--json"),
            *("--report", page, "--save", saved),
            env={"TZ": "JST-9"},
        )
    assert done.returncode == 0, done.stderr
    lead = json.loads(done.stdout)
    assert (lead["ts"], lead["symptom"], lead["candidates"][0]["service"]) == (end, "cart", "cart")
    for said in ("Reading metrics", "ingress-nginx found", "no kube-state-metrics", "Loki: 1 "):
        assert said in done.stderr
    assert "cart" in page.read_text()
    assert cli("replay", "--json", saved).stdout == done.stdout


def test_each_way_to_get_no_answer_names_its_cause(quick):
    end = end_of("ingress-nginx")
    for cause, arguments in {
        "did you mean cart": (quick, end, "kart"),
        "such as shop_orders_total": (quick, UNREADABLE_AT),
        "no scrape targets either": (quick, end - 200 * 86400),
        "HTTP 404 .* no query API there": (f"{quick}/elsewhere", end),
        r"cannot read http://127\S+ ConnectError": (f"http://me:pw@127.0.0.1:{free_port()}", end),
        "give --prometheus URL": (None, end),
    }.items():
        with pytest.raises(BlamerankError, match=cause):
            ask(*arguments)
