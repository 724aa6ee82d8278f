"""MCP with the official client, the Python subscriber and the example agent."""

import asyncio
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx2
import orjson
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from msgspec.structs import replace

from blamerank import BlamerankError, LeadSubscriber
from blamerank.consumer.events import Change
from blamerank.consumer.serve.investigator import Investigator
from blamerank.consumer.settings import Settings
from blamerank.consumer.simulation.shop import bad_deploy
from blamerank.consumer.text import format_time
from tests.helpers import HOSTILE, lead_bytes, send, troubled_day
from tests.servers import wait_for
from tests.sources.scenarios import end_of, openmetrics
from tests.sources.tsdb import Prometheus

AGENT = Path(__file__).parents[2] / "examples" / "agent.py"


@pytest.mark.parametrize(("transport", "verdicts"), [("stdio", False), ("http", True)])
def test_the_official_client_lists_reads_explains_and_confirms(
    worker, client, prefix, redis_url, monkeypatch, transport, verdicts
):
    if transport == "stdio":
        monkeypatch.setenv("BLAMERANK_PUBLIC_URL", "https://ops.example.com")
    events = [
        replace(e, summary=HOSTILE * 99) if isinstance(e, Change) else e
        for e in bad_deploy().events()
    ]
    flags = ["--allow-verdicts"] * verdicts

    async def session(running):
        async with httpx2.AsyncClient(headers={"Authorization": "Bearer t0ken"}) as http:
            server = streamable_http_client(f"{running.http}/mcp", http_client=http)
            if transport == "stdio":
                arguments = [
                    "-m",
                    "blamerank",
                    "mcp",
                    "--redis",
                    redis_url,
                    "--prefix",
                    prefix,
                    *flags,
                ]
                server = StdioServerParameters(
                    command=sys.executable, args=arguments, env=dict(os.environ)
                )
            async with Client(server) as mcp:
                await converse(mcp)

    async def converse(mcp):
        async def ask(tool, failing=False, **arguments):
            result = await mcp.call_tool(tool, arguments)
            [text] = [part.text for part in result.content]
            assert (result.is_error, len(text.encode()) < 3300) == (failing, True)
            assert not any(char in text for char in "`<\x1b")
            return text

        tools = (await mcp.list_tools()).tools
        assert {t.name for t in tools} == {
            "list_incidents",
            "get_leads",
            "explain_lead",
            *("what_moved", "get_series", "get_logs", "get_trace", "list_services"),
            "investigate",
            *["record_verdict"] * verdicts,
        }
        assert all(
            p["type"] in ("string", "integer", "boolean")
            for t in tools
            for p in t.input_schema["properties"].values()
        )
        incident = (await ask("list_incidents")).split()[0]
        assert "1. payment (high" in await ask("get_leads", incident_id=incident)
        assert await ask("get_leads") == await ask("get_leads", alert_id="demo-1")
        assert "deploy 41d07e3" in await ask("explain_lead", incident_id=incident, service="search")
        assert "its leads: payment" in await ask("explain_lead", failing=True, service="nobody")
        assert "cart-cache is not a lead" in await ask("explain_lead", service="cart-cache")
        assert "payment: error_ratio" in await ask("what_moved", incident_id=None, page=None)
        assert "payment error_ratio: " in await ask("get_series", service="payment", kpi=None)
        assert "did you mean cart" in await ask("get_series", failing=True, service="crat")
        assert "no logs are sent" in await ask("get_logs")
        assert "keeps no traces" in await ask("get_trace", failing=True)
        assert "checkout: moved; calls " in await ask("list_services")
        base = "https://ops.example.com" if transport == "stdio" else running.http
        for tool in ("get_leads", "explain_lead"):
            assert (await ask(tool)).endswith(f"{base}/incidents/{incident}")
        assert "no incident" in await ask("get_leads", failing=True, incident_id="nothing")
        if transport == "http":
            refusal = await ask("investigate", failing=True, prometheus=running.http)
            assert "this server has no Prometheus" in refusal
        if verdicts:
            typo = {"incident_id": incident, "root_cause": "paymnet"}
            assert "did you mean payment?" in await ask("record_verdict", failing=True, **typo)
            await ask("record_verdict", incident_id=incident, root_cause="payment")
            wait_for(lambda: b'"root_cause"' in client.hget(f"{prefix}:incidents", incident))
            assert "confirmed cause payment" in await ask("list_incidents", open_only=True)

    with worker(*flags, token="t0ken") as running:
        send(client, prefix, [events])
        wait_for(lambda: client.hlen(f"{prefix}:incidents"))
        asyncio.run(session(running))


def test_an_agent_investigates_a_past_moment_with_no_redis(tmp_path):
    at = format_time(end_of("ingress-nginx"))

    async def converse(url):
        arguments = ["-m", "blamerank", "mcp"]
        server = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
        async with Client(server) as mcp:

            async def ask(tool, **arguments):
                return (await mcp.call_tool(tool, arguments)).content[0].text

            assert "give its URL" in await ask("investigate")
            answer = await ask("investigate", at=at, prometheus=url)
            assert re.search(r"^1\. cart\b.*^PromQL for", answer, re.MULTILINE | re.DOTALL)
            assert "is lead 1" in await ask("explain_lead", incident_id=answer.split()[0])
            assert "cart call_rate: " in await ask("get_series", service="cart")
            assert "no Redis" in await ask("list_incidents")

    with Prometheus(tmp_path, openmetrics("ingress-nginx")) as prometheus:
        asyncio.run(converse(prometheus.url))
        configured = Investigator(Settings(prometheus=prometheus.url), "blamerank", is_local=True)
        with pytest.raises(BlamerankError, match="only the configured"):
            asyncio.run(configured.run(at, "", f"{prometheus.url}/other"))


def publish_leads(client, prefix):
    leads = lead_bytes(troubled_day(2, alerts_each=2))
    for data in leads:
        client.xadd(f"{prefix}:leads", {"data": data})
    return [orjson.loads(data) for data in leads]


def test_the_subscriber_acknowledges_only_after_handling(client, prefix, redis_url):
    leads, seen = publish_leads(client, prefix), []

    def fragile(lead):
        if len(seen) == 2:
            raise RuntimeError
        seen.append(lead)

    async def sound(lead):
        seen.append(lead)

    with pytest.raises(RuntimeError):
        asyncio.run(LeadSubscriber(redis_url, "g", prefix=prefix, consumer="one").run(fragile))
    assert client.xpending(f"{prefix}:leads", "g")["pending"] == 1
    asyncio.run(
        LeadSubscriber(redis_url, "g", prefix=prefix, consumer="two", takeover_s=0).run(
            sound, until_idle=True
        )
    )
    assert seen == leads
    assert client.xpending(f"{prefix}:leads", "g")["pending"] == 0


def run_agent(redis_url, prefix, **env):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("OPENAI")}
    command = [sys.executable, AGENT, redis_url, "--prefix", prefix, "--once"]
    return subprocess.run(command, capture_output=True, text=True, check=False, env=clean | env)


def test_without_a_model_the_example_agent_prints_once_per_incident(client, prefix, redis_url):
    news = [lead["prompt"] for lead in publish_leads(client, prefix) if lead["news"]]
    printed = run_agent(redis_url, prefix).stdout
    assert (printed.count("--- inc-"), news[1] in printed) == (2, True)


def test_the_example_agent_lets_a_scripted_model_use_the_tools(worker, client, prefix, redis_url):
    requests = []
    script = [
        [("what_moved", "{}")],
        [("get_series", '{"service": "payment"}'), ("get_logs", "{oops"), ("investigate", "{}")],
    ]

    class Model(BaseHTTPRequestHandler):
        """It calls tools until it is told not to. Only /v1 answers."""

        def do_POST(self):
            request = orjson.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path != "/v1/chat/completions":
                return self.send_error(503)
            calls = [
                {"id": name, "type": "function", "function": {"name": name, "arguments": arguments}}
                for name, arguments in script[len(requests) == 1]
            ]
            requests.append(request)
            message = (
                {"content": "It is payment."} if "tool_choice" in request else {"tool_calls": calls}
            )
            self.send_response(200)
            self.end_headers()
            return self.wfile.write(orjson.dumps({"choices": [{"message": message}]}))

    with worker(), HTTPServer(("127.0.0.1", 0), Model) as model:
        send(client, prefix, [bad_deploy().events()])
        wait_for(lambda: client.hlen(f"{prefix}:incidents"))
        threading.Thread(target=model.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{model.server_port}"
        done = run_agent(redis_url, prefix, OPENAI_BASE_URL=f"{url}/v1")
        client.xgroup_destroy(f"{prefix}:leads", "example-agent")
        failed = run_agent(redis_url, prefix, OPENAI_BASE_URL=url)
        model.shutdown()
    assert (done.stdout.splitlines()[1:], len(requests)) == (["It is payment."], 7)
    results = {
        m["tool_call_id"]: m["content"] for m in requests[2]["messages"] if "tool_call_id" in m
    }
    assert "payment: error_ratio" in results["what_moved"]
    assert "payment error_ratio: " in results["get_series"]
    assert "must be a JSON object" in results["get_logs"]
    assert "no such tool" in results["investigate"]
    assert (failed.returncode, "agent: Server error '503" in failed.stderr) == (1, True)
    assert client.xpending(f"{prefix}:leads", "example-agent")["pending"]
