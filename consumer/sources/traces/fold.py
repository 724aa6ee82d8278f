"""Where the pieces of traces meet: spans wait here until their step is over, in bounded memory."""

from collections import Counter

import numpy as np

from blamerank.consumer.events import Event
from blamerank.consumer.sources.traces.entities import Entities
from blamerank.consumer.sources.traces.examples import Examples
from blamerank.consumer.sources.traces.linking import trace_keys
from blamerank.consumer.sources.traces.measuring import Step
from blamerank.consumer.sources.traces.reporting import Reporter
from blamerank.consumer.sources.traces.spans import NO_SPANS, NS, ROW, STEP_S, Batch, Shape

HOLD_S = 60  # after a step, for the long requests that its spans are a part of
MAX_SPANS, MAX_SHAPES = 250_000, 20_000

THINNED = "there were too many, so only a sample of the traces was kept"
CROWDED = "they would have made too many series"
_MAX_HALVINGS = 32


class Fold:
    """`add` spans in any order, then `advance`. Steps end at multiples of `STEP_S`.

    The steps up to `counted_s` are taken to be reported already.
    """

    def __init__(self, entities: Entities, examples: Examples, counted_s: float = 0.0) -> None:
        self.entities, self.examples = entities, examples
        self.counted_s = int(counted_s) // STEP_S * STEP_S
        self.left_out = Counter[str]()  # spans, by reason
        self._reporter = Reporter(self.entities)
        self._batches: list[Batch] = []
        self._spans = self._shapes = 0  # in those
        self._complete_from = 0  # no span that counts before this is held any more
        self._is_running = bool(counted_s)  # the spans cover the next step from its start
        self._halvings = 0  # of the share of traces that is kept

    @property
    def has_news(self) -> bool:
        """Whether any span waits for its step to end."""
        return any((batch.rows["at"] > self.counted_s * NS).any() for batch in self._batches)

    def add(self, batch: Batch) -> None:
        """A repeat of a span counts once."""
        batch = self._thinned(batch, range(self._halvings))
        self._batches.append(batch)
        self._spans += len(batch.rows)
        self._shapes += len(batch.shapes)
        if self._spans > MAX_SPANS or self._shapes > 2 * MAX_SHAPES:
            self._make_room()

    def advance(self, until_s: float) -> list[Event]:
        """The events of the steps that end by this time."""
        events: list[Event] = []
        while self.counted_s + STEP_S <= until_s:
            held = self._held()
            if not len(held.rows):  # nothing is said of a time in which nobody sent spans
                self.counted_s, self._is_running = int(until_s) // STEP_S * STEP_S, False
                break
            first_s = (int(held.rows["at"].min()) - 1) // NS // STEP_S * STEP_S
            if first_s > self.counted_s:
                self.counted_s = min(first_s, int(until_s) // STEP_S * STEP_S)
                self._is_running = False
                continue
            end_s = self.counted_s + STEP_S
            step_s = STEP_S if self._is_running else None
            events += self._report(float(end_s), step_s)
            self.counted_s, self._is_running = end_s, True
            self._release(held, (end_s - HOLD_S) * NS)
            if self._halvings and self._spans < MAX_SPANS // 4 and self._shapes < MAX_SHAPES // 4:
                self._halvings -= 1
        self.left_out[CROWDED] += self._reporter.left_out
        self._reporter.left_out = 0
        return events

    def so_far(self, now_s: float) -> list[Event]:
        """The events of the step that is under way, without rates. It is counted later as usual."""
        too_few = self._is_running and now_s - self.counted_s < STEP_S / 3
        if too_few or now_s <= self.counted_s or not self.has_news:
            return []
        return self._report(now_s, None)

    def _report(self, end_s: float, step_s: float | None) -> list[Event]:
        held, start, end = self._held(), self.counted_s * NS, round(end_s * NS)
        # Most held spans are of traces that are over. A bitmap leaves out nearly all of those.
        slots, is_wanted = trace_keys(held.rows) >> np.uint64(44), np.zeros(2**20, np.bool_)
        is_wanted[slots[(held.rows["at"] > start) & (held.rows["at"] <= end)]] = True
        held = held.where(is_wanted[slots])
        step = Step(held, start, end, self._complete_from, self.entities)
        events = self._reporter.events(step, end_s, step_s)
        self.examples.keep(held, self._reporter.new_examples)
        return events

    def _held(self) -> Batch:
        """All the batches as one."""
        if len(self._batches) > 1:
            numbers: dict[Shape, int] = {}
            renumbered = []
            for rows, shapes in self._batches:
                new = np.array([numbers.setdefault(shape, len(numbers)) for shape in shapes], int)
                renumbered.append(new[rows["shape"]])
            rows = np.concatenate([batch.rows for batch in self._batches], dtype=ROW)
            rows["shape"] = np.concatenate(renumbered)
            self._hold(Batch(rows, list(numbers)))
        return self._batches[0] if self._batches else NO_SPANS

    def _hold(self, batch: Batch) -> None:
        self._batches, self._spans, self._shapes = [batch], len(batch.rows), len(batch.shapes)

    def _release(self, held: Batch, before: int) -> None:
        self._hold(held.where(held.rows["at"] > before))
        self._complete_from = max(self._complete_from, before)

    def _make_room(self) -> None:
        """Spans that are counted already go first. Then half the traces do, as often as needed."""
        if self._is_crowded():
            self._release(self._held(), self.counted_s * NS)
        while self._is_crowded() and self._halvings < _MAX_HALVINGS:
            self._hold(self._thinned(self._held(), range(self._halvings, self._halvings + 1)))
            self._halvings += 1
        if self._is_crowded():
            self.left_out[THINNED] += self._spans
            self._hold(NO_SPANS)

    def _is_crowded(self) -> bool:
        held = self._held()
        return len(held.rows) > MAX_SPANS * 0.8 or len(held.shapes) > MAX_SHAPES

    def _thinned(self, batch: Batch, bits: range) -> Batch:
        """The traces whose keys have none of these bits, each standing for those left out."""
        if not bits:
            return batch
        kept = batch.where(trace_keys(batch.rows) & np.uint64(sum(1 << bit for bit in bits)) == 0)
        kept.rows["weight"] *= 2 ** len(bits)
        self.left_out[THINNED] += len(batch.rows) - len(kept.rows)
        return kept
