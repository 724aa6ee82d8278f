"""A `System` as a checkpoint holds it, apart from the ring arrays."""

import msgspec

from blamerank.consumer.engine.state.changes import ChangeLog
from blamerank.consumer.engine.state.cluster import Cluster, SavedCluster
from blamerank.consumer.engine.state.history import History
from blamerank.consumer.engine.state.system import FiringAlert, System
from blamerank.consumer.engine.state.topology import Pair, Topology
from blamerank.consumer.engine.state.windows import Refused, SeriesKey, Windows
from blamerank.consumer.events import Change, EntityKind, KpiMeaning


class SavedSystem(msgspec.Struct):
    """Every field needs a default, so that checkpoints written before it still open.

    `series` lists the rows of the ring arrays, which follow this record in the checkpoint.
    """

    history: History = msgspec.field(default_factory=History)
    changes: list[Change] = []
    sources: dict[str, str | None] = {}
    homes: dict[str, str] = {}
    declared: list[Pair] = []
    by_source: dict[str, tuple[Pair, ...]] = {}
    last_seen: list[tuple[Pair, float]] = []
    series: list[SeriesKey] = []
    queries: list[tuple[SeriesKey, str]] = []
    refused: dict[str, Refused] = {}
    reads: list[Pair] = []
    source_warnings: dict[str, tuple[str, ...]] = {}
    cluster: SavedCluster | None = None
    kinds: dict[str, EntityKind] = {}
    addresses: dict[str, str] = {}
    meanings: dict[str, KpiMeaning] = {}
    unread: dict[str, tuple[str, ...]] = {}
    partial: list[str] = []
    firing: dict[str, FiringAlert] = {}


def save(system: System) -> SavedSystem:
    windows, topology = system.windows, system.topology
    return SavedSystem(
        history=system.history,
        changes=system.changes.changes,
        sources=system.sources,
        homes=system.homes,
        kinds=system.kinds,
        addresses=system.addresses,
        meanings=windows.meanings,
        unread=system.unread,
        partial=system.partial,
        firing=system.firing,
        declared=sorted(topology.declared),
        by_source=topology.by_source,
        last_seen=list(topology.last_seen.items()),
        series=list(windows.rows),
        queries=list(windows.queries.items()),
        refused=windows.refused,
        reads=sorted(topology.reads),
        source_warnings=system.source_warnings,
        cluster=system.cluster.save(),
    )


def restore(saved: SavedSystem) -> System:
    """The system with empty rings, in which row i is for `saved.series[i]`."""
    windows = Windows(saved.series)
    windows.queries, windows.refused = dict(saved.queries), saved.refused
    windows.meanings = saved.meanings
    return System(
        windows=windows,
        topology=Topology(
            set(saved.declared), saved.by_source, dict(saved.last_seen), set(saved.reads)
        ),
        changes=ChangeLog(saved.changes),
        history=saved.history,
        sources=saved.sources,
        homes=saved.homes,
        kinds=saved.kinds,
        addresses=saved.addresses,
        unread=saved.unread,
        partial=saved.partial,
        firing=saved.firing,
        source_warnings=saved.source_warnings,
        cluster=Cluster(saved.cluster),
    )
