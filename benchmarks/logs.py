"""Template mining beside drain3, on the same lines, and what the store costs at its limit.

With recordings as arguments, their log lines are used too: python -m benchmarks.logs FILE ...
"""

import ast
import gzip
import random
import re
import sys
import time
import tracemalloc
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path

import orjson
from drain3 import TemplateMiner
from drain3.masking import MaskingInstruction
from drain3.template_miner_config import TemplateMinerConfig

from blamerank.consumer.engine.state.logs import MAX_PODS, MAX_TEMPLATES, LogStore
from blamerank.consumer.events import Log, parse_event
from blamerank.consumer.identity.known import Known
from blamerank.consumer.logs import lines, templates
from blamerank.consumer.logs.masks import mask
from blamerank.consumer.simulation.world import START
from blamerank.consumer.text import format_time

_ERRORS = (
    "order {id} failed after {n} ms: context deadline exceeded",
    "dial tcp: lookup {peer} on 10.0.0.10:53: no such host",
    "GET http://{peer}:8080/items/{n} answered 503 Service Unavailable",
    "dial tcp 10.1.{n}.7:5432: connect: connection refused",
    "cannot send the receipt of order {id} to buyer{n}@example.com",
    "pool is exhausted: {n} requests wait for a connection to {peer}",
    "the cache entry of product {n} is stale, so the price is read again",
)
_FORMATS = (
    '{{"time":"{time}","level":"error","msg":"request failed","error":"{text}","trace":"{id}"}}',
    'time={time} level=warn msg="{text}" trace={id}',
    "{time} ERROR 1 --- [exec-{n}] shop.web.Controller : {text}",
)
_LIBRARIES = ("cryptography", "httpx", "jwt", "mcp", "pydantic", "redis", "starlette")
# drain3 masks nothing unless told to, and then makes a template of many an id.
_ID_MASK = MaskingInstruction(r"\b[0-9a-f-]{32,36}\b|\d+", "*")


def simulated(count: int) -> Iterator[Log]:
    """Twenty services in three formats. Ids and numbers differ from line to line."""
    rng = random.Random(0)
    for line in range(count):
        service, ts = rng.randrange(20), START + line / 50
        parts = {"id": uuid.UUID(int=rng.getrandbits(128)), "n": rng.randrange(250)}
        text = rng.choice(_ERRORS).format(peer=f"s{service + rng.randrange(3)}", **parts)
        message = _FORMATS[service % 3].format(time=format_time(ts), text=text, **parts)
        yield Log(ts, f"s{service}", message)


def recorded(paths: list[str]) -> Iterator[Log]:
    for path in map(Path, paths):
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        events = map(orjson.loads, data.splitlines())
        found = (parse_event(event) for event in events if event.get("type") == "log")
        yield from (event for event in found if isinstance(event, Log))


def _drain(messages: list[tuple[str, str]]) -> int:
    config = TemplateMinerConfig()
    config.masking_instructions = [_ID_MASK]
    miners: dict[str, TemplateMiner] = defaultdict(lambda: TemplateMiner(config=config))
    for service, message in messages:
        miners[service].add_log_message(message)
    return sum(len(miner.drain.clusters) for miner in miners.values())


def _whole(logs: list[Log]) -> int:
    store, known = LogStore(), Known({log.service for log in logs})
    for log in logs:
        store.add(log, known)
    return len(store.templates)


def _mining(read: list[tuple[Log, lines.Line]]) -> int:
    store, known = LogStore(), Known({log.service for log, _ in read})
    store.watched = dict.fromkeys(known.services, (0.0, 0.0))
    for log, line in read:
        store._template_for(log, line.level, line.text, known)
    return len(store.templates)


def compare(name: str, logs: list[Log]) -> None:
    """Only warnings and worse are used: blamerank would skip the rest, which is no mining."""
    every = [(log, lines.read_line(log.message, log.level)) for log in logs]
    read = [(log, line) for log, line in every if line.level not in ("debug", "info")]
    texts = [(log.service, line.text) for log, line in read]
    kept, raw = [log for log, _ in read], [(log.service, log.message) for log, _ in read]
    runs: dict[str, Callable[[], int]] = {
        "mining, blamerank": lambda: _mining(read),
        "mining, drain3": lambda: _drain(texts),
        # drain3 is given less to do here: it reads no format, hides no secret and keeps no times.
        "raw lines, blamerank": lambda: _whole(kept),
        "raw lines, drain3": lambda: _drain(raw),
    }
    best, found = dict.fromkeys(runs, float("inf")), {}
    for _ in range(3):
        for label, run in runs.items():
            for cache in (lines._masked_line, templates._shape_of, templates._word):
                cache.cache_clear()
            started = time.process_time()
            found[label] = run()
            best[label] = min(best[label], time.process_time() - started)
    print(f"{len(read):,} {name} lines")
    for label, seconds in best.items():
        ratio = best[label.replace("blamerank", "drain3")] / seconds
        speed = f"{len(read) / seconds:,.0f} lines/s, {ratio:.2f} times drain3"
        print(f"  {label}: {speed}, {found[label]} templates")


def library_messages() -> list[str]:
    """Texts that hold no secret, though many speak of one: what the libraries here raise."""
    texts = set()
    for package in _LIBRARIES:
        for path in Path(str(import_module(package).__file__)).parent.rglob("*.py"):
            raised = (n for n in ast.walk(ast.parse(path.read_bytes())) if isinstance(n, ast.Raise))
            for node in (node for statement in raised for node in ast.walk(statement)):
                if isinstance(node, ast.Constant) and isinstance(node.value, str):
                    texts.add(node.value)
    # A placeholder after a secret's name is rightly masked.
    return sorted(text for text in texts if " " in text.strip() and not re.search("[%{]", text))


def over_masking(name: str, texts: list[str]) -> None:
    changed = [text for text in texts if mask(text) != text]
    print(f"masks change {len(changed):,} of {len(texts):,} {name}")


def at_the_limit() -> None:
    rng = random.Random(0)
    tracemalloc.start()
    store = LogStore()
    for row in range(MAX_TEMPLATES):
        text = " ".join("".join(rng.choices("aeiklmn", k=7)) for _ in range(30))
        for pod in range(MAX_PODS):
            service = f"s{row % 1000}"
            store.add(Log(START, service, text, "error", f"{service}-7d4b9c6f5-x2x9{pod}"))
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    started = time.process_time()
    for _ in range(100):
        store.table(), store.since(START, START + 60), store.before(START - 3600, START)
    cost_ms = (time.process_time() - started) * 10
    print(f"{len(store.templates):,} templates of 1,000 services: {size / 2**20:.0f} MiB,", end=" ")
    print(f"{cost_ms:.1f} ms for the recent and earlier counts of all")


def main() -> None:
    compare("simulated", list(simulated(20_000)))
    over_masking("error messages that hold no secret", library_messages())
    at_the_limit()


if __name__ == "__main__":
    main()
    if sys.argv[1:]:
        logs = list(recorded(sys.argv[1:]))
        compare("recorded", logs)
        over_masking("recorded lines", [log.message for log in logs])
