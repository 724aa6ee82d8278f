"""What is checked of a running service, for `blamerank doctor` and the status page."""

import time
from collections.abc import AsyncIterator, Iterable, Iterator
from difflib import get_close_matches

from redis.asyncio import RedisCluster
from redis.exceptions import ResponseError

from blamerank.consumer.engine.engine import Engine
from blamerank.consumer.identity.known import changed_services
from blamerank.consumer.sources.config import SourcesConfig
from blamerank.consumer.sources.metrics.poller import NOTHING_TO_READ
from blamerank.consumer.sources.metrics.survey import HOW_TO_GET_EDGES, Check
from blamerank.consumer.streams.keys import added_at
from blamerank.consumer.streams.store import Store
from blamerank.consumer.text import format_duration
from blamerank.scoring.signals import CPU, ERRORS, LATENCY, MEMORY, kind_of

_HOOKS = {
    "alertmanager": "add a webhook receiver for /hooks/alertmanager",
    "git": "add a push webhook for /hooks/git, to see authors and messages",
}
_NAMES_SHOWN = 15


def _age(ts: float) -> str:
    return f"{format_duration(time.time() - ts)} ago"


async def of_redis(store: Store) -> AsyncIterator[Check]:
    redis = store.redis
    node = (
        {"target_nodes": redis.get_node_from_key(store.keys.events)}
        if isinstance(redis, RedisCluster)
        else {}
    )
    try:
        info = await redis.info(**node)
        yield Check(
            "ok", "Redis", f"version {info['redis_version']}, using {info['used_memory_human']}"
        )
        if info["maxmemory"] and info["maxmemory_policy"].startswith("allkeys"):
            yield Check(
                "problem",
                "eviction",
                "a full Redis may delete whole streams",
                "set `maxmemory-policy noeviction`",
            )
        if 0 < 0.9 * info["maxmemory"] < info["used_memory"]:
            yield Check(
                "problem",
                "memory",
                "Redis is nearly full",
                "raise `maxmemory`, or lower `retention_mb`",
            )
        if not info["aof_enabled"]:
            finding = "AOF is off, so a Redis restart loses alerts and all that was learned"
            yield Check("warning", "persistence", finding, "set `appendonly yes`")
        elif (await redis.config_get("appendfsync", **node))["appendfsync"] != "always":
            finding = "AOF is on, but a power cut can lose the latest writes"
            yield Check("note", "persistence", finding, "set `appendfsync always`")
        else:
            yield Check("ok", "persistence", "AOF, synced on every write")
    except ResponseError:
        yield Check(
            "note",
            "persistence",
            "this user may not read the settings",
            "check `appendonly yes` yourself",
        )


async def of_streams(store: Store, max_leads: int) -> AsyncIterator[Check]:
    redis, keys = store.redis, store.keys
    if leader := await redis.get(keys.lease):
        yield Check("ok", "worker", f"{leader.decode()} leads {keys.prefix}")
    else:
        yield Check(
            "problem",
            "worker",
            f"none leads the prefix {keys.prefix}",
            "start `blamerank run` on it",
        )
    waiting = await redis.xrange(keys.events, b"(" + await store.cursor(), count=1)
    if waiting and time.time() - added_at(waiting[0][0]) > 30:
        finding = f"an entry from {_age(added_at(waiting[0][0]))} is still unprocessed"
        yield Check("problem", "lag", finding, "see the worker's log")
    if dead := await redis.xrevrange(keys.dead, count=1):
        reason = dead[0][1].get(b"reason", b"").decode(errors="replace")
        count, age = await redis.xlen(keys.dead), _age(added_at(dead[0][0]))
        finding = f"{count:,} entries; the last, {age}: {reason}"
        yield Check(
            "warning", "rejected", finding, f"read them with `XREVRANGE {keys.dead} + - COUNT 10`"
        )
    if await redis.exists(keys.damaged):
        yield Check(
            "warning",
            "checkpoint",
            "a damaged one was set aside",
            f"once examined, `DEL {keys.damaged}`",
        )
    if await redis.xlen(keys.leads) > 2 * max_leads:
        fix = (
            f"find it with `XINFO GROUPS {keys.leads}`; restart its reader, or `XGROUP DESTROY` it"
        )
        yield Check(
            "warning", "leads", "a consumer group is far behind, so they cannot be trimmed", fix
        )


def of_sources(times: dict[str, float], engine: Engine, config: SourcesConfig) -> Iterator[Check]:
    for source, ts in sorted(times.items()):
        if not engine.system.sources.get(source):
            yield Check("ok", source, f"last event {_age(ts)}")
    for source, problem in engine.system.sources.items():
        if problem:
            fix = "" if problem == NOTHING_TO_READ else "check its URL and credentials"
            last = f"; last event {_age(times[source])}" if times.get(source) else ""
            yield Check("problem", source, f"the worker reports: {problem}{last}", fix)
    for hook, fix in _HOOKS.items():
        if hook not in times:
            yield Check("note" if hook == "git" else "warning", hook, "no webhook has arrived", fix)
    if times.keys().isdisjoint(("flux", "change")):
        fix = "send deploys from Flux to /hooks/flux, or from Argo CD or CI to /hooks/change"
        yield Check("note", "changes", "no webhook has arrived", fix)
    counts, now = engine.counts(), engine.clock.now
    if now is None:
        fix = "" if config.prometheus else "set `prometheus.url`, or publish sample events"
        yield Check("warning", "samples", "none have arrived", fix)
    elif time.time() - now > 900:
        yield Check("warning", "samples", f"the last is from {_age(now)}", "check their source")
    else:
        yield Check(
            "ok",
            "samples",
            f"{counts.series} series of {counts.services} services, the last {_age(now)}",
        )
    if not counts.edges:
        yield Check("warning", "call graph", "no edges", HOW_TO_GET_EDGES)


def of_names(engine: Engine, alerted: set[str], config: SourcesConfig) -> Iterator[Check]:
    system, layout = engine.system, engine.system.layout
    if not layout.names:
        return
    changes = [change for change in system.changes.changes if change.kind != "commit"]
    deployed = {
        name
        for change in changes
        for name in changed_services(change, system.known)
        or (change.services if change.kind != "config" else ())
    }
    known = sorted(system.known.services)
    requests = {key.service for key in layout.keys if kind_of(key.kpi) in (ERRORS, LATENCY)}
    resources = {key.service for key in layout.keys if kind_of(key.kpi) in (CPU, MEMORY)}
    checks = [
        *_unmatched("an alert", alerted.difference(known), known),
        *_unmatched("a deploy", deployed.difference(known), known),
        *_unmatched("an alias", set(config.names.aliases.values()).difference(known), known),
    ]
    for traced in sorted(requests - resources):
        # Databases have no pods, so only a likely twin is worth reporting.
        for pod in get_close_matches(traced.lower(), sorted(resources - requests), 1, 0.7):
            finding = f"the traces of {traced!r} and the pods of {pod!r} may be one service"
            checks.append(Check("warning", "names", finding, _alias(pod, traced)))
    yield from checks[:_NAMES_SHOWN] or [
        Check("ok", "names", "every alert and deploy names a known service")
    ]


def _unmatched(what: str, names: Iterable[str], known: list[str]) -> Iterator[Check]:
    for name in sorted(names)[:_NAMES_SHOWN]:
        meant = get_close_matches(name, known, 1) or ["its name in the metrics"]
        yield Check(
            "warning",
            "names",
            f"{what} names {name!r}, which matches no service",
            _alias(name, meant[0]),
        )


def _alias(name: str, service: str) -> str:
    return f'under [names.aliases], add "{name}" = "{service}"'


async def alerted_services(store: Store) -> set[str]:
    return {lead["symptom"] for _, lead in await store.recent_leads(200) if lead["symptom"]}
