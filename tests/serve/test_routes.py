"""The pages' routes, over HTTP: the list, verdicts, refusals and errors."""

import asyncio
import re

import orjson
import pytest

from blamerank.consumer.events import Alert
from blamerank.consumer.incident_view import summary_of
from blamerank.consumer.serve.access import Access
from blamerank.consumer.settings import Settings
from blamerank.consumer.simulation.world import START
from blamerank.consumer.streams.store import open_store
from tests.helpers import send
from tests.serve import views
from tests.servers import RedisServer, Worker, wait_for

TOKEN = {"Authorization": "Bearer t0ken"}


def titles(response):
    return re.findall(r"<span><strong>(.*?)</strong>", response.text)


def verdicts_sent(service):
    entries = service.redis.client.xrange("b:events")
    return sum(b'"type":"verdict"' in fields[b"data"] for _, fields in entries)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """One open incident with 120 closed ones after it, and one that the first release stored."""
    folder = tmp_path_factory.mktemp("routes")
    with (
        RedisServer(folder, "--save", "") as server,
        Worker(folder, server.url, "b", token="t0ken") as worker,
    ):
        old = views.released() | {"status": "closed", "closed": START + 1900, "opened": START}
        server.client.hset("b:incidents", old["id"], orjson.dumps(old))
        stale = summary_of(old) | {"schema": 1}  # as release 0.2 stored it
        del stale["alert_names"]
        server.client.hset("b:incident-summaries", old["id"], orjson.dumps(stale))
        server.client.zadd("b:incident-order", {old["id"]: 1})
        flaps = [
            Alert(START + 1500 + n + end, f"flap/{n}", f"Flap{n}", f"disk{n}", status=status)
            for n in range(1, 121)
            for end, status in ((0.0, "firing"), (0.5, "resolved"))
        ]
        send(server.client, "b", [views.broken().events(), flaps])
        wait_for(lambda: server.client.hlen("b:incidents") == 122)
        worker.redis = server
        yield worker


def test_the_list_has_open_incidents_first_and_reaches_every_other(service):
    def listed(**query):
        return titles(service.get("/incidents", params=query, headers=TOKEN))

    pages = [listed(page=page) for page in (1, 2, 3)]
    assert pages[0][:2] == ["HighErrorRate on frontend", "Flap120 on disk120"]
    assert pages[2][-1] == "HighErrorRate on web"
    assert len({title for page in pages for title in page}) == 122
    assert listed(state="open") == listed(service="FRONT") == pages[0][:1]
    assert listed(suspect="payment", alert="errorrate") == pages[0][:1]
    assert listed(alert="flap120") == pages[0][1:2]
    assert listed(day="2023-11-13") == listed(suspect="frontend", state="open") == []
    assert listed(since="2023-11-14T23:41", offset=60) == [pages[0][0], pages[2][-1]]


def test_summaries_are_read_without_views_once_the_old_ones_are_known(service, monkeypatch):
    async def read_twice():
        async with open_store(Settings(redis=service.redis.url, prefix="b")) as store:
            first = await store.summaries()
            monkeypatch.setattr(store.keys, "incidents", "no-views-here")
            return first, await store.summaries()

    first, second = asyncio.run(read_twice())
    assert (len(first), first) == (122, second)


def test_an_alerts_id_leads_to_its_incident_under_any_prefix(service):
    for path in ("/incidents/flap/7", "/incidents/flap%2F7", "/p/b/incidents/flap/7"):
        response = service.get(path, headers=TOKEN, follow_redirects=True)
        assert "<h1>Flap7 on disk7</h1>" in response.text
        assert re.fullmatch(r"(/p/b)?/incidents/inc-\w+", response.url.path)


@pytest.mark.parametrize(
    ("path", "headers", "status", "advice"),
    [
        ("/incidents", {}, 401, "give the token as the password"),
        ("/status", {}, 401, "give the token as the password"),
        ("/ask?at=now", {}, 401, "give the token as the password"),
        ("/p/b/ask", TOKEN, 200, "set <code>prometheus.url</code>"),
        ("/incidents/nothing", TOKEN, 404, 'href="../incidents"'),
        ("/p/b/no/such/page", TOKEN, 404, 'href="../../incidents"'),
        ("/incidents?day=tuesday", TOKEN, 400, "must be a date"),
    ],
)
def test_an_error_is_a_page_that_says_what_to_do(service, path, headers, status, advice):
    response = service.get(path, headers=headers)
    assert (response.status_code, advice in response.text) == (status, True)
    assert response.headers["content-type"].startswith("text/html")


def test_only_our_own_page_may_post_a_verdict_or_call_a_tool(service):
    def post(path="/incidents/a1", **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return service.post(path, data={"root_cause": "cart"}, headers=TOKEN | headers).status_code

    before = verdicts_sent(service)
    assert service.post("/incidents/a1", data={"root_cause": "cart"}).status_code == 401
    for origin in ("https://other.example.com", "null", "http://127.0.0.1:1"):
        assert post(origin=origin) == 403
    assert post(sec_fetch_site="same-site", origin=service.http) == 403
    assert post("/mcp", origin="https://other.example.com") == 403
    assert verdicts_sent(service) == before
    assert post(origin=service.http) == 303
    assert post("/mcp", origin=service.http) != 403


def test_the_command_refuses_a_typo_and_records_any_other_name(service, cli):
    def verdict(*args):
        done = cli("verdict", "a1", *args, "--redis", service.redis.url, "--prefix", "b")
        return done.returncode, done.stdout + done.stderr

    before = verdicts_sent(service)
    code, said = verdict("paymnet")
    assert (code, "did you mean payment?" in said) == (1, True)
    assert verdicts_sent(service) == before
    for args in (["paymnet", "--force"], ["cloud-dns"]):
        code, said = verdict(*args)
        assert (code, f"But {args[0]} is no service" in said) == (0, True)
    assert verdicts_sent(service) == before + 2


def test_without_redis_a_page_says_so_and_tries_again(service):
    service.redis.client.save()
    service.redis.kill()
    response = service.get("/incidents", headers=TOKEN)
    service.redis.start()
    assert (response.status_code, "blamerank doctor" in response.text) == (503, True)
    assert "<main data-refreshes" in response.text


def test_access_behind_a_proxy_and_without_a_token():
    settings = Settings(public_url="https://ops.example.com/blamerank", allow_insecure=True)
    access = Access(settings, "0.0.0.0")
    proxied = {"origin": "https://ops.example.com", "host": "blamerank:8080"}
    assert access.is_from_own_page(proxied) and access.may_call_tools(proxied)
    assert not access.may_call_tools(
        {"origin": "http://rebound.example", "host": "rebound.example"}
    )
    assert not Access(Settings(allow_insecure=True, webhook_secret="s"), "0.0.0.0").takes_verdicts
