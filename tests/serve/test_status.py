"""The status page and the page that asks about a moment, in headless Chromium."""

import time
from datetime import datetime
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from blamerank.consumer.events import Edge, Sample, SourceStatus
from tests.helpers import send
from tests.serve.views import DESKTOP, PHONE
from tests.servers import Worker, wait_for
from tests.sources.scenarios import end_of, openmetrics
from tests.sources.tsdb import Prometheus


def text_of(page, selector="main"):
    for size in (DESKTOP, PHONE):
        page.set_viewport_size(size)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    return " ".join(page.inner_text(selector).split())


def test_the_status_tells_no_data_from_a_healthy_feed_on_leader_and_standby(
    page, worker, client, prefix, redis_url, tmp_path
):
    with worker() as running:
        page.goto(running.http)
        page.click("text=See whether data is arriving")
        assert text_of(page, "h1") == "No data has arrived yet"
        assert "add a webhook receiver for /hooks/alertmanager" in text_of(page)

        now = time.time()
        samples = [
            Sample(now - age, name, {"cpu": 1.0})
            for age in range(900, -1, -15)
            for name in ("web", "batch")[: 1 + (age >= 600)]
        ]
        alone = Sample(now, "cache", {"call_rate": 5.0})
        unread = SourceStatus(now, "feed", "up", unread=("kafka",))
        send(client, prefix, [[Edge(now, "web", "db"), *samples, alone, unread]])
        client.xadd(f"{prefix}:events", {"data": "{oops"})
        wait_for(lambda: client.xlen(f"{prefix}:dead"))
        (tmp_path / "standby").mkdir()
        with Worker(tmp_path / "standby", redis_url, prefix) as standby:
            for server in (running, standby):
                page.goto(f"{server.http}/status")
                assert text_of(page, "h1") == "Data is arriving"
                assert "rejected: 1 entries" in text_of(page)
                assert "not understood: kafka" in text_of(page)
                assert "no known calls to or from cache" in text_of(page)
                known = text_of(page, ".entities")
                for part in ("batch no sample for 1", "db not measured", "cpu calls db"):
                    assert part in known


def test_a_moment_is_asked_about_until_prometheus_dies_which_the_status_shows(
    page, worker, tmp_path, cli
):
    at = datetime.fromtimestamp(end_of("ingress-nginx"), ZoneInfo("Asia/Tokyo"))
    with (
        Prometheus(tmp_path, openmetrics("ingress-nginx")) as prometheus,
        worker("--prometheus", prometheus.url) as running,
    ):
        page.goto(f"{running.http}/ask")
        page.fill("[name=at]", f"{at:%Y-%m-%dT%H:%M}")
        page.fill("[name=service]", "crt")
        page.click("text=Rank the causes")
        expect(page.locator(".notice")).to_contain_text("did you mean cart")
        assert page.input_value("[name=at]") == f"{at:%Y-%m-%dT%H:%M}"
        page.fill("[name=service]", "")
        page.click("text=Rank the causes")
        expect(page.locator(".first .name")).to_have_text("cart")
        assert "The moment asked about" in text_of(page, ".timeline")

        report = tmp_path / "report.html"
        cli("ask", "--prometheus", prometheus.url, "--at", at.isoformat(), "--report", report)
        page.goto(report.as_uri())
        assert text_of(page, ".first .name") == "cart"
        assert "A snapshot" in text_of(page, "header")

        prometheus.kill()
        assert "Cannot read" in running.get("/ask?at=5m", follow_redirects=True).text
        wait_for(lambda: "check its URL and credentials" in running.get("/status").text)
        page.goto(f"{running.http}/status")
        assert text_of(page, "h1") == "1 problem to fix"
        assert "problem prometheus: the worker reports" in text_of(page)
