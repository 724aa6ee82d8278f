"""Spans from files, played in time with other events."""

import gzip
import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple, TypeVar, cast

import numpy as np

from blamerank.consumer.errors import BlamerankError, InvalidEventError, SourceError
from blamerank.consumer.events import Alert, Edge, Event, Log, Sample, SourceStatus
from blamerank.consumer.identity.aliases import Names
from blamerank.consumer.sources.traces.builder import Builder
from blamerank.consumer.sources.traces.documents import read_json
from blamerank.consumer.sources.traces.entities import Entities
from blamerank.consumer.sources.traces.examples import Examples
from blamerank.consumer.sources.traces.fold import Fold
from blamerank.consumer.sources.traces.spans import NS, SOURCE, STEP_S, WAIT_S, Batch, pack, unpack
from blamerank.consumer.sources.traces.stores import TraceStore

MAX_DOCUMENT_BYTES = 256 * 2**20
_PIECE_S = 5
_Item = TypeVar("_Item")


class _Piece(NamedTuple):
    offset: int
    size: int
    spans: int


class SavedSpans:
    """Spans that came in any order, kept by time in a temporary file so that memory stays flat."""

    def __init__(self, names: Names) -> None:
        self.fold, self.builder = Fold(Entities(names), Examples()), Builder(names)
        self.count, self.first_s, self.last_s = 0, math.inf, 0
        self._notes: list[str] = []  # warnings about where they came from
        self._file = TemporaryFile()  # noqa: SIM115
        self._pieces: dict[int, list[_Piece]] = {}  # by when they begin
        self._times: list[int] = []  # of the pieces that are not folded yet, the latest first
        self._damaged: dict[Path, str] = {}  # each file's first problem
        self._shown_s = -1  # the step that was last reported before its end

    @property
    def warnings(self) -> tuple[str, ...]:
        lost = self.builder.rejected + self.fold.left_out
        counted = (f"{count:,} spans were left out: {why}" for why, count in lost.items())
        return *self._notes, *self._damaged.values(), *counted

    def close(self) -> None:
        self._file.close()

    def read(self, path: Path) -> None:
        """Add the spans of a file, or of a folder's files.

        A line that cannot be read is counted, unless no other can be.
        """
        count = self.count
        files = sorted(it for it in path.glob("[!.]*") if it.is_file()) if path.is_dir() else [path]
        for file in files:
            self._read_file(file)
        if self.count == count:
            why = next(iter(self._damaged.values() or self.builder.rejected), "it is empty")
            raise BlamerankError(f"{path} has no spans that can be used: {why}")

    async def fetch(
        self, store: TraceStore, end_s: float, progress: Callable[[float], None]
    ) -> None:
        """Add a store's spans from before this time. If it fails, that is among the `warnings`."""
        last = math.ceil(end_s)
        starts = range(last - store.config.backfill_s, last, STEP_S)
        async with store.client:
            try:
                for done, start in enumerate(starts):
                    progress(done / len(starts))
                    async for batch in store.search(start, min(start + STEP_S, last)):
                        # Only a few of the spans that ended earlier belong to these traces.
                        self.add(batch.where(batch.rows["at"] > starts[0] * NS))
            except SourceError as error:
                self._notes.append(f"{store.name} cannot be read: {error}")
        self._notes += [store.cut_warning] if store.is_cut else []
        self.builder.rejected += store.builder.rejected

    def _read_file(self, path: Path) -> None:
        try:
            with path.open("rb") as raw:
                is_packed = raw.peek(2)[:2] == b"\x1f\x8b"
                stream = cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if is_packed else raw
                for number, document in _documents(stream):
                    try:
                        self._take(read_json(document, self.builder))
                    except InvalidEventError as error:
                        self._damaged.setdefault(path, f"line {number} of {path.name} is {error}")
        except EOFError:  # as is a file that is still being written
            self._damaged.setdefault(path, f"{path.name} is cut short")
        except (OSError, zlib.error) as error:
            why = getattr(error, "strerror", None) or error
            raise BlamerankError(f"cannot read {path}: {why}") from None

    def _take(self, reading: Iterable[None]) -> None:
        for _ in reading:
            if self.builder.is_full:
                self.add(self.builder.take())
        self.add(self.builder.take())

    def events_until(self, now_s: float, whole: bool = False) -> Iterator[Event]:
        """What is new by then. With `whole`, nothing waits for spans that end later."""
        self._times = self._times or sorted(self._pieces, reverse=True)
        while self._times and self._times[-1] + _PIECE_S <= now_s:
            piece_s = self._times.pop()
            yield from self.fold.advance(piece_s - WAIT_S)
            for batch in self._load(self._pieces.pop(piece_s)):
                self.fold.add(batch)
        if not whole:
            yield from self.fold.advance(now_s - _PIECE_S - WAIT_S)
            return
        # The fold takes a span once, however often it is added.
        if self._times and self._times[-1] < now_s:
            for batch in self._load(self._pieces[self._times[-1]]):
                self.fold.add(batch.where(batch.rows["at"] <= round(now_s * NS)))
        yield from self.fold.advance(now_s)
        if self._shown_s != self.fold.counted_s:
            early = self.fold.so_far(now_s)
            self._shown_s = self.fold.counted_s if early else -1
            yield from early
        if self.warnings:
            yield SourceStatus(now_s, SOURCE, "up", warnings=self.warnings)

    def among(self, items: Iterable[_Item]) -> Iterator[_Item | Event]:
        """A recording's items, each after the spans that a running service would have counted."""
        for item in items:
            if isinstance(item, Sample | Log | Alert) or (isinstance(item, Edge) and item.kpis):
                yield from self.events_until(item.ts, whole=isinstance(item, Alert))
            if isinstance(item, Sample | Edge | SourceStatus):
                self.fold.entities.notice([item])
            yield item

    def keep_between(self, start_s: float, end_s: float) -> int:
        """Leave out the spans of other times. Returns about how many are left."""
        self._pieces = {at: it for at, it in self._pieces.items() if start_s <= at < end_s}
        return sum(piece.spans for pieces in self._pieces.values() for piece in pieces)

    def add(self, batch: Batch) -> None:
        if not len(batch.rows):
            return
        at = batch.rows["at"]
        self.count += len(at)
        self.first_s, self.last_s = (
            min(self.first_s, int(at.min()) / NS),
            max(self.last_s, math.ceil(at.max() / NS)),
        )
        piece = (at - 1) // (_PIECE_S * NS)
        order = np.argsort(piece, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(piece[order])) + 1):
            data = pack(batch.where(rows))
            place = _Piece(self._file.seek(0, 2), self._file.write(data), len(rows))
            self._pieces.setdefault(int(piece[rows[0]]) * _PIECE_S, []).append(place)

    def _load(self, places: list[_Piece]) -> Iterator[Batch]:
        for offset, size, _ in places:
            self._file.seek(offset)
            yield unpack(self._file.read(size))


def with_spans(
    items: Iterable[_Item], paths: Sequence[Path], names: Names
) -> Iterator[_Item | Event]:
    """A recording's items, with the events of these files' spans among them."""
    if not paths:
        yield from items
        return
    with closing(SavedSpans(names)) as spans:
        for path in paths:
            spans.read(path)
        yield from spans.among(items)


def _documents(stream: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Each line with its number; or the whole file, if it is one document spread over lines."""
    number = 0
    while line := stream.readline(MAX_DOCUMENT_BYTES):
        number += 1
        if line.strip().removeprefix(b"\xef\xbb\xbf") in (b"{", b"["):
            line += stream.read(MAX_DOCUMENT_BYTES)
        if len(line) >= MAX_DOCUMENT_BYTES:
            raise OSError(
                f"a document is over {MAX_DOCUMENT_BYTES:,} bytes; use one request a line"
            )
        if line.strip():
            yield number, line
