"""Position, order, changes and probability, with answers worked out by hand."""

from math import e, inf, nan

import numpy as np
import pytest
from pytest import approx

from blamerank.scoring.facts import REASONS
from blamerank.scoring.ledger import Ledger
from blamerank.scoring.priors.changes import change_facts, credit_changes
from blamerank.scoring.priors.position import earliness, links_of, relevance_of
from blamerank.scoring.probability import blind_spots, confidence_of, probabilities
from tests.scoring.systems import (
    P,
    accounted,
    changes_of,
    graph_of,
    inputs_of,
    ranked,
    series_of,
    shift,
    step,
)

CHAIN, FORK = [(0, 1), (1, 2), (2, 3)], [(0, 1), (0, 2)]


def slow(service):
    return shift(service, "latency_p50", 3)


def evidence_of(ranking):
    return 2 * ranking.score / (1 - ranking.score)


class TestPosition:
    def relevance(self, edges, *shifts, symptoms=(0,), rates=(nan,) * 4, size=4):
        _, scene = accounted(size, edges, shifts, symptoms=symptoms, rates=dict(enumerate(rates)))
        return relevance_of(scene, links_of(*scene.inputs[:2], P.priors), P)

    def test_each_hop_from_a_healthy_caller_costs_down_to_a_floor(self):
        calm = [shift(service, "latency_p50", 0) for service in range(5)]
        assert self.relevance([*CHAIN, (3, 4)], *calm, size=5) == approx([1, 1, 0.4, 0.16, 0.15])

    def test_hops_that_carry_trouble_are_free(self):
        assert self.relevance(CHAIN, *map(slow, range(4))) == approx([1, 1, 1, 1])

    def test_a_hop_costs_if_the_trouble_comes_through_another(self):
        assert self.relevance(FORK, slow(0), slow(1), size=3) == approx([1, 1, 0.4])

    def test_a_caller_is_relevant_only_if_it_presses_down(self):
        surge = [shift(service, "call_rate", 3, 10, 50) for service in (0, 1)]
        assert self.relevance([(0, 1)], symptoms=[1], size=2) == approx([0.15, 1])
        assert self.relevance([(0, 1)], *surge, symptoms=[1], size=2) == approx([1, 1])

    def test_a_cause_of_all_symptoms_beats_a_cause_of_one(self):
        found = self.relevance([(0, 2), (1, 2), (1, 3)], symptoms=[0, 1])
        assert found[2:] == approx([1, 1.15 / 2])

    def test_without_a_symptom_those_that_suffer_stand_in(self):
        assert self.relevance([(0, 1), (2, 3)], slow(2), symptoms=[]) == approx([0.15, 0.15, 1, 1])

    def test_a_sixteenth_of_the_symptoms_traffic_counts_half(self):
        assert self.relevance(FORK, rates=[16, 1, 99], size=3) == approx([1, 0.5, 1])

    def test_a_workload_that_a_whole_graph_lacks_counts_least(self):
        assert self.relevance(FORK, shift(3, "cpu", 3))[3] == approx(0.15 * 0.125)

    def test_without_a_graph_all_are_relevant_but_the_symptom_is_likely_a_victim(self):
        found = self.relevance([], slow(0), slow(1), slow(2), shift(3, "cpu", 3))
        assert found == approx([0.5, 1, 1, 0.5**2.5])

    def test_a_graph_is_sparse_by_its_services_without_edges_beyond_the_first(self):
        def sparseness(apart):
            series = series_of([(n, "call_rate", []) for n in range(10)])
            edges = [(0, n) for n in range(1, 10 - apart)]
            return links_of(graph_of(10, edges), series, P.priors).sparseness

        assert [sparseness(n) for n in (0, 1, 2, 5)] == approx([0, 0, 1 / 3, 1])

    def test_evidence_is_weighed_by_relevance(self):
        busy = [(1, "cpu", step(1, 9))]
        below, above = (
            evidence_of(ranked(inputs_of(2, [edge], busy)))[1] for edge in [(0, 1), (1, 0)]
        )
        assert above / below == approx(0.15, rel=0.25)

    def test_pagerank_prefers_the_twin_that_more_suspects_lead_to(self):
        twins = [(n, "queue_lag", step(1000, 9000)) for n in (1, 2)]
        found = ranked(inputs_of(3, [*FORK, (1, 2)], twins, symptoms=[0]))
        centrality = found.terms["topo"]
        assert centrality[2] == 1 > centrality[1]
        own = found.ledger.own[1:] * (evidence_of(found)[1:] + 2)  # without that of their place
        assert own[0] / own[1] == approx(0.5 + centrality[1] / 2)


def test_moving_later_than_the_first_strong_suspect_costs_up_to_two_fifths():
    """The first strong one is at -200. A step is free, and 45 s more cost all."""
    onsets = np.array([-200, -185, -162.5, -60, inf, -900])
    found = earliness(np.array([5, 5, 5, 5, 5, 1]), onsets, 15, P)
    assert found == (approx([1, 1, 0.8, 0.6, 1, 1]), 0)


def test_of_twins_the_later_has_less_evidence():
    twins = [(0, "latency_p50", step(1, 9, 12, 40)), (1, "latency_p50", step(1, 9, 6, 46))]
    found = ranked(inputs_of(2, [], twins, symptoms=[]))
    assert found.ledger.kept[REASONS.index("late"), 1:] == approx([1, 0.6])
    assert found.score[0] > found.score[1]


class TestChanges:
    """The incident begins at -100, and service 0 has 4 of evidence from errors."""

    def ties(self, *changes, own_onset=inf, errors_since=-100):
        """How closely a change precedes each service's trouble, and the errors that each draws."""
        onsets, errors = np.array([errors_since, own_onset]), np.array([4.0, 0.0])
        ledger = Ledger(change_facts(given := changes_of(*changes)), 2)
        graph, none = graph_of(2, [(0, 1)]), np.zeros(2)
        tie = credit_changes(ledger, graph, given, onsets, -100, none, errors, none, 15, P)
        return tie, ledger.total() / P.priors.change

    @pytest.mark.parametrize(
        ("time", "tie"),
        [(-100, 1), (-145, 1), (-295, e**-0.5), (-3745, 0.5 / e), (-85, 1 / e), (-10, e**-6)],
    )
    def test_a_change_fades_slowly_before_the_onset_and_fast_after_it(self, time, tie):
        assert self.ties((1, time))[0] == approx([0, tie])

    def test_a_change_must_precede_the_first_sign_of_trouble_anywhere(self):
        assert self.ties((1, -85), own_onset=-55)[0][1] == approx(1 / e)
        assert self.ties((1, -185), own_onset=-200)[0][1] == approx(1 / e)

    def test_a_rollout_that_spans_the_onset_counts_in_full(self):
        assert self.ties((1, -40, -300))[0][1] == 1

    @pytest.mark.parametrize(("time", "drawn"), [(-120, 4), (-175, 4 / e)])
    def test_a_callee_changed_just_before_its_callers_errors_draws_them(self, time, drawn):
        assert self.ties((1, time))[1] == approx([0, drawn])

    def test_it_draws_no_errors_that_began_long_after_it_whatever_else_moved_then(self):
        assert self.ties((1, -120), own_onset=-120, errors_since=-15)[1] == approx([0, 4 / e**2])

    @pytest.mark.parametrize(("callers_change", "first"), [(-120, 0), (-900, 1)])
    def test_if_both_changed_they_share_the_probability_and_the_nearer_leads(
        self, callers_change, first
    ):
        windows = [(0, "error_ratio", step(0, 0.3)), (1, "error_ratio", step(0, 0))]
        changes = [(0, callers_change), (1, -120)]
        found = ranked(inputs_of(2, [(0, 1)], windows, changes=changes))
        assert found.score.argmax() == first
        assert found.probability.min() > 0.3

    def test_when_nothing_moved_a_changed_and_connected_service_comes_first(self):
        calm = [(n, "latency_p50", step(1, 1)) for n in range(4)]
        changes = [(2, -1800), (3, -1800)]
        found = ranked(inputs_of(4, [*FORK, (3, 0)], calm, changes=changes))
        assert (found.status, found.score.argmax()) == ("no_anomaly", 2)

    def test_a_change_multiplies_a_causes_evidence_but_not_a_victims(self):
        windows = [(n, "latency_p50", step(0.1, 2)) for n in (0, 1)]
        plain, changed = (
            evidence_of(ranked(inputs_of(2, [(0, 1)], windows, changes=changes)))
            for changes in ([], [(0, -120), (1, -120)])
        )
        assert changed / plain == approx([1, 2.5], abs=0.03)


def test_history_adds_at_most_half():
    inputs = inputs_of(1, [], [(0, "cpu", step(1, 9))])
    known = ranked(inputs._replace(history=np.ones(1)))
    assert evidence_of(known) == approx(1.5 * evidence_of(ranked(inputs)))


class TestProbability:
    FITTED = P.calibration._replace(sharpness=2.0, unseen_cause=1.0, unwatched=0.5)

    @pytest.mark.parametrize(
        ("hidden", "relevance", "total"),
        [([0, 0], [1, 1], 21), ([1, 0], [1, 1], 29), ([0, 0], [0.2, 1], 25)],
    )
    def test_it_is_a_share_of_all_odds_with_those_of_an_unseen_cause(
        self, hidden, relevance, total
    ):
        found = probabilities(
            np.array([4.0, 2.0]), np.array(hidden), np.array(relevance), 1.0, self.FITTED
        )
        assert found == approx([16 / total, 4 / total])

    def test_confidence_follows_from_it(self):
        assert confidence_of(np.array([0.39, 0.4, 0.89, 0.9]), P.calibration).tolist() == [
            0,
            1,
            1,
            2,
        ]

    def test_a_callee_without_series_or_a_sparse_graph_is_a_blind_spot(self):
        series = series_of([(0, "cpu", []), (1, "cpu", [])])
        assert blind_spots(graph_of(3, CHAIN[:2]), series, 0.2) == approx([0.2, 1, 0.2])

    def test_a_victim_of_an_unwatched_callee_is_never_high_unless_it_is_saturated(self):
        def confidence(kpi, edges):
            return ranked(inputs_of(2, edges, [(0, kpi, step(0.1, 9))], symptoms=[0])).confidence[0]

        assert confidence("latency_p50", [(1, 0)]) == 2
        assert confidence("latency_p50", [(0, 1)]) == 1
        assert confidence("cpu", [(0, 1)]) == 2

    def test_three_that_fail_together_leave_room_for_a_shared_cause(self):
        def unexplained(count):
            windows = [(n, "error_ratio", step(0, 0.3)) for n in range(1, count + 1)]
            calm = [(n, "cpu", step(1, 1)) for n in range(4)]
            return 1 - ranked(inputs_of(4, [*FORK, (0, 3)], windows + calm)).probability.sum()

        assert (unexplained(2), unexplained(3)) == approx((0, 0.2 / 1.2), abs=0.01)

    def test_but_one_that_was_just_changed_can_be(self):
        slower = [(0, "latency_p50", step(0.1, 9))]
        assert ranked(inputs_of(2, [(0, 1)], slower, changes=[(0, -120)])).confidence[0] == 2

    def test_a_drop_at_the_entry_comes_from_outside_and_one_further_in_does_not(self):
        def drop(*services):
            return ranked(inputs_of(2, [(0, 1)], [(n, "call_rate", step(50, 5)) for n in services]))

        assert (drop(0, 1).outside, drop(0, 1).score.argmax(), drop(0, 1).confidence.max()) == (
            True,
            0,
            0,
        )
        assert not drop(1).outside

    def test_with_no_symptom_busy_resources_alone_are_never_sure(self):
        busy = [(0, "cpu", step(1, 20))]
        assert ranked(inputs_of(1, [], busy, symptoms=[])).confidence == [0]
        assert (
            ranked(
                inputs_of(1, [], [*busy, (0, "error_ratio", step(0, 0.3))], symptoms=[])
            ).confidence
            > 0
        )

    def test_weak_evidence_is_never_high_even_with_no_rival(self):
        found = [ranked(inputs_of(2, [(1, 0)], [(0, "cpu", step(1, n))])) for n in (1.6, 3)]
        assert [ranking.confidence[0] for ranking in found] == [1, 2]

    def test_a_faint_shift_is_no_anomaly(self):
        found = [ranked(inputs_of(1, [], [(0, "cpu", step(1, n))])).status for n in (1.3, 2)]
        assert found == ["no_anomaly", "ranked"]


def test_a_hop_is_supported_by_trouble_at_both_ends_or_on_the_edge():
    edges = [(0, 1), (0, 2), (2, 3), (2, 4)]
    windows = [(1, "cpu", step(1, 9)), (3, "cpu", step(1, 9)), ((2, 4), "latency_p50", step(1, 9))]
    assert ranked(inputs_of(5, edges, windows)).supported.tolist() == [True, False, False, True]


def test_a_service_is_recurring_unless_something_unusual_moved_more():
    def recurring(lag):
        inputs = inputs_of(1, [], [(0, "cpu", step(1, 9)), (0, "queue_lag", step(1000, lag))])
        usual = inputs.series._replace(usual_high=np.array([10.0, nan]))
        return ranked(inputs._replace(series=usual)).recurring[0]

    assert [recurring(1000), recurring(9000)] == [True, False]


def test_a_negligible_shift_is_not_listed():
    windows = [
        (0, "cpu", step(1, 9)),
        (0, "queue_lag", step(1000, 1220)),
        (0, "memory", step(1e9, 1.3e9)),
    ]
    assert (facts := ranked(inputs_of(1, [], windows)).ledger.facts).source[
        facts.telling
    ].tolist() == [0, 2]


def test_the_example_in_the_docs():
    latencies = [(0.2, 0.6), (0.05, 0.45), (0.03, 0.03)]
    windows = [(n, "latency_p50", step(*levels)) for n, levels in enumerate(latencies)]
    found = ranked(inputs_of(3, FORK, [*windows, (2, "cpu", step(0.2, 0.5))]))
    assert evidence_of(found) == approx([0.30, 7.71, 0.59], abs=0.005)
    assert found.probability == approx([0.002, 0.992, 0.006], abs=0.0005)


class TestProperties:
    def system(self, seed, size=6):
        rng = np.random.default_rng(seed)
        edges = sorted({(int(rng.integers(n)), n) for n in [*range(1, size), *range(2, size)]})
        windows = [
            (n, kpi, step(0.01, 0.01 * rng.choice([1, 1, 3, 30])))
            for n in range(size)
            for kpi in ("latency_p50", "error_ratio")
        ]
        return edges, windows

    @pytest.mark.parametrize("seed", range(20))
    def test_more_evidence_never_lowers_a_score(self, seed):
        edges, windows = self.system(seed)
        scores = [
            ranked(inputs_of(6, edges, [*windows, (seed % 6, "cpu", step(1, n))])).score[seed % 6]
            for n in (1, 2, 5, 20)
        ]
        assert scores == sorted(scores)

    @pytest.mark.parametrize("seed", range(20))
    def test_an_unconnected_healthy_service_changes_nothing(self, seed):
        edges, windows = self.system(seed)
        healthy = [(6, kpi, step(1, 1)) for kpi in ("cpu", "latency_p50")]
        before, after = (
            ranked(inputs_of(6, edges, windows)),
            ranked(inputs_of(7, edges, windows + healthy)),
        )
        assert after.score == approx([*before.score, 0])
        assert after.probability == approx([*before.probability, 0])
