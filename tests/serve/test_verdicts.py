"""Verdicts are never lost: not to a colleague, a restart or a Redis that refuses."""

import pytest
from playwright.sync_api import expect

from blamerank.consumer.engine.state.history import History
from blamerank.consumer.events import Verdict
from blamerank.consumer.incident_view import hit_counts, summary_of, verdict_entries
from blamerank.consumer.serve import verdicts
from tests.helpers import send
from tests.serve import views
from tests.servers import RedisServer, Worker, wait_for


def test_a_verdict_is_given_corrected_and_found_after_a_restart(page, worker, client, prefix):
    with worker(token="t0ken") as running:
        send(client, prefix, [views.broken().events()])
        wait_for(lambda: client.hlen(f"{prefix}:incidents"))
        page.goto(running.http)
        page.click("text=HighErrorRate on frontend")
        page.fill("#verdict [name=note]", "Typed before the tap")
        page.click(".first >> text=This was the cause")
        expect(page.locator(".verdict")).to_contain_text("payment “Typed before the tap”")

        page.fill("#verdict [name=root_cause]", "shiping")
        page.fill("#verdict [name=note]", "The rate table")
        page.press("#verdict [name=note]", "Enter")
        expect(page.locator("h1")).to_have_text("Did you mean shipping?")
        page.click("text=Record shipping")
        expect(page.locator(".verdict")).to_contain_text("Confirmed cause: shipping")

        running.kill()
        running.start()
        page.goto(f"{running.http}/incidents/a1")
        verdict = page.locator(".verdict")
        expect(verdict).to_contain_text("“The rate table” This overrules the lead below")
        assert verdict.bounding_box()["y"] < page.locator(".first.overruled").bounding_box()["y"]
        page.click("text=All incidents")
        expect(page.locator(".incident")).to_contain_text("Confirmed cause: shipping not payment")
        expect(page.locator("header")).to_contain_text("1 verdict, the first lead had the cause")


def test_two_readers_verdicts_both_survive_and_one_is_withdrawn(
    browser, page, worker, client, prefix
):
    with worker() as running, browser.new_context(viewport=views.DESKTOP) as context:
        send(client, prefix, [views.broken().events()])
        wait_for(lambda: client.hlen(f"{prefix}:incidents"))
        colleague = context.new_page()
        page.clock.install()
        page.clock.pause_at("2100-01-01")  # so that no refresh shows the colleague's verdict
        for reader in (page, colleague):
            reader.goto(f"{running.http}/incidents/a1")
        colleague.fill("#verdict [name=root_cause]", "cart")
        colleague.fill("#verdict [name=note]", "A bad cache")
        colleague.click("text=Record the verdict")
        expect(colleague.locator(".verdict")).to_contain_text("cart")

        page.click(".first >> text=This was the cause")
        expect(page.locator("form")).to_contain_text("page was loaded: cart, “A bad cache”")
        page.click("text=Record payment instead")
        expect(page.locator(".verdict")).to_contain_text("Confirmed cause: payment")
        page.click("button:text('Withdraw it')")
        expect(page.locator(".timeline")).to_contain_text("Verdict withdrawn: payment")
        story = " ".join(page.inner_text(".timeline").split())
        assert "Earlier verdict: cart A bad cache" in story and "Earlier verdict: payment" in story
        assert page.locator(".verdict").count() == 0
        assert "Confirm their causes" in running.get("/incidents").text


def test_a_verdict_that_redis_does_not_take_is_handed_back(page, tmp_path, cli):
    with RedisServer(tmp_path) as server, Worker(tmp_path, server.url, "b") as running:
        send(server.client, "b", [views.broken().events()])
        wait_for(lambda: server.client.hlen("b:incidents"))
        page.goto(f"{running.http}/incidents/a1")
        page.fill("#verdict [name=note]", "The gateway")
        server.client.config_set("maxmemory", 1)
        page.click(".first >> text=This was the cause")
        expect(page.locator("h1")).to_have_text("Redis did not take your verdict")
        where = ("--redis", server.url, "--prefix", "b")
        assert "did not take the verdict" in cli("verdict", "a1", "cart", *where).stderr

        server.client.config_set("maxmemory", 0)
        page.click("button:text('Try again')")
        expect(page.locator(".verdict")).to_contain_text("payment “The gateway”")
        assert "Withdrew payment" in cli("verdict", "a1", "--withdraw", *where).stdout
        wait_for(
            lambda: "Verdict withdrawn" in running.get(page.url.removeprefix(running.http)).text
        )


def test_a_late_verdict_is_kept_a_repeat_is_not_and_a_withdrawn_one_teaches_nothing():
    history = History()
    late, first = Verdict(5.0, "cart", incident_id="i"), Verdict(9.0, "db", incident_id="i")
    taken = [history.confirm("i", verdict) for verdict in (first, late, late, first)]
    assert taken == [True, True, False, False]
    assert [v["root_cause"] for v in verdict_entries(history.verdicts["i"])] == ["cart", "db"]
    signature = frozenset([("db", 0)])
    assert list(history.prior(9.0, fade=False)) == ["db"]
    assert history.similar("other", signature, "db", 9.0)

    history.confirm("i", Verdict(9.0, "db", incident_id="i", withdrawn=True))
    assert not history.prior(9.0, fade=False)
    assert not history.similar("other", signature, "db", 9.0)


def test_a_lead_without_a_suspect_is_no_hit():
    def hits(view):
        verdict = {"ts": 0.0, "root_cause": view["first_ranking"][0], "note": None}
        return hit_counts([summary_of(view | {"verdict": verdict})])

    assert hits(views.small()) == (1, {1: 1, 3: 1})
    assert hits(views.calm() | {"first_ranking": ["frontend"]}) == (1, {1: 0, 3: 0})


@pytest.mark.parametrize(
    ("typed", "meant"), [("cart", "cartservice"), ("redis", "redis-orders"), ("ca", None)]
)
def test_a_shortened_name_is_completed(typed, meant):
    view = views.without_data() | {"services": ["cart-db", "cartservice", "redis-orders"]}
    assert verdicts.match(view, typed) == (False, meant, meant is not None)
