"""A minimal agent: one investigation per incident, however many alerts it fires.

    python examples/agent.py redis://127.0.0.1:6379

It prints each new lead's prompt. With OPENAI_BASE_URL and OPENAI_MODEL set (and OPENAI_API_KEY,
if the endpoint wants one), it asks that OpenAI-compatible endpoint to explain the lead instead.
"""

import asyncio
import os
import sys
from typing import Annotated

import httpx
import typer

from blamerank import BlamerankError, Lead, LeadSubscriber

INSTRUCTIONS = "You help an on-call engineer. Explain these leads and say what to check first."


async def investigate(lead: Lead) -> None:
    if not lead["news"]:
        return
    text = lead["prompt"]
    if base_url := os.environ.get("OPENAI_BASE_URL"):
        key = os.environ.get("OPENAI_API_KEY")
        messages = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": text}]
        async with httpx.AsyncClient(base_url=base_url, timeout=120) as client:
            response = await client.post(
                "chat/completions",
                headers={"Authorization": f"Bearer {key}"} if key else {},
                json={"model": os.environ.get("OPENAI_MODEL", ""), "messages": messages},
            )
        text = response.raise_for_status().json()["choices"][0]["message"]["content"]
    printable = "".join(char for char in text if char.isprintable() or char == "\n")
    print(f"--- {lead['incident_id']}\n{printable}", flush=True)


def main(
    redis_url: str,
    prefix: str = "blamerank",
    once: Annotated[bool, typer.Option("--once", help="Stop when no lead is waiting.")] = False,
) -> None:
    subscriber = LeadSubscriber(redis_url, "example-agent", prefix=prefix)
    try:
        asyncio.run(subscriber.run(investigate, until_idle=once))
    except (BlamerankError, httpx.HTTPError) as error:
        sys.exit(f"agent: {error}")  # the lead stays unacknowledged, and comes again


if __name__ == "__main__":
    typer.run(main)
