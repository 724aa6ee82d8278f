"""An engine's whole state as bytes.

Format 3: the magic, the version and a CRC-32 of the rest (big-endian, 2 and 4 bytes), then one
zlib stream. That holds the length of a JSON document (8 bytes), the document, and the ring
arrays of every series, little-endian, in blocks of 256 series, timeline by timeline. Older formats
differ only in the document, which `migrations` brings up to date.
"""

import io
import struct
import zlib
from collections.abc import Iterator

import msgspec
import numpy as np
from isal import isal_zlib

from blamerank.consumer.engine import migrations
from blamerank.consumer.engine.engine import Engine, PastUse
from blamerank.consumer.engine.incidents.register import TrackerState
from blamerank.consumer.engine.settings import EngineSettings
from blamerank.consumer.engine.state.clock import Clock
from blamerank.consumer.engine.state.history import History
from blamerank.consumer.engine.state.saved import SavedSystem, restore, save
from blamerank.consumer.engine.timeline import Timeline
from blamerank.consumer.errors import CheckpointError, NewerFormatError

VERSION = 3

_MAGIC = b"blamerank"
_HEADER = struct.Struct(f">{len(_MAGIC)}sHI")
HEADER_BYTES = _HEADER.size
_BLOCK = 256  # keeps the copies small beside the rings themselves


class _SavedTimeline(msgspec.Struct):
    clock: Clock
    tracker: TrackerState
    system: SavedSystem


class _Document(msgspec.Struct):
    settings: EngineSettings
    live: _SavedTimeline
    past: _SavedTimeline | None = None
    past_use: PastUse = msgspec.field(default_factory=PastUse)


def dump(engine: Engine) -> bytes:
    out, checksum = io.BytesIO(), 0
    out.seek(HEADER_BYTES)
    for piece in body(engine):
        out.write(piece)
        checksum = zlib.crc32(piece, checksum)
    out.seek(0)
    out.write(header(checksum))
    return out.getvalue()


def body(engine: Engine) -> Iterator[bytes]:
    """All that follows the header, piece by piece, so that it need never be held whole."""
    packer = isal_zlib.compressobj(1)  # the same format as zlib's, several times as fast
    yield from map(packer.compress, _parts(engine))
    yield packer.flush()


def header(body_checksum: int) -> bytes:
    return _HEADER.pack(_MAGIC, VERSION, body_checksum)


def _parts(engine: Engine) -> Iterator[bytes]:
    live, *past = (
        _SavedTimeline(timeline.clock, timeline.tracker.state, save(timeline.system))
        for timeline in engine.timelines
    )
    if past:  # it shares the live history
        past[0].system.history = History()
    document = msgspec.json.encode(
        _Document(engine.settings, live, past[0] if past else None, engine.past_use)
    )
    yield len(document).to_bytes(8) + document
    for timeline in engine.timelines:
        windows = timeline.system.windows
        rows = list(windows.rows.values())
        for start in range(0, len(rows), _BLOCK):
            for array in windows.rings:
                block = array[rows[start : start + _BLOCK]]
                yield block.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()


def load(data: bytes) -> Engine:
    """Raises `CheckpointError` if it is damaged, or `NewerFormatError` if it is too new."""
    if len(data) < _HEADER.size or not data.startswith(_MAGIC):
        raise CheckpointError("it is not a blamerank checkpoint")
    _, version, checksum = _HEADER.unpack_from(data)
    if version > VERSION:
        raise NewerFormatError(
            f"it has format {version}, and this release reads up to {VERSION}: upgrade blamerank"
        )
    body = memoryview(data)[_HEADER.size :]
    if version < 1 or zlib.crc32(body) != checksum:
        raise CheckpointError("it is damaged: its checksum does not match")
    try:
        return _read_engine(_Inflater(body), version)
    except (zlib.error, LookupError, TypeError, ValueError, msgspec.MsgspecError) as error:
        raise CheckpointError(f"it is damaged: {error}") from None


class _Inflater:
    """Reads a zlib stream piece by piece, so that the whole is never in memory."""

    def __init__(self, body: memoryview) -> None:
        self._body, self._stream = body, zlib.decompressobj()

    def read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            chunk = self._stream.unconsumed_tail
            if not chunk:
                chunk, self._body = bytes(self._body[: 2**18]), self._body[2**18 :]
            more = self._stream.decompress(chunk, size - len(data))
            if not (more or chunk) or (self._stream.eof and len(data) + len(more) < size):
                raise ValueError("it ends early")
            data += more
        return data


def _read_engine(stream: _Inflater, version: int) -> Engine:
    document = migrations.upgrade(stream.read(int.from_bytes(stream.read(8))), version)
    saved = msgspec.json.decode(document, type=_Document)
    live = _read_timeline(stream, saved.settings, saved.live)
    engine = Engine(live=live)
    if saved.past is not None:
        engine.past = _read_timeline(stream, saved.settings, saved.past)
        engine.past.system.history, engine.past_use = live.system.history, saved.past_use
    return engine


def _read_timeline(stream: _Inflater, settings: EngineSettings, saved: _SavedTimeline) -> Timeline:
    system = restore(saved.system)
    count = len(system.windows.rows)
    for start in range(0, count, _BLOCK):
        for array in system.windows.rings:
            block = array[start : min(start + _BLOCK, count)]
            stored = np.frombuffer(stream.read(block.nbytes), array.dtype.newbyteorder("<"))
            block[:] = stored.reshape(block.shape)
    return Timeline(settings, system, saved.clock, saved.tracker)
