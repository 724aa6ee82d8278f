"""A small agent: one investigation per incident, however many alerts it fires.

    python examples/agent.py redis://127.0.0.1:6379

With OPENAI_BASE_URL and OPENAI_MODEL set (and OPENAI_API_KEY, if the endpoint wants one), it gives
each new lead to that OpenAI-compatible endpoint, and lets the model check it with blamerank's MCP
tools. Without them, it prints the lead's prompt.
"""

import asyncio
import json
import os
import sys
from typing import Annotated, Any

import httpx
import typer
from mcp import Client, StdioServerParameters
from mcp.types import TextContent

from blamerank import BlamerankError, Lead, LeadSubscriber

INSTRUCTIONS = (
    "You help an on-call engineer find the cause of incident {0}. The leads can be wrong, so check"
    " them with the tools, passing incident_id={0}. Then name the cause and its evidence."
)
MAX_ROUNDS = 6  # of tool calls; after them, the model has to answer


async def complete(endpoint: httpx.AsyncClient, **request: Any) -> dict[str, Any]:
    request["model"] = os.environ.get("OPENAI_MODEL", "")
    response = await endpoint.post("chat/completions", json=request)
    message: dict[str, Any] = response.raise_for_status().json()["choices"][0]["message"]
    return message


async def call_tool(mcp: Client, call: dict[str, Any], offered: set[str]) -> str:
    """A model's mistake is told to the model, which can then try again."""
    name = call["function"]["name"]
    if name not in offered:
        return f"There is no such tool. Use one of: {', '.join(sorted(offered))}."
    try:
        arguments = dict(json.loads(call["function"]["arguments"] or "{}"))
    except (ValueError, TypeError):
        return "The arguments must be a JSON object."
    print(f"  {name} {json.dumps(arguments)}", file=sys.stderr)
    result = await mcp.call_tool(name, arguments)
    return "\n".join(part.text for part in result.content if isinstance(part, TextContent))


async def investigate(lead: Lead, endpoint: httpx.AsyncClient, mcp: Client) -> str:
    # Log lines reach the model, and could steer it. So it gets no tool that writes or that can be
    # aimed at an address.
    tools = [
        {"name": tool.name, "description": tool.description, "parameters": tool.input_schema}
        for tool in (await mcp.list_tools()).tools
        if tool.name not in ("record_verdict", "investigate")
    ]
    offer = [{"type": "function", "function": tool} for tool in tools]
    messages: list[dict[str, Any]] = [
        {"role": "system", "content": INSTRUCTIONS.format(lead["incident_id"])},
        {"role": "user", "content": lead["prompt"]},
    ]
    for _ in range(MAX_ROUNDS):
        messages.append(reply := await complete(endpoint, messages=messages, tools=offer))
        if not reply.get("tool_calls"):
            break
        for call in reply["tool_calls"]:
            result = await call_tool(mcp, call, {str(tool["name"]) for tool in tools})
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    else:
        reply = await complete(endpoint, messages=messages, tools=offer, tool_choice="none")
    return reply.get("content") or "The model gave no answer."


def show(lead: Lead, text: str) -> None:
    printable = "".join(char for char in text if char.isprintable() or char == "\n")
    print(f"--- {lead['incident_id']}\n{printable}", flush=True)


def show_prompt(lead: Lead) -> None:
    if lead["news"]:
        show(lead, lead["prompt"])


async def run(redis_url: str, prefix: str, once: bool) -> None:
    subscriber = LeadSubscriber(redis_url, "example-agent", prefix=prefix)
    if not (base_url := os.environ.get("OPENAI_BASE_URL")):
        await subscriber.run(show_prompt, until_idle=once)
        return
    key = os.environ.get("OPENAI_API_KEY")
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    server = StdioServerParameters(
        command=sys.executable,
        args=["-m", "blamerank", "mcp", "--prefix", prefix],
        env=os.environ | {"BLAMERANK_REDIS": redis_url},
    )
    async with (
        httpx.AsyncClient(base_url=base_url, headers=headers, timeout=600) as endpoint,
        Client(server) as mcp,
    ):

        async def answer(lead: Lead) -> None:
            if lead["news"]:
                show(lead, await investigate(lead, endpoint, mcp))

        await subscriber.run(answer, until_idle=once)


def main(
    redis_url: str,
    prefix: str = "blamerank",
    once: Annotated[bool, typer.Option("--once", help="Stop when no lead is waiting.")] = False,
) -> None:
    try:
        asyncio.run(run(redis_url, prefix, once))
    except* (BlamerankError, httpx.HTTPError) as errors:
        error: BaseException = errors
        while isinstance(error, BaseExceptionGroup):  # the MCP client wraps what passes through it
            error = error.exceptions[0]
        sys.exit(f"agent: {error}")  # the lead stays unacknowledged, and comes again


if __name__ == "__main__":
    typer.run(main)
