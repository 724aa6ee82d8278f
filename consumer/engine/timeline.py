"""One stretch of time: a clock, what is known of the system at that time, and its incidents."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from blamerank.consumer.engine.failures import Failures
from blamerank.consumer.engine.incidents.analyses import Analyses
from blamerank.consumer.engine.incidents.announcing import Announcer
from blamerank.consumer.engine.incidents.fallbacks import bare_view, lone_lead
from blamerank.consumer.engine.incidents.incident import Incident
from blamerank.consumer.engine.incidents.register import TrackerState
from blamerank.consumer.engine.incidents.reviews import Reviews
from blamerank.consumer.engine.incidents.tracker import IncidentTracker
from blamerank.consumer.engine.incidents.views import view_of
from blamerank.consumer.engine.limits import DEPARTED_AFTER_S, LimitError, Refusal
from blamerank.consumer.engine.settings import EngineSettings
from blamerank.consumer.engine.state.clock import (
    AHEAD_S,
    HEARTBEAT,
    Clock,
    carries_samples,
    is_observation,
    producer_of,
)
from blamerank.consumer.engine.state.system import System
from blamerank.consumer.events import Alert, Change, Condition, Edge, Event, SourceStatus, Verdict
from blamerank.consumer.identity.known import name_alert
from blamerank.consumer.incident_view import IncidentView, VerdictRef
from blamerank.consumer.leads import Lead

Output = Lead | Refusal
Views = tuple[list[IncidentView], dict[str, VerdictRef]]

NOTHING: tuple[Output, ...] = ()
_SWEEP_S = 3600.0


class Timeline:
    def __init__(
        self, settings: EngineSettings, system: System, clock: Clock, state: TrackerState
    ) -> None:
        self.system, self.clock, self.failures = system, clock, Failures()
        self.analyses = Analyses(system, clock, settings, state, self.failures)
        self.announcer = Announcer(system, self.failures)
        self.tracker = IncidentTracker(system, state, self.analyses, self.announcer)
        self._reviews = Reviews(system, state, self.analyses, self.announcer)

    def apply(self, event: Event) -> Sequence[Output]:
        clock = self.clock
        if type(event) is Alert:
            return self._on_alert(event)
        if carries_samples(event):
            if clock.is_stray(event):
                return self._jump() if clock.hold(event) else NOTHING
            if clock.now is None or event.ts > clock.now:
                return [*self._advance(event.ts), *self._store(event)]
            return self._store(event)
        if type(event) is Verdict:
            self._on_verdict(event)
            return NOTHING
        if type(event) is Edge:  # declared, so its time means nothing
            return self._store(event)
        if type(event) is SourceStatus:
            if clock.hear_status(event.ts):
                self.tracker.close_silent(clock.time or 0.0)
            return NOTHING if event.name == HEARTBEAT else self._store(event)
        outputs = self._hear(event.ts)
        if is_observation(event) and clock.is_stray(event):
            return outputs + self._jump() if clock.hold(event) else outputs
        return [*outputs, *self._store(event)]

    def take_views(self) -> Views:
        news = self.announcer
        views = [self._view(incident) for incident in news.touched.values() if incident.last_lead]
        verdicts, news.touched, news.confirmed = news.confirmed, {}, {}
        return views, verdicts

    def _view(self, incident: Incident) -> IncidentView:
        try:
            return view_of(self.system, incident, self.clock.now, len(self.announcer.touched))
        except Exception as error:
            view = bare_view(incident, self.failures.note("rendering", error))
            return view | {"verdict": self.system.history.verdicts.get(incident.id)}

    def _revise(self, review: Callable[..., list[Lead]], *arguments: object) -> list[Lead]:
        """A review that fails must not cost the event that set it off."""
        try:
            return review(*arguments)
        except Exception as error:
            self.failures.note("revising", error)
            return []

    def _on_alert(self, alert: Alert) -> list[Output]:
        clock = self.clock
        outputs = self._jump() if clock.is_confirmed_by(alert) else []
        now = clock.now
        if now is not None and clock.is_stray(alert) and alert.began <= now + AHEAD_S:
            # Dated on receipt, but about samples from long ago: a recording is being replayed.
            alert = replace(alert, ts=max(now, alert.began))
        if clock.held:
            outputs += self._release(alert.ts)
        self.tracker.note_repeat(alert)  # before its own time can close its incident
        outputs += self._hear(alert.ts)
        if now is None:  # with no samples to check it against, an alert's time is believed
            self.tracker.close_silent(alert.ts)
        try:
            if lead := self.tracker.on_alert(alert := self._named(alert)):
                outputs.append(lead)
        except Exception as error:
            failure = self.failures.note("grouping", error)
            outputs += lone_lead(alert, self.analyses.settings.profile, failure)
        return outputs

    def _named(self, alert: Alert) -> Alert:
        """The alert, with its service as this engine spells it."""
        alert = name_alert(alert, self.system.known)
        if alert.service and alert.namespace:
            self.system.settle(alert.service, alert.namespace)
        return alert

    def _on_verdict(self, verdict: Verdict) -> None:
        # A person's verdict is on the wall clock, even during a replay.
        if self.clock.is_stray(verdict) and (incident := self.tracker.incident_of(verdict)):
            earlier = self.system.history.verdicts.get(incident)
            ts = max(self.clock.time or 0.0, earlier["ts"] if earlier else 0.0)
            verdict = replace(verdict, ts=ts)
        self.tracker.on_verdict(verdict)

    def _advance(self, ts: float) -> list[Output]:
        """A sample of a new moment has come, so all those of the last one are in."""
        clock, outputs = self.clock, list[Output]()
        if clock.held or clock.run_steps:
            outputs += clock.refuse_held()
        if (now := clock.now) is not None:
            if clock.stall and clock.stall.now is not None and not clock.stall.confirmed:
                self.tracker.undo_silence_after(ts)  # a lone event had the wrong time
            if (self.tracker.state.open or self.tracker.state.closed) and int(ts) != int(now):
                self.tracker.close_silent(present := clock.producers.present(now))
                outputs += self._revise(self._reviews.on_time, present)
            if ts // _SWEEP_S != now // _SWEEP_S:
                self._sweep(ts)
        clock.advance(ts)
        return outputs

    def _hear(self, ts: float) -> list[Output]:
        """While there are no samples, the other events move time on."""
        clock, before = self.clock, self.clock.time
        if not clock.hear(ts) or before is None or int(ts) == int(before):
            return []
        outputs = self._release(ts) if clock.held and ts - before > AHEAD_S else []
        if clock.now is None and ts // _SWEEP_S != before // _SWEEP_S:
            self._sweep(ts)
        self.tracker.close_silent(ts)
        return outputs + self._revise(self._reviews.on_time, before)

    def _release(self, ts: float) -> list[Output]:
        return [output for event in self.clock.release(ts) for output in self._store(event)]

    def _jump(self) -> list[Output]:
        before = self.clock.now or 0.0
        due, refused = self.clock.jump()
        outputs: list[Output] = list(refused)
        if not due:
            return outputs
        if (now := self.clock.now or 0.0) < before:
            self.system.forget_after(now + AHEAD_S)
        for event in due:
            outputs += self._store(event)
        self.tracker.close_silent(now)
        self._sweep(now)
        return outputs

    def _sweep(self, now: float) -> None:
        self.system.evict(now, now + AHEAD_S)
        self.clock.producers.keep_between(now - DEPARTED_AFTER_S, now + AHEAD_S)

    def _store(self, event: Event) -> Sequence[Output]:
        try:
            is_news = self.system.store(event)
        except LimitError as error:
            return [Refusal(event, "limit", str(error))]
        clock = self.clock
        if carries_samples(event):
            clock.producers.note(producer_of(event), event.ts, clock.now or 0.0)
        elif is_news and self.tracker.state.open:
            now = clock.producers.present(clock.now) if clock.now is not None else 0.0
            if type(event) is Change:
                return self._revise(self._reviews.on_change, event, now)
            if type(event) is SourceStatus:
                return self._revise(self._reviews.on_source, now)
            if type(event) is Condition:
                return self._revise(self._reviews.on_condition, event.ts, now)
        return NOTHING
