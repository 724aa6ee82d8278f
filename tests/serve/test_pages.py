"""The pages, in headless Chromium."""

import itertools
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from blamerank.consumer import recording
from blamerank.consumer.events import Alert, Verdict
from blamerank.consumer.incident_view import suspects_of
from blamerank.consumer.serve.pages import incident_page
from blamerank.consumer.simulation.world import START, World, layered
from blamerank.consumer.sources.config import SourcesConfig
from tests.helpers import HOSTILE, send, write_recording
from tests.serve import views
from tests.serve.views import DESKTOP, PHONE
from tests.servers import wait_for

# What a reader can see of the first suspect: each name with whether any of it is cut off, and
# for each chart the shares of its height that the claimed move and the drawn line take. A
# series that began with the incident has no line at its earlier level.
MEASURE = """(html) => {
  main().replaceWith(new DOMParser().parseFromString(html, "text/html").querySelector("main"));
  localise();
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const box = (element) => element.getBoundingClientRect();
  const isWhole = (element, bottom) => {
    const range = document.createRange();
    range.selectNodeContents(element);
    const text = box(range), card = box(element.closest(".card"));
    return element.checkVisibility() && text.width > 0 && text.bottom <= bottom
      && text.left >= Math.max(0, card.left) && text.right <= Math.min(innerWidth, card.right);
  };
  const names = (selector, bottom) => all(selector).map((e) => [e.innerText, isWhole(e, bottom)]);
  const charts = all(".claims .canvas").filter((c) => c.querySelector(".level")).map((canvas) => {
    const [plot, line] = [".plot", "path"].map((part) => box(canvas.querySelector(part)));
    const [before, after] = all(".level", canvas).map((level) => box(level).top);
    const drawn = Math.min(line.bottom, plot.bottom) - Math.max(line.top, plot.top);
    const isNew = canvas.querySelector(".gap")?.style.left === "0%" && line.left > plot.left + 9;
    return [Math.abs(after - before), ...(isNew ? [] : [drawn])].map((h) => h / box(canvas).height);
  });
  const meet = (a, b) => a.left < b.right - 1 && b.left < a.right - 1
    && a.top < b.bottom - 1 && b.top < a.bottom - 1;
  const overlaps = all(".canvas").filter((canvas) => canvas.checkVisibility()).some((canvas) => {
    const labels = all(".mark span", canvas).map(box);
    return labels.some((a, i) => labels.slice(i + 1).some((b) => meet(a, b)));
  });
  return {
    overlaps,
    suspect: names(".first .name", innerHeight),
    route: names(".first .stop", innerHeight),
    graph: names(".path .name", Infinity),
    charts,
    nextSteps: all(".no-lead li").length,
    overflows: document.documentElement.scrollWidth > innerWidth,
  };
}"""


def assert_claims_can_be_checked(page, named_views):
    """The suspect and its path are whole on the first screen, and its charts show the move."""
    rendered = {
        name: incident_page(view, root="../", takes_verdicts=True)
        for name, view in named_views.items()
    }
    page.set_content(next(iter(rendered.values())))
    for size, name in itertools.product((PHONE, DESKTOP), rendered):
        if page.viewport_size != size:
            page.set_viewport_size(size)
        seen = page.evaluate(MEASURE, rendered[name])
        top = next(iter(suspects_of(named_views[name]["lead"])), None)
        assert not (seen["overflows"] or seen["overlaps"]), name
        if top is None:
            assert (seen["suspect"], seen["nextSteps"] > 0) == ([], True), name
            continue
        path = [[stop, True] for stop in top["path"]]
        assert seen["suspect"] == [[top["service"], True]], name
        assert seen["route"] == (path if top["hops"] else []), name
        assert seen["graph"][: len(path) or 1] == (path or seen["suspect"]), name
        shifts = [e for e in top["evidence"][:3] if e["kpi"] != "reporting"]
        assert len(seen["charts"]) >= len(shifts), name
        assert all(min(shares) >= 1 / 3 for shares in seen["charts"]), (name, seen["charts"])


def test_every_shape_of_incident_shows_its_suspect_path_and_move(page):
    shapes = "small large long_named after_a_spike of_a_node without_data calm overruled released"
    assert_claims_can_be_checked(page, {name: getattr(views, name)() for name in shapes.split()})


@pytest.mark.extended
def test_every_shared_incident_shows_its_suspect_path_and_move(page, shared):
    recordings = sorted(shared.glob("*incidents/*/*.jsonl*"))
    recordings += sorted(shared.glob("failing-inputs/incidents/*"))
    named_views = {
        f"{path.name} {view['id']}": view
        for path in recordings
        for view in views.views_of(recording.read(path))
    }
    assert len(named_views) >= len(recordings) > 0
    assert_claims_can_be_checked(page, named_views)


@pytest.mark.parametrize("size", [PHONE, DESKTOP])
def test_what_is_no_suspect_opens_to_its_chart_and_unmeasured_is_not_calm(page, size):
    view = views.with_a_bystander()
    view |= {"unmeasured": ["cart-cache"], "lead": view["lead"] | {"warnings": ["no samples"]}}
    page.set_viewport_size(size)
    page.set_content(incident_page(view))
    assert "No samples" in page.inner_text(".first .headline + .notice")
    page.click("#entity-mailer > summary")
    expect(page.locator("#entity-mailer .chart")).to_contain_text("CPU use mailer")
    expect(page.locator("#entity-mailer .level.after")).to_be_visible()

    page.click("#calls summary")
    chips = [
        page.locator(f"#calls .chip:text-is('{name}')").first for name in ("search", "cart-cache")
    ]
    assert [chip.evaluate("e => getComputedStyle(e).borderStyle") for chip in chips] == [
        "solid",
        "dashed",
    ]
    chips[0].click()
    expect(page.locator("#state-calm #entity-search .sparks .spark").first).to_be_visible()


def test_a_page_shows_pods_conditions_logs_and_links_in_the_readers_zone(page):
    links = {"prometheus": "https://me:secret@prom.example.com", "grafana": "https://g.example.com"}
    sources = SourcesConfig(links=links | {"logs_uid": "loki"})
    page.set_content(incident_page(views.of_a_node(), sources))
    card = " ".join(page.inner_text(".first").split())
    for fact in (
        "81% likely",
        "DiskPressure",
        "batch-7d9f-x2k on worker-2",
        "payment logged 1,250 new error lines",
    ):
        assert fact in card
    assert page.locator(".path .link").all_inner_texts() == [
        "hosts",
        "is called by",
        "is called by",
    ]
    assert "7% likely" in page.inner_text(".unexplained")
    date, age = page.locator(".meta time").all_inner_texts()
    assert (date, age.endswith("days ago")) == ("15 Nov 2023, 07:38 GMT+9", True)

    assert page.get_attribute("header a", "href") == "https://wiki.example.com/errors"
    metrics, prometheus, logs = (
        urlsplit(link.get_attribute("href")) for link in page.locator(".first a").all()
    )
    assert (prometheus.netloc, parse_qs(prometheus.query)["g0.expr"]) == (
        "prom.example.com",
        ["up"],
    )
    assert '"expr":"up"' in parse_qs(metrics.query)["panes"][0]
    assert '"datasource":"loki"' in parse_qs(logs.query)["panes"][0]


def test_live_pages_refresh_and_the_list_filters_by_the_readers_time(page, worker, client, prefix):
    page.clock.install()
    with worker() as running:
        page.goto(running.http)
        assert f"{running.http}/hooks/alertmanager" in page.inner_text("#rows")
        send(client, prefix, [views.broken().events()])
        wait_for(lambda: client.hlen(f"{prefix}:incidents"))
        page.clock.fast_forward(10_000)
        page.click("text=HighErrorRate on frontend")

        page.click("#calls summary")
        send(client, prefix, [Alert(START + 1510, "a1", "HighErrorRate", status="resolved")])
        wait_for(
            lambda: "Incident closed" in running.get("/incidents/a1", follow_redirects=True).text
        )
        page.clock.fast_forward(10_000)
        expect(page.locator("header .badge").first).to_have_text("closed")
        assert page.locator("#calls[open]").count() == 1
        story = [what.split()[0] for what in page.locator(".timeline .what").all_inner_texts()]
        assert story == ["Deploy", "Onset", "HighErrorRate", "First", "HighErrorRate", "Incident"]

        page.click("text=All incidents")
        page.click("#filters summary")
        for until, rows in (("2023-11-15T07:37", 0), ("2023-11-15T07:38", 1)):  # 22:38 in UTC
            page.fill("[name=until]", until)
            with page.expect_navigation():
                page.click("text=Apply")
            assert page.locator(".incident").count() == rows
        filtered = page.url
        page.click("text=HighErrorRate on frontend")
        page.click("text=All incidents")
        assert parse_qs(urlsplit(page.url).query) == parse_qs(urlsplit(filtered).query)

        page.fill("[name=alert]", "half typed")
        send(client, prefix, [Verdict(START + 1520, "cart", "a1")])
        wait_for(lambda: "Confirmed cause" in running.get("/incidents").text)
        page.clock.fast_forward(10_000)
        expect(page.locator(".incident")).to_contain_text("Confirmed cause: cart")
        assert page.input_value("[name=alert]") == "half typed"
    page.clock.fast_forward(10_000)
    expect(page.locator("#stale")).to_be_visible()


def test_a_report_is_self_contained_has_its_verdict_and_shows_hostile_text_as_text(
    page, cli, tmp_path
):
    cause = f"s49{HOSTILE}"
    calls = {
        a.replace("s49", cause): [b.replace("s49", cause) for b in bs]
        for a, bs in layered(50, 4).items()
    }
    world, link = World(calls, edge_kpis=True), "javascript:alert(1)"
    world.inject("delay", cause, 3.0, 1650)
    world.deploy(cause, 1640, summary=HOSTILE, author=HOSTILE, url=link)
    outside = {"severity": HOSTILE, "labels": {HOSTILE: HOSTILE}, "links": {"runbook": link}}
    world.alert("s0", 1800, name=HOSTILE, summary=HOSTILE, **outside)
    world.alert("s0", 1810, status="resolved")
    events = [*world.events(), Verdict(START + 1820, "s7", "a1", note=HOSTILE)]
    path = write_recording(tmp_path / "r.jsonl", events)
    assert cli("report", "--recording", path, "-o", tmp_path / "page.html").returncode == 0

    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "page.html").as_uri())
    assert len(requests) == 1
    assert (
        page.locator("a:not([href^='#']), img, form").count(),
        page.locator("script").count(),
    ) == (0, 1)
    assert page.inner_text(".first").count('<script>document.title="x"</script>') >= 3
    assert not {"\x1b", "\u202e"} & set(page.content())
    assert "Confirmed cause: s7" in page.inner_text(".verdict")
    assert "A snapshot as of" in page.inner_text("header")
    recorded = path.read_bytes()
    assert "would overwrite" in cli("report", "--recording", path, "-o", path).stderr
    assert path.read_bytes() == recorded

    terminal = cli(
        "replay", path, env={"FORCE_COLOR": "1", "NO_COLOR": "1", "COLUMNS": "400"}
    ).stdout
    assert "[bold]&" in terminal
    assert "\x1b[31m" not in terminal
