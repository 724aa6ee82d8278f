"""Event time, which a stray timestamp cannot move.

The engine has no wall clock, so one sample dated years ahead looks just like the first after a
long outage. Such events are held aside. If the stream carries on at the old time they are
refused; if it carries on at theirs, the clock jumps and they are applied.

Samples set the time. While there are none, the other events do, so that incidents still close.
"""

import math

import msgspec

from blamerank.consumer.engine.limits import Refusal
from blamerank.consumer.engine.state.skew import Producers, calls_from
from blamerank.consumer.events import Alert, Condition, Edge, Event, Log, Sample
from blamerank.consumer.logs.lines import masked
from blamerank.consumer.logs.masks import mask
from blamerank.consumer.text import flatten, format_duration

AHEAD_S = 900.0
BEHIND_S = 2 * 86400.0
# The name of a `source` event that only says that time has passed.
HEARTBEAT = "heartbeat"
_MESSAGE_CHARS_READ = 2_000  # of a condition

_DAY_S = 86400.0
_MAX_HELD = 20_000
# A gap of under a day is believed once samples have gone on for this long after it.
_RUN_STEPS, _RUN_S = 6, 600.0
_LONG_RUN_STEPS = 40  # then it is believed even of the few services that are left
_STALLED_S = 120.0  # samples this far behind the other events have stopped, or are slow
_CONFIRMED_S = 60.0  # how long other events must go on, with no sample, to be sure of that


def carries_samples(event: Event) -> bool:
    return type(event) is Sample or (type(event) is Edge and event.kpis is not None)


def is_observation(event: Event) -> bool:
    """Whether it goes into a rolling window, which a wrong time would spoil."""
    return carries_samples(event) or type(event) is Condition or type(event) is Log


def storable(event: Event) -> Event:
    """The event with the secrets in its message masked, and no KPI that JSON cannot hold."""
    if isinstance(event, Sample | Edge) and event.kpis:
        kpis = {kpi: value for kpi, value in event.kpis.items() if math.isfinite(value)}
        return event if len(kpis) == len(event.kpis) else msgspec.structs.replace(event, kpis=kpis)
    if type(event) is Condition and event.message:
        message = mask(flatten(event.message, _MESSAGE_CHARS_READ))
        return msgspec.structs.replace(event, message=message or " ")  # "" would keep an older one
    return masked(event) if type(event) is Log else event


def producer_of(event: Event) -> str:
    """For an event that carries samples."""
    if type(event) is Edge:
        return calls_from(event.caller)
    assert type(event) is Sample
    return event.service


class Stall(msgspec.Struct):
    """What other events have said of the time since the last sample."""

    now: float | None = None  # the time that is believed
    first: float | None = None  # the first event of the present run
    confirmed: bool = False
    status_offset_s: float | None = None  # from a source's wall clock to event time


class Clock(msgspec.Struct):
    now: float | None = None  # the newest sample
    behind_s: float = AHEAD_S  # until it has moved, its one time may itself be the stray
    held: list[Event] = []
    # The latest unbroken stretch of held samples, and how many times it moved forward.
    run_start: float = 0.0
    run_end: float = 0.0
    run_steps: int = 0
    stall: Stall | None = None
    producers: Producers = msgspec.field(default_factory=Producers)

    @property
    def has_moved(self) -> bool:
        return self.behind_s == BEHIND_S

    @property
    def time(self) -> float | None:
        """The latest time that is believed, from samples or from other events."""
        return self.now if self.stall is None or self.stall.now is None else self.stall.now

    def is_stray(self, event: Event) -> bool:
        if carries_samples(event):
            return self.now is not None and not -self.behind_s <= event.ts - self.now <= AHEAD_S
        # Samples can lag well behind the other events, as they do while a source is down.
        time = self.time
        return time is not None and event.ts - time > _DAY_S

    def advance(self, ts: float) -> None:
        if self.now is not None:
            self.behind_s = BEHIND_S
            self.producers.note_advance(self.now, ts)
        self.now, self.stall = ts, None

    def hear(self, ts: float) -> bool:
        """Take the time of an event without samples. True if that moved `time`.

        A time over a day away is believed only once such events have gone on for a while.
        """
        if self.now is not None and ts - self.now <= _STALLED_S:
            return False
        stall = self.stall = self.stall or Stall()
        if stall.first is None or not -_DAY_S <= ts - stall.first <= _DAY_S:
            stall.first = ts
        lasting = ts - stall.first >= _CONFIRMED_S
        stall.confirmed |= lasting
        time = self.time
        if time is None or 0.0 < ts - time <= _DAY_S or (lasting and abs(ts - time) > _DAY_S):
            stall.now, stall.status_offset_s = ts, None
            return True
        return False

    def hear_status(self, ts: float) -> bool:
        """Like `hear`, for a source's status.

        That is on the wall clock even during a replay, so only the time between two counts.
        """
        time = self.time
        if time is None:
            return False
        stall = self.stall = self.stall or Stall()
        if stall.status_offset_s is None:
            stall.status_offset_s = time - ts
        if ts + stall.status_offset_s - time <= _STALLED_S:
            return False
        stall.now, stall.confirmed = ts + stall.status_offset_s, True
        return True

    def hold(self, event: Event) -> bool:
        """Keep a stray event aside. True if `jump` is now due."""
        self.held.append(storable(event))
        if carries_samples(event):
            if not self.run_steps or abs(event.ts - self.run_end) > AHEAD_S:
                self.run_start, self.run_end, self.run_steps = event.ts, event.ts, 1
            elif event.ts > self.run_end:
                self.run_end, self.run_steps = event.ts, self.run_steps + 1
                lasting = self.run_steps >= _RUN_STEPS and event.ts - self.run_start >= _RUN_S
                if lasting and self._gap_is_short() and self._is_whole_system():
                    return True
        return len(self.held) >= _MAX_HELD

    def is_confirmed_by(self, alert: Alert) -> bool:
        """Whether the alert belongs with the held samples, and so needs them."""
        if self.now is None or not self.run_steps or abs(alert.ts - self.run_end) > AHEAD_S:
            return False
        nearer = abs(alert.ts - self.run_end) < abs(alert.ts - self.now)
        return nearer and (self._gap_is_short() or self.run_steps >= _RUN_STEPS)

    def release(self, ts: float) -> list[Event]:
        """The held conditions and logs from near this time, which is now believed."""
        due: list[Event] = []
        held, self.held = self.held, []
        for event in held:
            near = not carries_samples(event) and abs(event.ts - ts) <= _DAY_S
            (due if near else self.held).append(event)
        return due

    def jump(self) -> tuple[list[Event], list[Refusal]]:
        """Move to the held samples' time. Returns those to apply, and those still astray."""
        if len(self.held) >= _MAX_HELD and not self._is_whole_system():
            # The run is remembered, so that the clock still follows it if it lasts.
            steps, refused = self.run_steps, self.refuse_held()
            self.run_steps = steps
            return [], refused
        self.advance(self.run_end)
        limit = self.run_end + AHEAD_S
        self.producers.keep_between(0.0, limit)
        due = [event for event in self.held if event.ts <= limit]
        self.held = [event for event in self.held if event.ts > limit]
        return due, self.refuse_held()

    def refuse_held(self) -> list[Refusal]:
        held, self.held, self.run_steps = self.held, [], 0
        return [self.refusal(event) for event in held]

    def refusal(self, event: Event) -> Refusal:
        offset_s = event.ts - (self.now or self.time or 0.0)
        side = "ahead of" if offset_s > 0 else "behind"
        reason = f"its time is {format_duration(offset_s)} {side} the samples around it"
        return Refusal(event, "mistimed", reason)

    def _gap_is_short(self) -> bool:
        return self.now is not None and abs(self.run_start - self.now) <= _DAY_S

    def _is_whole_system(self) -> bool:
        """Whether the held samples are the system carrying on, and not one producer's flood."""
        if self.run_steps >= _LONG_RUN_STEPS:
            return True
        if not self.run_steps or self.now is None:
            return False
        active = sum(ts >= self.now - AHEAD_S for ts in self.producers.latest.values())
        run = {
            producer_of(event)
            for event in self.held
            if carries_samples(event) and self.run_start - AHEAD_S <= event.ts <= self.run_end
        }
        return 2 * len(run) > active
