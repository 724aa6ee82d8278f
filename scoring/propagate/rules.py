"""The rules that move evidence from victims to their causes. `RULES` runs them in order."""

from collections.abc import Callable

import numpy as np

from blamerank.scoring.compiled import Flags, Floats, Ints
from blamerank.scoring.facts import COMPLAINS, CONTEXT, EXITS, NONE, REASONS, ROLES, UNEVEN
from blamerank.scoring.grouped import any_by, best_by, max_by, ramp
from blamerank.scoring.ledger import Ledger
from blamerank.scoring.parameters.metrics import Parameters
from blamerank.scoring.parameters.roles import EXPLAINS, EXPLICABLE
from blamerank.scoring.propagate.dependencies import Dependencies
from blamerank.scoring.propagate.scene import Scene
from blamerank.scoring.propagate.traces import follow_traces
from blamerank.scoring.signals import DROP, FAILING, SATURATED, SERIES_ROLES, SLOW, SURGE

_EVERY_ROLE = np.ones(ROLES)


def blame_callees(ledger: Ledger, scene: Scene, p: Parameters) -> None:
    """A caller loses what its callees explain. They gain it, up to as much as they show."""
    graph, rules = scene.inputs.graph, p.propagation
    explains, size = scene.explanation.crossings.explains, graph.size
    edges = np.flatnonzero(explains.any(axis=0))
    if not len(edges):
        return
    rows = np.flatnonzero((ledger.role <= FAILING) & (ledger.amount > 0.0))
    row, edge = np.nonzero(ledger.holder[rows, None] == graph.callers[edges])
    row, edge = rows[row], edges[edge]
    callee = graph.callees[edge]
    credit = rules.credit * explains[ledger.role[row], edge] * ledger.amount[row]
    room = scene.shown.sum(axis=0) / np.maximum(np.bincount(callee, credit, size), 1e-12)
    credit *= (np.minimum(room, 1.0) * (1.0 - rules.explained * scene.victim))[callee]

    shares = np.zeros((ROLES, size))
    shares[:2] = scene.explained
    shares[SURGE] = scene.victim  # its callers retry
    by = _other_end(graph.callers, graph.callees, explains.max(axis=0), size)
    kept = 1.0 - rules.explained * shares[ledger.role, ledger.holder]
    ledger.discount("victim", kept, by[ledger.holder])
    ledger.add(ledger.fact[row], callee, credit)


def blame_callers(ledger: Ledger, scene: Scene, p: Parameters) -> None:
    """Callers account for a callee's trouble by being slow, by calling too much, or wrongly."""
    graph, found, most = scene.inputs.graph, scene.explanation, p.propagation.explained
    callers, callees, size = graph.callers, graph.callees, graph.size
    if (drag := found.crossings.drag).any():
        share = (max_by(callees, drag, size) * (1.0 - scene.on_node))[ledger.holder]
        by = _other_end(callees, callers, drag, size)[ledger.holder]
        ledger.discount("slow_caller", 1.0 - most * share * (ledger.role == SLOW), by)
    if (overload := found.crossings.overload).any():
        to = _other_end(callees, callers, overload, size)
        ledger.hand_on("overloaded", most * max_by(callees, overload, size), to, _EVERY_ROLE)
    if found.wrong.any():
        to = _other_end(callees, callers, found.wrong.astype(np.float64), size)
        ledger.hand_on("wrong_address", most * (to != NONE), to, _EVERY_ROLE)


def excuse_the_uncalled(ledger: Ledger, scene: Scene, p: Parameters) -> None:
    """A service that gets fewer calls, or goes silent for want of any, is not at fault."""
    lost = scene.explanation.outages
    if lost.starved.any():
        kept = 1.0 - p.propagation.explained * lost.starved[ledger.holder] * (ledger.role == DROP)
        is_gap = ledger.facts.of_kind("gap")[ledger.fact]
        ledger.discount("fewer_calls", np.where(is_gap, lost.down[ledger.holder], kept))


def blame_named_hosts(ledger: Ledger, scene: Scene, p: Parameters) -> None:
    """Victims log the most, so a line counts against the entity that it names."""
    facts, rules = ledger.facts, p.cluster
    rows = np.flatnonzero(ledger.role == COMPLAINS)
    if scene.signs is None or not len(rows):
        return
    logs, template = scene.signs.cluster.logs, facts.source[ledger.fact[rows]]
    named, passed, kept = np.full(len(ledger.fact), NONE), *np.zeros((2, len(ledger.fact)))
    named[rows] = logs.named[template]
    # A writer whose trouble the series explain has nothing to add against a calm service.
    accuses_calm = (named != NONE) & ~scene.affected[named]
    ledger.discount("victim", 1.0 - scene.victim[ledger.holder] * accuses_calm)
    passed[rows] = np.where(logs.by_host[template], rules.by_host, rules.in_passing)
    ledger.hand("about_another", passed * (named != NONE), named)
    kept = np.ones(len(ledger.fact))
    kept[rows] = np.where(logs.outbound[template], rules.outbound, 1.0)
    ledger.discount("about_another", kept)


def discount_the_unfelt(ledger: Ledger, scene: Scene, p: Parameters) -> None:
    """Conditions and log lines count for less where the entity's requests go on as usual.

    So does the mere use of resources, if nothing alerts and no requests suffer anywhere.
    """
    suffering = scene.shown[SLOW] + scene.shown[FAILING]
    if not len(scene.inputs.symptoms) and suffering.max() < p.propagation.visible:
        is_short = (scene.seen.exhausted | scene.seen.lagging)[ledger.holder]
        is_use = (ledger.role == SATURATED) & ~is_short
        ledger.discount("unfelt", np.where(is_use, p.cluster.unfelt, 1.0))
    if scene.signs is not None:
        is_sign = (ledger.role > UNEVEN) & (ledger.role != CONTEXT)
        unfelt = _serves_well(ledger, scene, p)[ledger.holder] & is_sign
        ledger.discount("unfelt", np.where(unfelt, p.cluster.unfelt, 1.0))


def excuse_complaints(ledger: Ledger, scene: Scene, p: Parameters) -> None:
    """A service's errors in its log are explained by any dependency with comparable trouble."""
    held = ledger.by_role()
    if not held[COMPLAINS].any():
        return
    below, by = scene.dependencies.strongest_below(held.sum(axis=0))
    share = below / np.maximum(p.propagation.comparable * held[COMPLAINS], p.cluster.weak)
    # However faint the series are, their best suspect explains the logs of its callers.
    moved = scene.shown[:SERIES_ROLES].sum(axis=0)
    best = max(moved.max(), p.detection.faint)
    share = np.maximum(share, scene.dependencies.strongest_below(moved)[0] / best)
    share = np.minimum(np.maximum(share, scene.victim), 1.0)[ledger.holder]
    ledger.discount("victim", 1.0 - share * (ledger.role == COMPLAINS), by[ledger.holder])


def blame_faulty_dependencies(ledger: Ledger, scene: Scene, p: Parameters) -> None:
    """A dependency that is down, crashes or complains takes on the evidence of those above it."""
    held, rules = ledger.by_role(), p.cluster
    power = np.maximum(p.weights[:, EXPLAINS] @ held, rules.convincing * scene.on_node)
    power = np.maximum(power, scene.store_trouble)
    if not power.any():
        return
    crashed = (held[EXITS] >= rules.clear) & (scene.on_node < p.propagation.suffering)
    dependencies = scene.dependencies.of_users(~_serves_well(ledger, scene, p))
    if scene.signs is not None:
        power *= ~scene.signs.cluster.is_node
        dependencies = _with_shared_cause(dependencies, crashed, power, p)
    # Even a faint sign is clear, if it is on the one thing that several troubled services share.
    # That takes knowing that they share it, and a sign that came with their trouble.
    users = dependencies.count_users(scene.troubled | crashed)
    is_timely = ledger.kept[REASONS.index("untimely"), ledger.fact] >= p.propagation.suffering
    signs = is_timely & (p.weights[ledger.role, EXPLAINS] * ledger.amount > 0.0)
    has_sign = any_by(ledger.holder, signs, ledger.size) | (scene.on_node > 0.0)
    least = rules.clear * (has_sign & (scene.store_trouble == 0.0))
    power = np.where((users >= 2) & (power > 0.0), users * np.maximum(power, least), power)
    below, cause = dependencies.strongest_below(power)
    has_own_fault = (1.0 - p.weights[:, EXPLICABLE]) @ held >= rules.clear
    share = rules.handed * ramp(below, rules.weak, rules.convincing)
    share *= ~has_own_fault * (1.0 - scene.on_node)
    ledger.hand_on("victim", share, cause, p.weights[:, EXPLICABLE])


def blame_nodes(ledger: Ledger, scene: Scene, p: Parameters) -> None:
    """A node takes on the evidence of what suffers by it. Otherwise its shifts count little."""
    if scene.signs is None or not scene.signs.cluster.is_node.any():
        return
    pods, is_node, size = scene.signs.cluster.pods, scene.signs.cluster.is_node, ledger.size
    services, nodes, shares = scene.placement
    # A node's use moves with that of its pods, so a troubled pod is the likelier story.
    culprits = (scene.signs.sick | scene.troubled[pods.service]) & (pods.node != NONE)
    kept = p.cluster.idle_node * ~any_by(pods.node, culprits, size)
    kept = np.maximum(kept, max_by(nodes, shares, size))
    kept[scene.inputs.symptoms] = 1.0
    of_node = is_node[ledger.holder] & (ledger.role < SERIES_ROLES)
    ledger.discount("not_the_node", np.where(of_node, p.cluster.nodes * kept[ledger.holder], 1.0))

    pairs = np.flatnonzero(shares)
    row, pair = np.nonzero(ledger.holder[:, None] == services[pairs])
    amount = p.cluster.handed * shares[pairs[pair]] * ledger.amount[row]
    by = _other_end(services, nodes, shares, size)[ledger.holder]
    ledger.discount("node", 1.0 - p.cluster.handed * scene.on_node[ledger.holder], by)
    ledger.add(ledger.fact[row], nodes[pairs[pair]], amount, ledger.giver[row])


RULES: tuple[Callable[[Ledger, Scene, Parameters], None], ...] = (
    excuse_the_uncalled,
    blame_callees,
    blame_callers,
    blame_named_hosts,
    discount_the_unfelt,
    excuse_complaints,
    blame_faulty_dependencies,
    blame_nodes,
    follow_traces,
)


def _other_end(ends: Ints, others: Ints, weights: Floats, size: int) -> Ints:
    """Per entity: the other end of its heaviest link, or NONE."""
    return np.append(others, NONE)[best_by(ends, weights, size)]


def _serves_well(ledger: Ledger, scene: Scene, p: Parameters) -> Flags:
    """The entities whose requests are measured and calm, and that nothing says are unreachable."""
    well: Flags = scene.watched & ~scene.affected & (scene.shown[UNEVEN] == 0.0)
    well[scene.inputs.symptoms] = False
    if scene.signs is not None:
        well &= scene.signs.conditions.outage < p.propagation.suffering
        # Its own series cannot show the calls that never arrive.
        facts, logs = ledger.facts, scene.signs.cluster.logs
        rows = np.flatnonzero((facts.named != NONE) & (facts.believed >= p.cluster.weak))
        says_so = (logs.by_host & logs.outbound)[facts.source[rows]]
        well[facts.named[rows[says_so & scene.troubled[facts.entity[rows]]]]] = False
    return well


def _with_shared_cause(
    dependencies: Dependencies, crashed: Flags, power: Floats, p: Parameters
) -> Dependencies:
    """A crowd of workloads that crash together share a cause, which graphs often lack.

    It is taken to be the most troubled service that calls nobody, and that only they may call.
    """
    crowd, everyone = np.flatnonzero(crashed), np.ones_like(crashed)
    if len(crowd) < p.cluster.crowd:
        return dependencies
    apart = (dependencies.count_users(~crashed) == 0) & ~dependencies.uses_any(everyone)
    outsiders = power * (apart & ~crashed)
    if outsiders.max() < p.cluster.weak:
        return dependencies
    return dependencies.adding(crowd, np.full(len(crowd), outsiders.argmax()))
