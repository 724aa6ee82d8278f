"""The running service: a worker and its HTTP server, until a signal or a failure."""

import asyncio
import gc
import signal
from contextlib import AsyncExitStack

import structlog

from blamerank.consumer.cli.compiling import compile_command
from blamerank.consumer.engine.settings import Profile
from blamerank.consumer.engine.warmup import is_cached, warm_up
from blamerank.consumer.errors import BlamerankError
from blamerank.consumer.notify.notifier import Notifier
from blamerank.consumer.serve.access import Access, parse_listen
from blamerank.consumer.settings import Settings
from blamerank.consumer.sources.configured import polled_sources
from blamerank.consumer.streams.connection import connect, without_password
from blamerank.consumer.streams.leader.worker import Worker
from blamerank.consumer.streams.private import PrivateServer

_log = structlog.get_logger()


async def serve(settings: Settings, server: PrivateServer) -> None:
    address = parse_listen(settings.listen) if settings.listen else None
    access = Access(settings, address.host if address else "localhost")
    for prefix in settings.served:  # a standby must not find out at failover that these are wrong
        for source in polled_sources(settings.sources_for(prefix)):
            await source.aclose()
        if (sources := settings.sources_for(prefix)).jaeger or sources.tempo:
            from blamerank.consumer.sources.traces.stores import stores_of

            for store in stores_of(sources):
                await store.client.aclose()

    async with AsyncExitStack() as stack:
        worker = Worker(await stack.enter_async_context(connect(server.url)), settings)
        worker.duties.append(Notifier(settings, worker.metrics.registry))
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, worker.stop)
        _log.info(
            "starting",
            redis=without_password(server.url),
            prefixes=settings.served,
            listen=settings.listen,
        )
        http = None
        if address:
            from blamerank.consumer.serve.app import build_app, serving

            http = await stack.enter_async_context(
                serving(build_app(worker, settings, access), address)
            )
        await _warm_up(settings.profile, worker)

        running, announced = asyncio.create_task(worker.run()), False
        while not (await asyncio.wait([running], timeout=0.05))[0]:
            if not announced and worker.ready:
                _log.info("ready", prefixes=worker.states())
                announced = True
            lost_redis = server.process is not None and server.process.poll() is not None
            if lost_redis or (http is not None and http.done()):
                worker.stop()
                await running
                raise BlamerankError(
                    f"the {'private Redis' if lost_redis else 'HTTP'} server has stopped"
                )
        await running
        _log.info("stopped")


async def _warm_up(profile: Profile, worker: Worker) -> None:
    """Webhooks are taken meanwhile, and a signal is heeded."""
    if not is_cached(profile):
        _log.info("compiling the kernels; this happens once")
        compiler = await asyncio.create_subprocess_exec(
            *compile_command(profile), stderr=asyncio.subprocess.DEVNULL
        )
        while compiler.returncode is None and not worker.stopping:
            await asyncio.sleep(0.05)
        if compiler.returncode is None:
            compiler.kill()
            await compiler.wait()
    if not worker.stopping:
        await asyncio.to_thread(warm_up, profile)
        gc.collect()
        gc.freeze()  # the libraries' objects would make every full collection a visible pause
