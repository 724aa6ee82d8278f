"""Spans from files, played in time with other events."""

import gzip
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TypeVar, cast

import numpy as np

from blamerank.consumer.errors import BlamerankError, InvalidEventError
from blamerank.consumer.events import Alert, Edge, Event, Log, Sample, SourceStatus
from blamerank.consumer.identity.aliases import Names
from blamerank.consumer.sources.traces.builder import Builder
from blamerank.consumer.sources.traces.documents import read_json
from blamerank.consumer.sources.traces.entities import Entities
from blamerank.consumer.sources.traces.fold import Fold
from blamerank.consumer.sources.traces.reporting import SOURCE
from blamerank.consumer.sources.traces.spans import NS, WAIT_S, Batch, pack, unpack

MAX_DOCUMENT_BYTES = 256 * 2**20
_PIECE_S = 5
_Item = TypeVar("_Item")


class SavedSpans:
    """Spans that came in any order, kept by time in a temporary file so that memory stays flat."""

    def __init__(self, names: Names) -> None:
        self.fold, self.builder = Fold(Entities(names)), Builder(names)
        self.count, self.first_s, self.last_s = 0, np.inf, 0.0
        self._file = TemporaryFile()  # noqa: SIM115
        self._pieces: dict[int, list[tuple[int, int]]] = {}  # by time: offsets and sizes
        self._times: list[int] = []  # of the pieces that are not folded yet, the latest first
        self._shown_s = -1  # the step that was last reported before its end

    def close(self) -> None:
        self._file.close()

    def read(self, path: Path) -> None:
        """Add a file's spans. A line that cannot be read is counted, unless no other can be."""
        count, problem = self.count, ""
        try:
            with path.open("rb") as raw:
                is_packed = raw.peek(2)[:2] == b"\x1f\x8b"
                stream = cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if is_packed else raw
                for number, document in _documents(stream):
                    try:
                        self.take(read_json(document, self.builder))
                    except InvalidEventError as error:
                        problem = problem or f"line {number}: {error}"
                        self.builder.rejected[f"whole lines, first {path.name}, {problem}"] += 1
        except (OSError, EOFError, zlib.error) as error:
            why = getattr(error, "strerror", None) or error
            raise BlamerankError(f"cannot read {path}: {why}") from None
        if self.count == count:
            why = problem or next(iter(self.builder.rejected), "it is empty")
            raise BlamerankError(f"{path} has no spans that can be used: {why}")

    def take(self, reading: Iterable[None]) -> None:
        """Run a reader that adds to `builder`."""
        for _ in reading:
            if self.builder.is_full:
                self._save(self.builder.take())
        self._save(self.builder.take())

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
            self._shown_s = self.fold.counted_s
            yield from self.fold.so_far(now_s)
        if warnings := left_out(self.builder.rejected + self.fold.left_out):
            yield SourceStatus(now_s, SOURCE, "up", warnings=warnings)

    def among(self, items: Iterable[_Item]) -> Iterator[_Item | Event]:
        """A recording's items, each after the spans that a running service would have counted."""
        for item in items:
            if isinstance(item, Sample | Log | Alert) or (isinstance(item, Edge) and item.kpis):
                yield from self.events_until(item.ts, whole=isinstance(item, Alert))
            if isinstance(item, Sample | Edge | SourceStatus):
                self.fold.entities.notice([item])
            yield item

    def _save(self, batch: Batch) -> None:
        if not len(batch.rows):
            return
        at = batch.rows["at"]
        self.count += len(at)
        self.first_s, self.last_s = min(self.first_s, at.min() / NS), max(self.last_s, at.max() / NS)
        piece = (at - 1) // (_PIECE_S * NS)
        order = np.argsort(piece, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(piece[order])) + 1):
            data = pack(batch.where(rows))
            place = self._file.seek(0, 2), self._file.write(data)
            self._pieces.setdefault(int(piece[rows[0]]) * _PIECE_S, []).append(place)

    def _load(self, places: list[tuple[int, int]]) -> Iterator[Batch]:
        for offset, size in places:
            self._file.seek(offset)
            yield unpack(self._file.read(size))


def left_out(reasons: Counter[str]) -> tuple[str, ...]:
    return tuple(f"{count:,} spans were left out: {why}" for why, count in (+reasons).items())


def _documents(stream: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Each line with its number; or the whole file, if it is one document spread over lines."""
    number = 0
    while line := stream.readline(MAX_DOCUMENT_BYTES):
        number += 1
        if line.strip().removeprefix(b"\xef\xbb\xbf") in (b"{", b"["):
            line += stream.read(MAX_DOCUMENT_BYTES)
        if len(line) >= MAX_DOCUMENT_BYTES:
            raise OSError(f"a document is over {MAX_DOCUMENT_BYTES:,} bytes; use one request a line")
        if line.strip():
            yield number, line
