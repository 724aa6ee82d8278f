"""The log templates that may bear on one alert, as a ranker's arrays."""

import numpy as np

from blamerank.consumer.engine.state.cluster import Cluster
from blamerank.consumer.engine.state.layout import Layout
from blamerank.consumer.engine.state.log_counts import FINE_BINS, FINE_S
from blamerank.consumer.engine.state.logs import LogStore, Template
from blamerank.consumer.engine.state.peers import peers_of
from blamerank.consumer.identity.known import Known
from blamerank.consumer.logs.levels import SEVERITY
from blamerank.scoring.cluster_input import Logs
from blamerank.scoring.compiled import Floats
from blamerank.scoring.facts import NONE
from blamerank.scoring.grouped import flags, floats, ints
from blamerank.scoring.parameters.cluster import ClusterParameters

MAX_TEMPLATES_WEIGHED = 200  # for one alert; those that grew the most
_LOOKS_BACK_S = (60.0, 300.0, 900.0, 2700.0)  # before the alert, for a template's growth
_LEAST_BASELINE = 0.25  # of the time watched
_YOUNG_S = 900.0
_DAY_S, _SAME_TIME_S = 86400.0, 1800.0
_WARM_UP_S = ClusterParameters().warm_up_s


def grown_templates(
    layout: Layout, known: Known, names: list[str], began: float, now: float
) -> tuple[list[Template], Logs, list[str]]:
    """In a fixed order, with the arrays that run parallel to them.

    Also returns the entities' `names`, followed by the outside hosts that the templates name.
    """
    cluster, store, index = layout.cluster, layout.cluster.logs, layout.index
    firsts, lasts = zip((np.inf, -np.inf), *store.watched.values(), strict=True)
    first, last = min(firsts), max(lasts)
    templates = [t for t in _grown(store, first, began, now) if t.service in index]
    templates.sort(key=lambda t: (t.service, t.text, t.hosts, t.first_seen))
    peers = peers_of(templates, known, layout.callees_of)
    if hosts := {peer.name for peer in peers if peer.name and peer.name not in index}:
        names = names + sorted(hosts.difference(names[len(index) :]))
        index = index | {name: i for i, name in enumerate(names[len(index) :], len(index))}
    bins = (now // FINE_S - np.arange(FINE_BINS)[::-1]) * FINE_S
    yesterday = store.before(now - _DAY_S - _SAME_TIME_S, now - _DAY_S + _SAME_TIME_S)
    logs = Logs(
        writer=ints([index[template.service] for template in templates]),
        named=ints([index.get(peer.name or "", NONE) for peer in peers]),
        by_host=flags([peer.by_host for peer in peers]),
        outbound=flags([peer.outbound for peer in peers]),
        warming=flags([_is_start_up(cluster, template) for template in templates]),
        from_cluster=flags([template.origin == "kubernetes" for template in templates]),
        severity=ints([SEVERITY[t.level] - SEVERITY["warning"] for t in templates]),
        first=floats([template.first_seen - now for template in templates]),
        last=floats([min(template.last_seen - now, 0.0) for template in templates]),
        counts=_counts(store, templates, bins[0]),
        yesterday=yesterday[ints([template.row for template in templates])],
        bins=bins - now,
        watched=(first - now, last - now),
    )
    return templates, logs, names


def _grown(store: LogStore, watched: float, began: float, now: float) -> list[Template]:
    """The warnings and errors that are new or much more frequent lately. A sieve, not a verdict."""
    table = store.table()
    if not table.templates:
        return []
    watched = max(watched, now - FINE_S * FINE_BINS)
    total = store.since(watched, now)
    # One that began with the logs has no baseline. It ranks below those known to have grown.
    growth = np.log1p(total * (table.first_seen > began - _YOUNG_S)) / 100.0
    earliest = watched + max(_LEAST_BASELINE * (began - watched), 2 * FINE_S)
    for start in {max(began - back_s, earliest) for back_s in _LOOKS_BACK_S}:
        lately = store.since(start, now)
        usual = (total - lately) * max(now - start, 0.0) / (start - watched)
        chance = 3.0 * np.sqrt(np.maximum(usual, 0.0))
        growth = np.maximum(growth, np.log((lately + 1.0) / (2.0 * usual + chance + 1.0)))
    growth *= (table.severity >= SEVERITY["warning"]) * (table.severity - 1.0)
    rows = np.flatnonzero((growth > 0.0) & (table.first_seen <= now))
    rows = rows[np.argsort(-growth[rows], kind="stable")[:MAX_TEMPLATES_WEIGHED]]
    return [table.templates[row] for row in rows.tolist()]


def _counts(store: LogStore, templates: list[Template], first_bin: float) -> Floats:
    """[template, bin]. The store's bins end at each template's own last line."""
    counts = np.zeros((len(templates), FINE_BINS))
    for row, template in zip(counts, templates, strict=True):
        starts, lines = store.series(template)
        shift = round((first_bin - starts[0]) / FINE_S)
        if 0 <= shift < FINE_BINS:
            row[: FINE_BINS - shift] = lines[shift:]
        elif -FINE_BINS < shift < 0:
            row[-shift:] = lines[:shift]
    return counts


def _is_start_up(cluster: Cluster, template: Template) -> bool:
    """Whether each pod that wrote it did so only while warming up."""
    workload = cluster.instances.workloads.get(template.service)
    if workload is None or not template.pods:
        return False
    return all(
        name in workload.pods and lines.last_seen - workload.pods[name].born < _WARM_UP_S
        for name, lines in template.pods.items()
    )
