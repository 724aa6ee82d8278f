"""What the rules go by: where each entity stands before any evidence is moved."""

from typing import NamedTuple

import numpy as np

from blamerank.scoring.compiled import Flags, Floats
from blamerank.scoring.detect.cluster import Signs
from blamerank.scoring.detect.series import Measurement
from blamerank.scoring.facts import COMPLAINS, NONE
from blamerank.scoring.grouped import any_by, max_by, min_by, sum_by
from blamerank.scoring.ledger import Ledger
from blamerank.scoring.parameters.metrics import Parameters
from blamerank.scoring.propagate.dependencies import Dependencies
from blamerank.scoring.propagate.explain import Explanation
from blamerank.scoring.propagate.nodes import Placement, blame_nodes
from blamerank.scoring.propagate.presumed import store_trouble, with_stores
from blamerank.scoring.ranker import RankerInput
from blamerank.scoring.signals import FAILING, SATURATED, SLOW, UNAVAILABLE


class Scene(NamedTuple):
    """Per entity unless said. Shares are from 0 to 1."""

    inputs: RankerInput
    seen: Measurement
    explanation: Explanation
    signs: Signs | None
    shown: Floats  # [role, entity]: the evidence of its own facts
    onsets: Floats  # the first of its stronger facts; infinity if it has none
    explained: Floats  # [SLOW or FAILING, entity]: the share that its callees account for
    victim: Floats  # the share of its latency or errors that callees or callers account for
    watched: Flags  # it has series of latency or errors
    affected: Flags  # its series moved, traffic aside
    troubled: Flags  # and that is more than what other services account for
    dependencies: Dependencies  # the call graph, and the hosts that new errors name
    store_trouble: Floats  # the evidence of a store that the troubled are presumed to use
    placement: Placement
    on_node: Floats  # the share of its trouble that its nodes account for


def scene_of(
    inputs: RankerInput,
    seen: Measurement,
    ledger: Ledger,
    found: Explanation,
    signs: Signs | None,
    p: Parameters,
) -> Scene:
    graph, size, shown, crossed = inputs.graph, inputs.graph.size, ledger.by_role(), found.crossings
    left = np.ones((3, size))
    for role in (SLOW, FAILING):
        np.multiply.at(left[role], graph.callers, 1.0 - crossed.explains[role])
    np.multiply.at(left[2], graph.callees, 1.0 - crossed.drag)
    victim = 1.0 - np.minimum(left[SLOW] * left[2], left[FAILING])
    suffering = shown[SLOW] + shown[FAILING] + shown[SATURATED] + shown[UNAVAILABLE]
    facts, own = ledger.facts, ledger.own
    strong = own > p.propagation.comparable * max_by(facts.entity, own, size)[facts.entity]
    nowhere = np.zeros(0, np.int64)
    scene = Scene(
        inputs,
        seen,
        found,
        signs,
        shown,
        min_by(facts.entity[strong], facts.onset[strong], size),
        1.0 - left[:2],
        victim,
        watched=(found.anomalies.watched[SLOW] | found.anomalies.watched[FAILING])[:size],
        affected=suffering >= p.propagation.visible,
        troubled=suffering * (1.0 - victim) >= p.propagation.visible,
        dependencies=Dependencies(size, graph.callers, graph.callees),
        store_trouble=store_trouble(inputs, shown, p),
        placement=Placement(nowhere, nowhere, np.zeros(0)),
        on_node=np.zeros(size),
    )
    if scene.store_trouble.any():
        out = (shown[UNAVAILABLE] > 0.0) | seen.exhausted
        users = scene.troubled & ~signs.cluster.is_node if signs else scene.troubled
        presumed = with_stores(scene.dependencies, scene.store_trouble, users, shown, out)
        scene = scene._replace(dependencies=presumed)
    if signs is None:
        return scene
    rows = np.flatnonzero((facts.named != NONE) & (ledger.own >= p.cluster.faded))
    rows = rows[signs.cluster.logs.by_host[facts.source[rows]]]
    dependencies = scene.dependencies.adding(facts.entity[rows], facts.named[rows])
    scene = scene._replace(dependencies=dependencies)
    placement = _placement(scene, signs, p)
    on_node = np.minimum(sum_by(placement.service, placement.explained, size), 1.0)
    return scene._replace(placement=placement, on_node=on_node)


def _placement(scene: Scene, signs: Signs, p: Parameters) -> Placement:
    """Marks the pods, services and nodes that show trouble, and asks whether it follows a node."""
    cluster, affected, dependencies = signs.cluster, scene.affected, scene.dependencies
    pods, of_pod = cluster.pods, cluster.pod_series.part
    hinted, worse = (
        any_by(of_pod, flags, len(pods.service)) & affected[pods.service] & (pods.node != NONE)
        for flags in (signs.replicas.hint, signs.replicas.worse)
    )
    # Several pods of one node that are each a little worse than their siblings are a hint too.
    worse_on = np.bincount(pods.node[worse], minlength=len(affected))
    hinted |= worse & (worse_on[pods.node] >= p.cluster.crowd)
    strained = affected & cluster.is_node
    # A pod that fails for what it takes has met its own limit, and not the node's.
    strained[pods.node[of_pod[signs.hogs & ~signs.conditions.sick[of_pod]]]] = True
    strained &= ~scene.seen.has_room
    # The edge rules blame callees that slow down together on their caller. They may share a node.
    innermost = affected & ~dependencies.uses_any(affected)
    # A dependency that has no series, and logs its trouble, is a better cause than a shared node.
    complains = (scene.shown[COMPLAINS] >= p.cluster.weak) & ~scene.watched
    roots = (scene.troubled | innermost) & ~dependencies.uses_any(complains)
    weight = signs.conditions.weight
    anomalies = scene.explanation.anomalies
    failing = (anomalies.certainty * anomalies.added)[FAILING, : len(affected)]
    # To take much is not to suffer.
    suffers = scene.shown[SLOW] + scene.shown[FAILING] >= p.propagation.visible
    is_hog = any_by(of_pod, signs.hogs, len(pods.service)) & ~signs.conditions.sick
    bystanders = any_by(pods.service, is_hog, len(affected)) & ~suffers
    sick = (signs.sick | hinted) & ~bystanders[pods.service]
    troubled, affected = roots & ~bystanders, affected & ~bystanders
    return blame_nodes(cluster, sick, strained, weight, troubled, affected, failing, p.cluster)
