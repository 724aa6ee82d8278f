"""A compiled scan of OTLP's protobuf, which reads ids and times and no text.

It gives each span a signature: a hash of all that `activity_of` and `weight_of` would be told.
So only one span of each signature has to be decoded and described in Python.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from blamerank.consumer.sources.traces.conventions import WANTED
from blamerank.consumer.sources.traces.spans import CLIENT, CONSUMER, SERVER
from blamerank.scoring.compiled import Ints, jitable, kernel

Bytes = NDArray[np.uint8]

# The columns of what is found of each span. It and its resource are ranges of the body.
FROM, TO, RESOURCE_FROM, RESOURCE_TO, SIGNATURE, START, END, FLAW = range(8)
SOUND, DAMAGED, BAD_ID = range(3)
_BYTES_PER_SCAN = 2**20
_SEED, _PRIME = 0x0BF29CE484222325, 0x100000001B3  # FNV-1a, which wraps around
_SERVING, _CALLING, _URL, _PATH, _ROUTE = (1 << bit for bit in range(5))
_SLASH, _COMMA, _SEMICOLON = b"/,;"
_T, _H, _COLON = b"th:"
_widen: Any = np.int64  # a kernel would otherwise compute with unsigned bytes
_ERROR = 2  # a status code


class Keys(NamedTuple):
    """The attributes that are read: each key's hash, and flags for how it is used."""

    hashes: Ints
    uses: Ints


def wanted_keys() -> Keys:
    uses: dict[int, int] = {}
    for kind, use in ((SERVER, _SERVING), (CLIENT, _CALLING)):
        for key, field in WANTED[kind].items():
            hashed = _SEED
            for byte in key.encode():
                hashed = ((hashed ^ byte) * _PRIME + 2**63) % 2**64 - 2**63
            special = {"url": _URL, "path": _PATH, "route": _ROUTE}.get(field, 0)
            uses[hashed] = uses.get(hashed, 0) | use | special
    return Keys(np.array(list(uses)), np.array(list(uses.values())))


@kernel
def scan(data: Bytes, place: Ints, keys: Keys, ids: Bytes, found: Ints) -> int:
    """Fill rows of `ids` and `found` with the next spans. Returns how many, or -1 for damage.

    `place` starts as five zeros, and is where the next call goes on. Its first item reaches the
    length of `data` at the end.
    """
    at, scope_end, group_end, resource_from, resource_to = place[:5]
    count, pause_at = 0, at + _BYTES_PER_SCAN
    while at < min(len(data), pause_at) and count < len(found):
        end = scope_end if at < scope_end else group_end if at < group_end else len(data)
        tag, first, last = _field(data, at, end)
        if tag < 0:
            return -1
        if at < scope_end:
            if tag == 2 << 3 | 2:
                found[count, :] = 0
                found[count, FROM], found[count, TO] = first, last
                found[count, RESOURCE_FROM], found[count, RESOURCE_TO] = resource_from, resource_to
                found[count, FLAW] = _span(data, first, last, keys, ids[count], found[count])
                count += 1
        elif at < group_end:
            if tag == 2 << 3 | 2:
                scope_end, last = last, first
        elif tag == 1 << 3 | 2:
            resource_from, resource_to = _inner(data, first, last, 1 << 3 | 2)
            group_end, last = last, first
        at = last
    place[0], place[1], place[2] = at, scope_end, group_end
    place[3], place[4] = resource_from, resource_to
    return count


@jitable
def _span(data: Bytes, at: int, end: int, keys: Keys, ids: Bytes, found: Ints) -> int:
    """Returns its flaw."""
    ids[:] = 0
    always = serving = calling = path = events = _SEED
    kind, sizes, failed, has_route = 0, 0, False, False
    while at < end:
        tag, first, at = _field(data, at, end)
        if tag < 0:
            return DAMAGED
        if tag == 1 << 3 | 2 or tag == 2 << 3 | 2 or (tag == 4 << 3 | 2 and at > first):
            number = tag >> 3  # the trace's id, the span's, or its parent's
            offset, size = (0, 16) if number == 1 else (16, 8) if number == 2 else (24, 8)
            if at - first != size:
                return BAD_ID
            for byte in range(size):
                ids[offset + byte] = data[first + byte]
            sizes |= number
        elif tag == 3 << 3 | 2:
            always = _hash_threshold(data, first, at, always)
        elif tag == 5 << 3 | 2:
            always = _hash(data, first, at, always ^ tag)
        elif tag == 6 << 3:
            kind = _varint(data, first, at)[0]
        elif tag == 7 << 3 | 1 or tag == 8 << 3 | 1:
            time = 0
            for byte in range(8):
                time |= _widen(data[first + byte]) << 8 * byte
            found[START if tag >> 3 == 7 else END] = time
        elif tag == 9 << 3 | 2:
            key_from, key_to = _inner(data, first, at, 1 << 3 | 2)
            key, use = _hash(data, key_from, key_to, _SEED), 0
            for known in range(len(keys.hashes)):
                use |= keys.uses[known] if keys.hashes[known] == key else 0
            if use:
                value_from, value_to = _inner(data, first, at, 2 << 3 | 2)
                if use & _URL:
                    value_from, value_to = _origin(data, value_from, value_to)
                value = _hash(data, value_from, value_to, key)
                has_route |= use & _ROUTE != 0
                if use & _PATH:
                    path = (path ^ value) * _PRIME
                elif use & _SERVING:
                    serving = (serving ^ value) * _PRIME
                if use & _CALLING:
                    calling = (calling ^ value) * _PRIME
        elif tag == 11 << 3 | 2:  # an event, less its time
            events = _hash(data, first + 9 * (at - first > 9 and data[first] == 9), at, events)
        elif tag == 15 << 3 | 2:
            code_from, code_to = _inner(data, first, at, 3 << 3)
            failed = _varint(data, code_from, code_to)[0] == _ERROR
            always = _hash(data, first, at, always ^ tag)
    said = calling if CLIENT <= kind <= CONSUMER else 0
    if kind == SERVER:
        said = serving if has_route else serving * _PRIME ^ path
    found[SIGNATURE] = ((always * _PRIME ^ said) * _PRIME ^ events * failed) * _PRIME + kind
    return SOUND if sizes & 3 == 3 else BAD_ID


@jitable
def _field(data: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """The tag of the field at `at`, or -1 if it is damaged; and the range of its value."""
    tag, first = _varint(data, at, end)
    wire_type, size = tag & 7, -1
    if wire_type == 2:
        size, first = _varint(data, first, end)
    elif wire_type == 0:
        size = _varint(data, first, end)[1] - first
    elif wire_type == 1 or wire_type == 5:
        size = 8 if wire_type == 1 else 4
    if tag < 8 or not 0 <= size <= end - first:
        return -1, end, end
    return tag, first, first + size


@jitable
def _varint(data: Bytes, start: int, end: int) -> tuple[int, int]:
    """The number at `start`, and where the next thing begins: past `end`, if it is cut short."""
    value = 0
    for at in range(start, min(end, start + 10)):
        value |= _widen(data[at] & 0x7F) << 7 * (at - start)
        if data[at] < 0x80:
            return value, at + 1
    return -1, end + 1


@jitable
def _inner(data: Bytes, at: int, end: int, wanted: int) -> tuple[int, int]:
    """The range of a message's field, which is empty if it has none."""
    while at < end:
        tag, first, at = _field(data, at, end)
        if tag == wanted:
            return first, at
    return end, end


@jitable
def _origin(data: Bytes, start: int, end: int) -> tuple[int, int]:
    """Of a value that holds a URL: the part before its path."""
    start, end = _inner(data, start, end, 1 << 3 | 2)
    slashes = 0
    for at in range(start, end):
        slashes += data[at] == _SLASH
        if slashes == 3:
            return start, at
    return start, end


@jitable
def _hash_threshold(data: Bytes, start: int, end: int, hashed: int) -> int:
    """The rest of a trace state differs from trace to trace."""
    inside = False
    for at in range(start + 2, end):
        inside |= data[at - 2] == _T and data[at - 1] == _H and data[at] == _COLON
        inside &= data[at] != _COMMA and data[at] != _SEMICOLON
        if inside:
            hashed = (hashed ^ _widen(data[at])) * _PRIME
    return hashed


@jitable
def _hash(data: Bytes, start: int, end: int, hashed: int) -> int:
    for at in range(start, end):
        hashed = (hashed ^ _widen(data[at])) * _PRIME
    return hashed
