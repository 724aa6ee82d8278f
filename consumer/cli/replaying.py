"""The three ways to replay a recording: in process, to a running service, to a throwaway one."""

import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import asdict

from blamerank.consumer import recording
from blamerank.consumer.cli.compiling import ensure_compiled
from blamerank.consumer.cli.display import note
from blamerank.consumer.cli.logs import configure_logs
from blamerank.consumer.engine.limits import Refusal
from blamerank.consumer.events import Event
from blamerank.consumer.identity.aliases import Names
from blamerank.consumer.incident_view import IncidentView
from blamerank.consumer.kept_views import KeptViews
from blamerank.consumer.leads import Lead
from blamerank.consumer.recording import Item, Player, SavedState
from blamerank.consumer.settings import Settings
from blamerank.consumer.sources.configured import static_topology
from blamerank.consumer.sources.decode import Decoder
from blamerank.consumer.sources.traces.files import with_spans

_REFUSALS_SHOWN = 10


class Replay:
    def __init__(
        self,
        settings: Settings,
        skip_invalid: bool,
        on_lead: Callable[[Lead], None],
        spans: Sequence[Path] = (),
    ) -> None:
        self._settings, self._on_lead, self._spans = settings, on_lead, spans
        self._sources = settings.sources_for(settings.served[0])
        self._on_invalid = note if skip_invalid else recording.fail

    def in_process(self, path: Path, on_view: Callable[[IncidentView], None] | None = None) -> None:
        player, leads, refused = self._player(), 0, 0
        path.stat()  # a missing file should not wait for the compiler
        ensure_compiled(self._settings.profile)
        if self._sources.topology:
            player.engine.apply(static_topology(self._sources, 0.0))

        kept = KeptViews()

        def items() -> Iterator[Item]:
            for item in self._with_spans(self._read(path)):
                yield item
                # Views are taken as it goes, while the windows still hold their samples.
                engine = player.engine
                if on_view is not None and engine.has_views:
                    for view in kept.update(*engine.take_views()):
                        on_view(view)

        for output in player.play(items()):
            if not isinstance(output, Refusal):
                self._on_lead(output)
                leads += 1
            elif (refused := refused + 1) <= _REFUSALS_SHOWN:
                note(f"{path}: left out an event at {output.event.ts:.0f}: {output.reason}")
        refused += len(player.engine.clock.held)
        if refused:
            note(f"{path}: {refused:,} mistimed or over-limit events were left out in all")
        if not leads:
            note(f"{path} has no firing alert, so there are no leads")

    async def to_service(self, path: Path, speed: float | None) -> None:
        from blamerank.consumer.streams.replay.republish import publish
        from blamerank.consumer.streams.store import open_store

        async with open_store(self._settings) as store:
            if self._check(path):
                note(f"{path}: its saved state is not sent, since the service has its own")
            count = await publish(store, self._events(path), speed)
        note(f"Published {count:,} events to {store.keys.events}. See: blamerank leads")

    async def to_throwaway(self, path: Path, speed: float | None) -> None:
        from blamerank.consumer.engine import checkpoint
        from blamerank.consumer.streams.connection import connect
        from blamerank.consumer.streams.replay.republish import through_throwaway
        from blamerank.consumer.streams.store import redis_url

        async with connect(redis_url(self._settings)) as connection:
            player, saved = self._player(), self._check(path)
            list(player.play(saved[:1]))
            settings = self._settings.model_copy(update=asdict(player.engine.settings))
            configure_logs(logging.ERROR)
            ensure_compiled(settings.profile)
            state = checkpoint.dump(player.engine)
            await through_throwaway(
                connection, settings, self._events(path), self._on_lead, state, speed
            )

    def _player(self) -> Player:
        chosen = self._settings.model_fields_set
        engine = self._settings.engine
        return Player(
            engine, **{name: value for name, value in asdict(engine).items() if name in chosen}
        )

    def _read(self, path: Path) -> Iterator[Item]:
        return recording.read(path, Decoder(self._sources), self._on_invalid)

    def _check(self, path: Path) -> list[SavedState]:
        """Read it through first, so that a bad line does not leave half of it published."""
        return [item for item in self._read(path) if isinstance(item, SavedState)]

    def _events(self, path: Path) -> Iterator[Event]:
        items = recording.read(path, Decoder(self._sources), lambda _: None)
        return (item for item in self._with_spans(items) if not isinstance(item, SavedState))

    def _with_spans(self, items: Iterator[Item]) -> Iterator[Item]:
        return with_spans(items, self._spans, Names(self._sources.names))
