"""`PREFIX:spans`: where every worker leaves the spans it receives, for the leader to fold.

It is no part of the log. It holds a minute and a half of spans in a compact form, so that a new
leader can fold the steps that the last one did not.
"""

from collections.abc import AsyncIterator

from blamerank.consumer.sources.traces.spans import Batch, unpack
from blamerank.consumer.streams.store import Store

KEPT_S = 90
BUDGET_BYTES, BUDGET_S = 3 * 2**20, 15
_FORMAT = b"v1"  # the entries' field; those of another release are passed over
_ENTRIES_PER_READ = 20

# KEYS: spans, budget. ARGV: a packed batch. Returns whether it was taken.
_OFFER = f"""#!lua
local used = tonumber(redis.call('GET', KEYS[2])) or 0
local oldest = (redis.call('TIME')[1] - {KEPT_S}) .. '000'
if used == 0 then redis.call('SET', KEYS[2], 0, 'EX', {BUDGET_S}) end
if used >= {BUDGET_BYTES} then
  if used < 2^40 then  -- the leader is told once
    redis.call('INCRBY', KEYS[2], '1099511627776')
    redis.call('XADD', KEYS[1], '*', 'refused', 1)
  end
  return 0
end
redis.call('XADD', KEYS[1], 'MINID', oldest, '*', '{_FORMAT.decode()}', ARGV[1])
redis.call('INCRBY', KEYS[2], #ARGV[1])
redis.call('EXPIRE', KEYS[1], {KEPT_S})
return 1
"""


async def offer(store: Store, packed: bytes) -> bool:
    """Store a batch, unless the budget is spent. Returns whether it was stored."""
    keys = store.keys
    return bool(await store.redis.eval(_OFFER, 2, keys.spans, keys.span_budget, packed))


class SpanReader:
    def __init__(self, store: Store) -> None:
        self._store, self._after = store, b"-"

    async def read(self) -> AsyncIterator[Batch | None]:
        """The batches since the last call, and None where some were refused."""
        redis, key = self._store.redis, self._store.keys.spans
        while entries := await redis.xrange(key, self._after, count=_ENTRIES_PER_READ):
            for entry_id, fields in entries:
                self._after = b"(" + entry_id
                if _FORMAT in fields:
                    yield unpack(fields[_FORMAT])
                elif b"refused" in fields:
                    yield None
