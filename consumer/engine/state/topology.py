"""The call graph. Declared edges stay; observed ones age out."""

from collections.abc import Container

import msgspec

from blamerank.consumer.engine.limits import MAX_EDGES, LimitError

Pair = tuple[str, str]  # caller, callee


class Topology(msgspec.Struct):
    declared: set[Pair] = set()
    by_source: dict[str, tuple[Pair, ...]] = {}
    last_seen: dict[Pair, float] = {}
    reads: set[Pair] = set()  # the edges of kind `reads_from`; the others are `calls`
    version: int = 0  # moves whenever the set of edges does, or an edge's kind

    def __len__(self) -> int:
        return len(self.declared) + len(self.last_seen) + sum(map(len, self.by_source.values()))

    def declare(self, pair: Pair) -> None:
        if pair not in self.declared:
            self._make_room(1)
            self.declared.add(pair)

    def replace(self, source: str, pairs: tuple[Pair, ...]) -> None:
        """Set the edges that one source declares."""
        earlier = self.by_source.get(source, ())
        if pairs != earlier:
            self._make_room(len(pairs) - len(earlier))
            self.by_source[source] = pairs

    def observe(self, pair: Pair, ts: float) -> None:
        seen = self.last_seen.get(pair)
        if seen is None:
            self._make_room(1)
        if seen is None or ts > seen:
            self.last_seen[pair] = ts

    def mark_as_read(self, pair: Pair) -> None:
        """It stays so: a source that cannot tell the kinds apart says `calls` of every edge."""
        if pair not in self.reads:
            self.reads.add(pair)
            self.version += 1

    def evict(self, before: float, after: float, names: Container[str] = ()) -> None:
        """Forget the observed edges last seen outside this span, and those of these entities."""
        kept = {
            (caller, callee): ts
            for (caller, callee), ts in self.last_seen.items()
            if before <= ts <= after and caller not in names and callee not in names
        }
        self.version += len(kept) != len(self.last_seen)
        self.last_seen = kept
        if self.reads:
            self.reads &= self.permanent().union(kept)

    def permanent(self) -> set[Pair]:
        return self.declared.union(*self.by_source.values())

    def _make_room(self, added: int) -> None:
        if len(self) + added > MAX_EDGES:
            raise LimitError(f"over the limit of {MAX_EDGES:,} edges")
        self.version += 1
