"""Feeds stream entries to an engine, in the same way live, in recovery and for a recording."""

from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, field
from time import monotonic

from blamerank.consumer.engine.engine import Engine
from blamerank.consumer.engine.incidents.fallbacks import lone_lead
from blamerank.consumer.engine.limits import Refusal
from blamerank.consumer.events import Alert, Event
from blamerank.consumer.leads import Lead
from blamerank.consumer.sources.decode import Decoder
from blamerank.consumer.streams.entries import Batch, Entry
from blamerank.consumer.streams.keys import START
from blamerank.consumer.streams.replay.dead import Dead
from blamerank.consumer.streams.replay.engine_thread import on_engine_thread

# A step ends after an entry that gave a lead, and within an entry at either of these. So an entry
# with thousands of alerts neither holds back the first one's lead nor keeps them all in memory.
_STEP_S = 0.25
_STEP_LEADS = 100
_CRASHED = "it crashed the engine"
_CRASHED_ON_ALERT = "blamerank crashed on this alert"


@dataclass
class Step:
    """What a stretch of the log gave, to be committed at once."""

    ids: list[bytes] = field(default_factory=list)  # the entries that it finished
    stopped_at: bytes = b""  # if it ended within an entry, the mark of the next event
    leads: list[tuple[bytes, Lead]] = field(default_factory=list)  # with the entry behind each
    dead: list[Dead] = field(default_factory=list)
    events: int = 0

    def add(self, entry_id: bytes, outputs: Sequence[Lead | Refusal]) -> None:
        for output in outputs:
            if isinstance(output, Refusal):
                self.dead.append(Dead.of_event(entry_id, output.cause, output.reason, output.event))
            else:
                self.leads.append((entry_id, output))


class EngineCrashError(Exception):
    """The engine raised, so its state cannot be trusted. `mark` names what to skip next time."""

    def __init__(self, mark: bytes) -> None:
        self.mark = mark
        super().__init__(f"entry {mark.decode()} crashed the engine")


def mark_of(entry_id: bytes, index: int) -> bytes:
    """A mark names one event of an entry as `ID/INDEX`, or a whole entry by its id."""
    return b"%s/%d" % (entry_id, index)


class Journal:
    """An engine and its place in the log: `at` is the id of the last entry applied."""

    def __init__(
        self, engine: Engine, decoder: Decoder, skipped: set[bytes], at: bytes = START
    ) -> None:
        self.engine, self.skipped, self.at = engine, skipped, at
        self.bytes_read = 0
        self._decode = decoder.decode

    def events_in(self, entry_id: bytes, entry: Entry) -> tuple[Sequence[Event], Dead | None]:
        """The entry's valid events, and the dead letter for the rest of it."""
        if not isinstance(entry, bytes):
            self.bytes_read += max(entry.size, len(entry.start))
            return (), Dead.unusable(entry_id, entry)
        self.bytes_read += len(entry)
        if self.skipped and entry_id in self.skipped:
            return (), Dead.of_entry(entry_id, "crash", "reading it crashed the worker", entry)
        events, reasons = self._decode(entry, entry_id)
        return events, Dead.invalid(entry_id, reasons, entry) if reasons else None

    async def play(
        self, batch: Batch, resume_at: bytes = b"", event_by_event: bool = False
    ) -> AsyncIterator[Step]:
        """Apply a batch on the engine's thread, step by step.

        `resume_at` is where the last committed step stopped: the events before it are applied
        without their outputs. With `event_by_event`, a step ends before every event.
        """
        steps = self._steps(batch, resume_at, event_by_event)
        while self.at != batch.ids[-1]:
            yield await on_engine_thread(next, steps)

    async def catch_up(self, batches: AsyncIterator[Batch]) -> None:
        """Apply what is already committed, and drop the leads: they were published then."""
        async for batch in batches:
            async for _ in self.play(batch):
                pass

    def _without_engine(self, event: Event) -> list[Lead]:
        """An alert that crashed the engine still gets a lead."""
        profile = self.engine.settings.profile
        return lone_lead(event, profile, _CRASHED_ON_ALERT) if isinstance(event, Alert) else []

    def _steps(self, batch: Batch, resume_at: bytes, event_by_event: bool) -> Iterator[Step]:
        apply, events_in, skipped = self.engine.apply, self.events_in, self.skipped
        resumed_id, _, resumed_index = resume_at.partition(b"/")
        step_s = -1.0 if event_by_event else _STEP_S
        step, step_ends = Step(), monotonic() + step_s
        for entry_id, entry in zip(*batch, strict=True):
            try:
                events, dead = events_in(entry_id, entry)
            except Exception as error:
                raise EngineCrashError(entry_id) from error
            committed = int(resumed_index) if entry_id == resumed_id else 0
            for index, event in enumerate(events):
                if monotonic() >= step_ends and index >= committed:
                    step.stopped_at = mark_of(entry_id, index)
                    yield step
                    step, step_ends = Step(), monotonic() + step_s
                if skipped and mark_of(entry_id, index) in skipped:
                    if index >= committed:
                        step.dead.append(Dead.of_event(entry_id, "crash", _CRASHED, event))
                        step.add(entry_id, self._without_engine(event))
                    continue
                try:
                    outputs = apply(event)
                except Exception as error:
                    raise EngineCrashError(mark_of(entry_id, index)) from error
                if outputs and index >= committed:
                    step.add(entry_id, outputs)
                    if len(step.leads) >= _STEP_LEADS:
                        step_ends = 0.0
            self.at = entry_id
            step.ids.append(entry_id)
            step.events += len(events)
            if dead:
                step.dead.append(dead)
            if step.leads:
                yield step
                step, step_ends = Step(), monotonic() + step_s
        yield step
