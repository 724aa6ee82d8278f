"""The engine: one event in, any leads out. The same events always give the same bytes."""

from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple

import msgspec

from blamerank.consumer.engine.failures import Failure
from blamerank.consumer.engine.incidents.incident import SILENCE_S
from blamerank.consumer.engine.incidents.register import TrackerState
from blamerank.consumer.engine.limits import MAX_SERIES, LimitError, Refusal
from blamerank.consumer.engine.settings import EngineSettings
from blamerank.consumer.engine.state.changes import ChangeLog
from blamerank.consumer.engine.state.clock import (
    AHEAD_S,
    BEHIND_S,
    Clock,
    carries_samples,
    is_observation,
    storable,
)
from blamerank.consumer.engine.state.skew import ON_TIME_S, calls_from
from blamerank.consumer.engine.state.system import System
from blamerank.consumer.engine.timeline import NOTHING, Output, Timeline, Views
from blamerank.consumer.events import Alert, Edge, Event, Sample, SourceStatus, Verdict
from blamerank.consumer.incident_view import IncidentView

__all__ = ["Counts", "Engine", "Output", "PastUse"]

_MAX_STRAYS = 1_000


class Counts(NamedTuple):
    services: int
    series: int
    edges: int
    open_incidents: int
    held_events: int
    rankings: int
    reused_rankings: int
    incidents_closed_early: int


class PastUse(msgspec.Struct):
    """`at` is the live clock when the past timeline last took an event.

    `strays` are its first events, kept until its clock moves. If that never happens they were
    no recording, and are refused.
    """

    at: float = 0.0
    strays: list[Event] = []


class Engine:
    """Follows the live system, which `system`, `clock` and `tracker` describe.

    Samples from over two days before it are a recording that is being replayed. They get a
    timeline of their own, so that their alerts are ranked and the live windows are left alone.
    """

    def __init__(self, settings: EngineSettings | None = None, live: Timeline | None = None):
        self.live = live or Timeline(
            settings or EngineSettings(), System(), Clock(), TrackerState()
        )
        self.system, self.clock, self.tracker = self.live.system, self.live.clock, self.live.tracker
        self.past: Timeline | None = None
        self.past_use = PastUse()
        self._last_views: list[IncidentView] = []  # of a past timeline that has been dropped

    @property
    def timelines(self) -> list[Timeline]:
        return [self.live] if self.past is None else [self.live, self.past]

    @property
    def settings(self) -> EngineSettings:
        return self.live.analyses.settings

    @settings.setter
    def settings(self, settings: EngineSettings) -> None:
        for timeline in self.timelines:
            timeline.analyses.settings = settings
            timeline.tracker.mark_stale()

    @property
    def has_views(self) -> bool:
        """Whether `take_views` has an incident or a verdict to give."""
        news = [timeline.announcer for timeline in self.timelines]
        return bool(self._last_views) or any(it.touched or it.confirmed for it in news)

    def apply(self, event: Event) -> Sequence[Output]:
        """Take the next event of the log. Returns leads, and any events that were refused."""
        clock = self.clock
        now = clock.now
        # Nearly every event is one more sample of the current moment.
        if now is not None and now - ON_TIME_S <= event.ts <= now:
            if type(event) is Sample:
                producer = event.service
            elif type(event) is Edge and event.kpis is not None:
                producer = calls_from(event.caller)
            else:
                return self._route(event, now) if self.past else self.live.apply(event)
            try:
                self.system.store(event)
            except LimitError as error:
                return [Refusal(event, "limit", str(error))]
            clock.producers.latest[producer] = event.ts
            return NOTHING
        if now is None or (self.past is None and now - event.ts <= BEHIND_S):
            return self.live.apply(event)
        return self._route(event, now)

    def take_views(self) -> Views:
        """The incidents and verdicts that changed since the last call."""
        views, verdicts = self.live.take_views()
        if self.past is not None:
            past_views, past_verdicts = self.past.take_views()
            views, verdicts = views + past_views, verdicts | past_verdicts
        views, self._last_views = self._last_views + views, []
        return views, verdicts

    def take_failures(self) -> dict[str, Failure]:
        """The bugs that it went on from since the last call, by what a lead says of each."""
        return {said: it for t in self.timelines for said, it in t.failures.take().items()}

    def counts(self) -> Counts:
        windows, states = self.system.windows, [t.tracker.state for t in self.timelines]
        return Counts(
            services=windows.service_count,
            series=len(windows.rows),
            edges=len(self.system.topology),
            open_incidents=sum(len(state.open) for state in states),
            held_events=len(self.clock.held),
            rankings=self.tracker.state.ranked,
            reused_rankings=self.tracker.state.reused,
            incidents_closed_early=self.tracker.state.closed_early,
        )

    def _route(self, event: Event, now: float) -> list[Output]:
        if self._is_of_the_past(event, now):
            return self._apply_to_past(event, now)
        outputs = list(self.live.apply(event))
        if self.past is not None:
            if not (is_observation(event) or isinstance(event, Alert | Verdict)):
                # Changes, declared edges and sources may be older than the samples they go with.
                outputs += [out for out in self.past.apply(event) if not isinstance(out, Refusal)]
            if now - self.past_use.at > SILENCE_S:
                outputs += self._drop_past(self.past)
        return outputs

    def _is_of_the_past(self, event: Event, now: float) -> bool:
        past = self.past
        then = None if past is None else past.clock.time
        if is_observation(event):
            continues = then is not None and abs(event.ts - then) <= AHEAD_S < now - event.ts
            return continues or (self.clock.has_moved and now - event.ts > BEHIND_S)
        if past is None or then is None:
            return False
        if isinstance(event, Verdict):
            return event.alert_id in past.tracker.state.alerts
        began = event.began if isinstance(event, Alert) else event.ts
        return isinstance(event, Alert | SourceStatus) and abs(began - then) < min(
            abs(began - now), BEHIND_S
        )

    def _apply_to_past(self, event: Event, now: float) -> list[Output]:
        past = self.past = self.past or self._start_past()
        self.past_use.at = now
        # The two timelines share one limit, as they share the memory.
        series = len(self.system.windows.rows) + len(past.system.windows.rows)
        if carries_samples(event) and series >= MAX_SERIES:
            return [Refusal(event, "limit", f"over the limit of {MAX_SERIES:,} series")]
        # An event that the past clock holds aside is refused from there, and must not be twice.
        is_taken = is_observation(event) and not past.clock.is_stray(event)
        outputs, strays = list(past.apply(event)), self.past_use.strays
        if past.clock.has_moved:
            strays.clear()
        elif is_taken and len(strays) < _MAX_STRAYS:
            strays.append(storable(event))
        return outputs

    def _start_past(self) -> Timeline:
        """A recording's edges and changes can come before its first sample, so they are copied."""
        live = self.system
        topology = deepcopy(live.topology)
        topology.evict(0.0, 0.0)
        system = System(
            topology=topology,
            changes=ChangeLog(live.changes.changes),
            history=live.history,
            homes=dict(live.homes),
        )
        return Timeline(self.settings, system, Clock(), TrackerState())

    def _drop_past(self, past: Timeline) -> list[Refusal]:
        past.tracker.close_all()
        self._last_views += past.take_views()[0]
        strays = self.past_use.strays + past.clock.held
        self.past, self.past_use = None, PastUse()
        return [self.clock.refusal(event) for event in strays]
