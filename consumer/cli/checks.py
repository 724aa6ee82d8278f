"""What `blamerank doctor` looks at."""

import time
from collections.abc import AsyncIterator
from contextlib import aclosing

from redis.exceptions import RedisError

from blamerank.consumer.errors import BlamerankError, SourceError
from blamerank.consumer.notify.health import check_targets
from blamerank.consumer.serve.checks import (
    alerted_services,
    of_names,
    of_redis,
    of_sources,
    of_streams,
)
from blamerank.consumer.settings import Settings
from blamerank.consumer.sources.config import SourcesConfig
from blamerank.consumer.sources.configured import polled_sources
from blamerank.consumer.sources.metrics.custom import OWN_QUERY
from blamerank.consumer.sources.metrics.poller import NOTHING_TO_READ, QUERY_FAILS, PrometheusSource
from blamerank.consumer.sources.metrics.survey import Check, survey, why_nothing
from blamerank.consumer.sources.polling import BACKFILLING, Source
from blamerank.consumer.streams.replay.recorder import journal_at
from blamerank.consumer.streams.store import open_store

_POLLED_S = 240


async def run_checks(settings: Settings) -> list[Check]:
    sources = settings.sources_for(settings.served[0])
    polled = [check async for check in _polled(sources)]
    try:
        return await _with_service(settings, sources, polled)
    except (BlamerankError, RedisError) as error:
        if not polled:
            raise
        # The sources can be checked before anything is installed.
        expected = settings.redis is not None or not isinstance(error, BlamerankError)
        return [Check("problem" if expected else "note", "Redis", str(error)), *polled]


async def _with_service(
    settings: Settings, sources: SourcesConfig, polled: list[Check]
) -> list[Check]:
    async with open_store(settings) as store:
        checks = [check async for check in of_redis(store)]
        checks += [check async for check in of_streams(store, settings.max_leads)]
        engine = (await journal_at(store, settings, await store.cursor())).engine
        checks += of_sources(await store.source_times(), engine, sources)
        checks += polled
        checks += [Check(*row) for row in await check_targets(store, settings)]
        alerted = await alerted_services(store)
    return [*checks, *of_names(engine, alerted, sources)]


async def _polled(config: SourcesConfig) -> AsyncIterator[Check]:
    for source in polled_sources(config):
        async with aclosing(source):
            try:
                for check in await _poll_once(source):
                    yield check
            except SourceError as error:
                finding, fix = f"cannot be read from here: {error}", f"check `{source.name}.url`"
                yield Check("problem", source.name, finding, f"{fix} and its credentials")


async def _poll_once(source: Source) -> list[Check]:
    now = time.time()
    if not isinstance(source, PrometheusSource):
        poll = await source.poll(now - 2 * source.step_s - 2, now)
        gave = (
            f"{len(poll.edges)} edges" if poll.edges is not None else f"{len(poll.events)} events"
        )
        checks = [Check("problem" if poll.problem else "ok", source.name, poll.problem or gave)]
    else:
        # Far enough back for samples that arrive late.
        poll = await source.poll(now - _POLLED_S - source.step_s, now)
        while poll.behind:
            poll = await source.poll(poll.until, now)
        if poll.problem == NOTHING_TO_READ:
            return [await why_nothing(source, now)]
        checks = (
            [Check("problem", source.name, poll.problem)] if poll.problem else [*survey(source)]
        )
    for warning in poll.warnings:
        if warning.startswith(QUERY_FAILS):
            fix = "check `prometheus.queries`, `prometheus.timeout_s` and the server's limits"
            checks.append(Check("problem", source.name, warning, fix))
        elif warning.startswith(OWN_QUERY):
            fix = "run it in Prometheus, and compare its labels with `prometheus.queries`"
            checks.append(Check("warning", source.name, warning, fix))
        elif warning != BACKFILLING:
            checks.append(Check("warning", source.name, warning))
    return checks
