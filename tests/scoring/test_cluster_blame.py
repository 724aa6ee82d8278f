"""How evidence moves to dependencies and nodes, with answers worked out by hand."""

import numpy as np
from pytest import approx

from blamerank.scoring.cluster_input import (
    BROKEN,
    CORDONED,
    CRASHING,
    DOWN,
    INSTANCES,
    OTHER,
    STARTING,
)
from blamerank.scoring.detect.replicas import compare_replicas
from blamerank.scoring.parameters.metrics import STEPS, Parameters
from blamerank.scoring.priors.position import links_of, relevance_of
from blamerank.scoring.propagate.nodes import blame_nodes, noisy_neighbours
from blamerank.scoring.signals import CPU
from tests.scoring.clusters import P, cluster, condition, marks, needs, pod, series, template
from tests.scoring.systems import accounted, shift

CHAIN = [(0, 1), (1, 2)]
NEW = (25, 26, 26, 26)  # a template with evidence 4


def judged(given, pairs=(), slow=(), watched=(), symptom=0, **options):
    """`slow` is each entity's evidence from latency. Those `watched` have a calm latency series."""
    strengths = dict.fromkeys([symptom, *watched], 0.0) | dict(slow)
    shifts = [shift(entity, "latency_p50", strength) for entity, strength in strengths.items()]
    return accounted(len(given.is_node), list(pairs), shifts, given, symptoms=[symptom], **options)


def evidence(*arguments, **options):
    return judged(*arguments, **options)[0].total()


class TestDependencies:
    def test_the_strongest_below_matches_a_plain_search(self):
        rng = np.random.default_rng(0)
        for _ in range(30):
            pairs, values = rng.integers(0, 8, (10, 2)).tolist(), rng.random(8)
            found = needs(8, *pairs).strongest_below(values)[0]
            for start in range(8):
                below = {used for user, used in pairs if user == start}
                for _ in range(8):
                    below |= {used for user, used in pairs if user in below}
                best = max(below, key=lambda i: values[i], default=start)
                assert found[start] == (0.0 if best == start else values[best])

    def test_victims_hand_on_as_much_as_their_dependency_is_convincing(self):
        for state, power, share in ((CORDONED, 0.3, 0.0), (OTHER, 4.0, 0.95), (DOWN, 10.0, 0.95)):
            given = cluster(3, conditions=[condition(2, state)])
            found = evidence(given, [(0, 2), (1, 2)], {0: 2})
            assert found[0] <= 2 * (1 - share) + 1e-9
            assert found.sum() == approx(2 + power, abs=0.31)
        assert evidence(cluster(2, logs=[template(1, (5, 5, 5, 6))]), [(0, 1)], {0: 2})[
            0
        ] == approx(2 * (1 - 0.95 * (2 * np.log10(18) - 1) / 3))

    def test_a_fault_of_its_own_stays_with_a_service(self):
        given = cluster(3, conditions=[condition(1, BROKEN), condition(2, OTHER)])
        assert evidence(given, CHAIN, {0: 2}) == approx([0.1, 11.9, 4])

    def test_what_a_victim_is_handed_moves_on(self):
        given = cluster(
            3,
            pods=[pod(1, sampled=False)],
            conditions=[condition(1, CRASHING, 0), condition(2, OTHER)],
        )
        assert evidence(given, CHAIN, {0: 2}) == approx([0.1, 11.9 * 0.05, 4 + 11.9 * 0.95])

    def test_a_crowd_of_crashes_is_tied_to_the_most_troubled_outsider(self):
        def first(*crashed):
            rows = [condition(entity, CRASHING, on) for on, entity in enumerate(crashed)]
            logs = [template(4, (5, 5, 5, 6)), template(5, NEW)]
            given = cluster(6, pods=[pod(entity) for entity in crashed], conditions=rows, logs=logs)
            return evidence(given, [(0, 1), (0, 2), (0, 3)]).argmax()

        assert (first(1, 2, 3), first(1, 2)) == (5, 1)


class TestLogs:
    def attributed(self, *rows):
        """Before the rules for dependencies, which nothing can pass."""
        return evidence(
            cluster(4, logs=rows), symptom=3, parameters=Parameters().changed(handed=0)
        )[:3]

    def test_a_line_counts_against_the_service_that_it_names(self):
        assert self.attributed(template(0, NEW)) == approx([4, 0, 0])
        assert self.attributed(template(0, NEW, 2)) == approx([1.6, 0, 2.4])

    def test_a_host_that_it_names_explains_the_rest_of_the_line(self):
        assert self.attributed(template(0, NEW, 2, by_host=True)) == approx([0, 0, 3.4])

    def test_a_failure_to_reach_something_is_only_half_the_writers(self):
        assert self.attributed(template(0, NEW, outbound=True)) == approx([2, 0, 0])

    def test_writers_add_up_and_one_writers_templates_mostly_repeat_each_other(self):
        rows = [template(writer, NEW, 2, by_host=True) for writer in (0, 0, 1)]
        assert self.attributed(*rows)[2] == approx(3.4 * (1 + 0.25 + 1))

    def test_logs_above_the_best_suspect_of_the_series_are_explained(self):
        given = cluster(3, logs=[template(0, NEW)])
        assert evidence(given, CHAIN, {2: 0.2})[0] == 0
        assert evidence(given, CHAIN, {2: 0.06})[0] == approx(2)


A, B = 8, 9  # the nodes, after eight services
SPREAD = [pod(service, node) for service in range(8) for node in (A, B)]
SINGLE = [pod(service, A if service < 4 else B) for service in range(8)]


def explained(pods, sick=(), strained=(), troubled=(), affected=(), conditions=(), values=()):
    """Per service, the share that node A explains. Conditions weigh 10."""
    given = cluster(10, (A, B), pods=pods, conditions=conditions, values=values)
    flags = marks(10, *troubled), marks(10, *troubled, *affected)
    weight = np.full(len(conditions), 10.0)
    found = blame_nodes(
        given, marks(len(pods), *sick), marks(10, *strained), weight, *flags, np.zeros(10), P
    )
    return np.bincount(found.service, found.explained * (found.node == A), 8).round(3).tolist()


class TestNodes:
    def test_one_sick_service_does_not_make_its_node_a_suspect(self):
        assert not any(explained(SPREAD, sick=[0], strained=[A]))
        assert not any(explained(SINGLE, troubled=[0], affected=[1, 2, 3], strained=[A]))

    def test_bad_replicas_of_two_services_on_one_node_do(self):
        assert explained(SPREAD, sick=[0, 2]) == [1, 1, 0, 0, 0, 0, 0, 0]

    def test_but_not_if_as_many_are_elsewhere_or_their_siblings_suffer_too(self):
        assert not any(explained(SPREAD, sick=[0, 2, 5, 7]))
        assert not any(explained(SPREAD, sick=[0, 1, 2, 3]))

    def test_a_cluster_of_one_node_cannot_tell(self):
        assert not any(explained(SINGLE[:4], troubled=[0, 1, 2, 3]))

    def test_pods_that_have_left_count_only_for_a_lost_node(self):
        left = [pod(service, A, left=-60.0) for service in (0, 1)] + SINGLE[2:]
        assert not any(explained(left, troubled=[0, 1]))
        assert explained(left, conditions=[condition(A, DOWN)])[:2] == [1, 1]

    def test_a_singled_out_pod_clears_its_siblings(self):
        assert explained(SPREAD, sick=[0, 2], troubled=[0, 1])[:2] == [1, 1]
        assert not any(explained(SPREAD, sick=[1, 3], troubled=[0, 1], strained=[A]))

    def test_single_pods_blame_their_node_as_far_as_it_differs_from_the_rest(self):
        # Half its pods against none: (0.5 - 0.25) / (0.6 - 0.25).
        assert explained(SINGLE, troubled=[0, 1])[:4] == [0.714, 0.714, 0, 0]
        assert explained(SINGLE, troubled=[0, 1], affected=[2])[:4] == [1, 1, 0, 0]
        assert not any(explained(SINGLE, troubled=[0, 1, 4], affected=[2, 3]))

    def test_a_strained_node_explains_services_that_are_measured_only_as_a_whole(self):
        assert not any(explained(SPREAD, troubled=[0, 1]))
        assert explained(SPREAD, troubled=[0, 1], strained=[A])[:3] == [1, 1, 0]
        per_pod = [series(number, 1.0, 1.0) for number in range(4)]
        assert not any(explained(SPREAD, troubled=[0, 1], strained=[A], values=per_pod))

    def test_a_lost_node_explains_all_its_pods_and_pressure_those_that_suffer(self):
        assert explained(SINGLE, conditions=[condition(A, DOWN)]) == [1, 1, 1, 1, 0, 0, 0, 0]
        pressure = [condition(A, OTHER)]
        assert explained(SINGLE, sick=[1], conditions=pressure) == [0, 1, 0, 0, 0, 0, 0, 0]
        assert explained(SPREAD, sick=[0, 1], conditions=pressure)[0] == 0.5

    def test_a_noisy_neighbour_adds_most_of_the_rise_and_a_quarter_of_the_use(self):
        def hogs(*uses, born=-np.inf):
            rows = [series(i, *use, kind=CPU, group=i) for i, use in enumerate(uses)]
            given = cluster(10, (A, B), pods=[pod(0, A, born), *SINGLE[1 : len(uses)]], values=rows)
            return noisy_neighbours(
                given, compare_replicas(INSTANCES, given.pod_series, 15.0, P), -400.0, P
            ).tolist()

        assert hogs((0.5, 1.6), (3.5, 3.5)) == [True, False]
        assert hogs((0.5, 1.4), (3.5, 3.5)) == [False, False]
        assert hogs((4, 4.9), (0.01, 0.01)) == [False, False]  # within its noise
        assert hogs((1, 3), (1, 3), (1, 3)) == [False] * 3
        assert hogs((3, 3), (1, 1), born=-100) == [True, False]
        assert hogs((3, 3), (1, 1), born=-500) == [False, False]


class TestTogether:
    def test_with_nothing_in_the_cluster_the_series_evidence_stands(self):
        assert evidence(cluster(2), [], {0: 1, 1: 3}).tolist() == [1, 3]

    def test_a_dead_callee_takes_its_callers_evidence(self):
        given = cluster(2, conditions=[condition(1, DOWN)])
        assert evidence(given, [(0, 1)], {0: 4}) == approx([0.03, 14.57])

    def test_a_sign_that_nobody_feels_counts_less(self):
        crash = cluster(3, conditions=[condition(2, CRASHING)])
        assert evidence(crash, [(0, 2)], watched=[2])[2] == approx(3)
        assert evidence(crash, [(0, 2)], {2: 1})[2] == approx(11)

    def test_a_crash_is_explained_by_a_dead_dependency_and_a_bad_image_is_not(self):
        for state, expected in ((CRASHING, [0.5, 19.5]), (BROKEN, [10, 10])):
            given = cluster(
                2, pods=[pod(0)], conditions=[condition(0, state, 0), condition(1, DOWN)]
            )
            assert evidence(given, [(0, 1)]) == approx(expected, abs=0.001)

    def test_logs_explain_callers_if_the_writer_has_no_series_or_is_shared(self):
        given, fan_in = cluster(3, logs=[template(2, NEW)]), [(0, 2), (1, 2)]
        passed = 2 * 0.95 * (1.2 - 1) / 3  # unfelt, the template is hardly more than weak
        assert evidence(given, fan_in, {0: 2}, watched=[0, 1]) == approx([0.1, 0, 5.9])
        assert evidence(given, fan_in, {0: 2}, watched=[0, 1, 2]) == approx(
            [2 - passed, 0, 1.2 + passed]
        )
        both = evidence(given, fan_in, {0: 2, 1: 2}, watched=[0, 1, 2])
        assert both == approx([0.1, 0.1, 1.2 + 3.8])

    def test_a_few_warnings_are_clear_if_troubled_callers_share_their_writer(self):
        given = cluster(3, logs=[template(2, (2, 2, 2, 2), severity=0)])
        fan_in = [(0, 2), (1, 2)]
        assert evidence(given, fan_in, {0: 2, 1: 2}, watched=[0, 1]) == approx(
            [0.1, 0.1, 3.8 + 2 * np.log10(1.4)]
        )
        assert evidence(given, fan_in, {0: 2}, watched=[0, 1])[2] == approx(2 * np.log10(1.4))

    def test_but_not_lines_that_stopped_before_their_trouble(self):
        given = cluster(3, logs=[template(2, (*NEW, *[0] * 10), last=-300)])
        found = evidence(given, [(0, 2), (1, 2)], {0: 2, 1: 2}, watched=[0, 1])
        assert found[:2] == approx([2, 2])
        assert 0 < found[2] < 0.5

    def test_a_victims_logs_do_not_count(self):
        given = cluster(2, logs=[template(0, NEW)])
        assert evidence(given, [(0, 1)], {0: 3, 1: 3})[0] == approx(0.15 * 3)

    def test_a_host_named_in_errors_is_a_dependency_although_the_graph_lacks_it(self):
        given = cluster(3, logs=[template(0, NEW, 2, by_host=True)])
        # 3.4 of the logs is the host's, which then explains 0.95 * 2.4 / 3 of the writer's 6.
        found = evidence(given, [(0, 1)], {0: 6}, watched=[0, 1])
        assert found[2] == approx(3.4 + 0.76 * 6)

    def test_a_host_that_cannot_be_reached_is_suspect_although_its_series_are_calm(self):
        def blame(outbound, slow=()):
            given = cluster(3, logs=[template(0, NEW, 1, by_host=True, outbound=outbound)])
            return evidence(given, [(0, 1), (0, 2)], {0: 6, **dict(slow)}, watched=[1])[1]

        assert blame(outbound=True) == approx(3.4 + 0.76 * 6)
        assert blame(outbound=False) == approx(3.4 * 0.3, abs=0.05)
        assert blame(outbound=True, slow={2: 6}) == 0  # another callee explains the writer

    def test_a_node_is_as_close_to_the_alert_as_what_runs_on_it(self):
        _, scene = judged(cluster(5, [3, 4], pods=[pod(1, 3), pod(2, 4)]), [(0, 1), (2, 0)])
        links = links_of(*scene.inputs[:2], Parameters().priors)
        assert relevance_of(scene, links, Parameters()) == approx([1, 1, 0.15, 1, 0.15])

    def test_an_outage_is_felt_by_a_troubled_caller_although_its_own_series_are_calm(self):
        given = cluster(2, conditions=[condition(1, DOWN)])
        assert evidence(given, [(0, 1)], {0: 4}, watched=[1]) == approx([0.03, 14.57])

    def test_a_bad_replica_is_its_services_own_fault(self):
        rows = [series(0, 0.1, 0.1), series(1, 0.1, 100.0)]
        given = cluster(3, pods=[pod(1), pod(1)], values=rows, conditions=[condition(2, DOWN)])
        assert evidence(given, [(0, 1), (1, 2)], watched=[1]) == approx([0, 10, 10])

    def test_pods_that_vanish_from_one_node_blame_it_unless_they_were_replaced(self):
        def blame(left, born=-np.inf):
            pods = [pod(s, 3, left=left) for s in (1, 2)] + [pod(s, 4, born) for s in (1, 2)]
            found = evidence(cluster(5, [3, 4], pods=pods), [(0, 1), (0, 2)], {1: 2, 2: 2})
            return found[3]

        assert blame(left=-100.0) == approx(3.8)
        assert blame(left=-100.0, born=-110.0) == blame(left=-1000.0) == blame(left=np.inf) == 0

    def test_callees_that_slow_down_on_one_node_clear_their_caller(self):
        def blame(*logs):
            given = cluster(6, [3, 4], pods=[pod(1, 3), pod(2, 3), pod(0, 4), pod(5, 4)], logs=logs)
            pairs = [(0, 1), (0, 2), (1, 5), (2, 5)]
            return evidence(given, pairs, {0: 1, 1: 2, 2: 2})[3]

        assert blame() > 0.95 * (2 + 2)
        assert blame(template(5, NEW)) == 0  # their store, which has no series, complains

    def test_three_pods_that_are_somewhat_worse_than_their_siblings_blame_their_node(self):
        def blame(count):
            pods = [pod(service, node) for service in (1, 2, 3) for node in (4, 5)]
            rows = [
                series(i, 0.1, 2.0 if i in (0, 2, 4)[:count] else 1.0, group=i // 2)
                for i in range(6)
            ]
            given = cluster(6, [4, 5], pods=pods, values=rows)
            return evidence(given, [(0, 1), (0, 2), (0, 3)], {1: 2, 2: 2, 3: 2})[4]

        assert (blame(2), blame(3)) == (0, approx(5.7))

    def test_each_step_can_be_left_out(self):
        rows = [series(0, 0.1, 0.1), series(1, 0.1, 100.0)]
        states = [condition(1, DOWN), condition(4, OTHER)]
        given = cluster(5, [4], [pod(3), pod(3)], states, rows, [template(2, NEW)])
        expected = {"conditions": [1, 4], "logs": [2], "replicas": [3], "nodes": [4]}
        for step in expected:
            found = evidence(given, [], parameters=Parameters().changed(**STEPS[step]))
            assert (1 + np.flatnonzero(found[1:] == 0)).tolist() == expected[step]

    def test_a_lost_node_takes_the_evidence_of_its_pods(self):
        rows = [condition(2, DOWN), condition(1, STARTING, on=0)]
        given = cluster(3, [2], pods=[pod(1, 2)], conditions=rows)
        assert evidence(given, [(0, 1)]) == approx([0, 0.5, 19.5], abs=0.001)

    def test_a_nodes_shift_is_its_sick_pods_doing_unless_the_alert_is_on_the_node(self):
        def of_node(strength, symptom=0):
            shifts = [shift(1, "latency_p50", strength), shift(2, "cpu", 2)]
            given = cluster(3, [2], pods=[pod(1, 2)])
            return accounted(3, [(0, 1)], shifts, given, symptoms=[symptom])[0].total()[2]

        assert (of_node(3), of_node(0), of_node(3, symptom=2)) == approx((0, 0.3, 2))
