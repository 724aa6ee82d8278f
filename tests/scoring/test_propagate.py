"""The rules that tell victims from causes, with answers worked out by hand."""

import pytest
from pytest import approx

from blamerank.scoring.facts import REASONS
from blamerank.scoring.signals import ERRORS, FAILING, NO_KIND, RATE, SLOW
from tests.scoring.systems import accounted, explained, shift

PAIR, CHAIN, FORK = [(0, 1)], [(0, 1), (1, 2)], [(0, 1), (0, 2)]


def slow(where, added=1.0, strength=3.0, kpi="latency_p50", onset=-60.0):
    return shift(where, kpi, strength, 0.1, 0.1 + added, onset)


def failing(where, added=0.5, strength=3.0, onset=-60.0):
    return shift(where, "error_ratio", strength, 0.0, added, onset)


def calls(where, before, after, onset=-60.0):
    return shift(where, "call_rate", 3.0, before, after, onset)


def calm(where, kpi):
    return shift(where, kpi, 0.0, 0.0, 0.0)


def crossed(edges, *shifts, **options):
    return explained(4, edges, shifts, **options).crossings


def blamed(edges, *shifts, **options):
    return accounted(4, edges, shifts, **options)[0].total()


def scene_of(edges, *shifts):
    return accounted(4, edges, shifts)[1]


class TestGathering:
    def test_series_that_agree_add_a_quarter_and_never_more_than_that_of_the_strongest(self):
        two, four = ([slow(0, strength=4), *[slow(0, strength=2)] * n] for n in (1, 3))
        assert [explained(1, [], s).anomalies.strength[SLOW, 0] for s in (two, four)] == [4.5, 5]

    def test_a_faint_series_sets_neither_the_size_nor_the_onset(self):
        found = explained(
            1, [], [slow(0, 1, 4), slow(0, 2, 3, onset=-90), slow(0, 9, 1, onset=-500)]
        )
        added, onset, breadth = (
            found.anomalies.added,
            found.anomalies.onset,
            found.anomalies.breadth,
        )
        assert (added[SLOW, 0], onset[SLOW, 0], breadth[SLOW, 0]) == approx((2, -90, 2 / 3))

    def test_the_alerts_family_is_preferred_and_traffic_counts_half(self):
        shifts = [slow(0), failing(1), calls(2, 10, 50), shift(3, "cpu", 3)]
        weights = [(blamed([], *shifts, family=f) / 3).tolist() for f in (NO_KIND, ERRORS, RATE)]
        assert weights == [[1, 1, 0.5, 1], [0.5, 1, 0.5, 1], [0.5, 0.5, 1, 1]]


class TestCalleeToCaller:
    @pytest.mark.parametrize(
        ("added", "strength", "share"), [(1, 3, 1), (0.2, 3, 0.4), (1, 0.75, 0.5)]
    )
    def test_a_callee_explains_twice_what_it_adds_as_far_as_it_is_certain(
        self, added, strength, share
    ):
        assert crossed(PAIR, slow(0), slow(1, added, strength)).explains[SLOW] == approx([share])

    def test_errors_are_explained_by_the_share_of_calls(self):
        found = crossed(PAIR, failing(0), failing(1), rates={0: 100, 1: 10})
        assert found.explains[FAILING] == approx([0.2])

    @pytest.mark.parametrize(("rate", "share"), [(1, 0.1), (5, 0.5), (50, 0.5), (150, 0.75)])
    def test_a_tail_percentile_feels_a_callee_from_one_request_in_twenty(self, rate, share):
        found = crossed(PAIR, slow(0), slow(1, 0.25), rates={0: 100, (0, 1): rate})
        assert found.explains[SLOW] == approx([share])

    def test_a_callees_calls_are_shared_out_by_its_callers_traffic(self):
        found = crossed([(0, 2), (1, 2)], failing(0), failing(2), rates={0: 30, 1: 70, 2: 20})
        assert found.explains[FAILING, 0] == approx(0.4)

    def test_a_slow_callee_explains_timeouts_only_of_a_caller_that_waits(self):
        waits = crossed(PAIR, failing(0), slow(0), slow(1, 0.3))
        assert waits.explains[FAILING] == approx([0.6])
        assert crossed(PAIR, failing(0), calm(0, "latency_p50"), slow(1)).explains[FAILING] == [0]

    def test_saturation_explains_only_for_a_callee_without_timers(self):
        busy = [slow(0), shift(1, "cpu", 3)]
        assert crossed(PAIR, *busy).explains[SLOW] == [1]
        assert crossed(PAIR, *busy, calm(1, "latency_p50")).explains[SLOW] == [0]

    def test_a_service_without_series_passes_on_what_its_callee_shows(self):
        assert crossed(CHAIN, slow(0), slow(2)).explains[SLOW] == approx([1, 1])
        assert crossed(CHAIN, slow(0), calm(1, "latency_p50"), slow(2)).explains[SLOW] == approx(
            [0, 0]
        )

    def test_an_outage_in_the_cluster_explains_its_callers(self):
        found = crossed(PAIR, failing(0), outage=[1])
        assert (found.explains[FAILING], found.distress[1]) == ([1], 1)

    def test_an_edge_carries_the_callers_worst_trouble_in_full(self):
        found = crossed(
            FORK, slow(0, strength=2), failing(0, strength=8), slow(1, 0.01), failing(2)
        )
        assert found.carries == approx([0.02, 1])
        assert crossed(PAIR, slow(0, strength=8), failing(0, strength=2), failing(1)).carries == [
            0.25
        ]


class TestDrag:
    """The caller is slower by 1 s."""

    @pytest.mark.parametrize(
        ("added", "onset", "share"),
        [(0.1, 0, 1), (0.1, -30, 1 / 3), (0.1, -60, 0), (0.4, 0, 0.5), (0.5, 0, 0)],
    )
    def test_a_much_slower_caller_explains_a_callee_that_moved_later(self, added, onset, share):
        assert crossed(PAIR, slow(0), slow(1, added, onset=onset)).drag == approx([share])

    def test_or_one_that_moved_only_in_its_tail_and_then_that_explains_nothing(self):
        found = crossed(PAIR, slow(0), slow(1, 0.1, kpi="latency_p95"), calm(1, "latency_p50"))
        assert (found.drag, found.explains[SLOW]) == ([1], [0])

    def test_or_siblings_that_moved_alike(self):
        assert crossed(FORK, slow(0), slow(1, 0.1), slow(2, 0.1)).drag == approx([1, 1])
        assert crossed(FORK, slow(0), slow(1, 0.1), slow(2, 0.01)).drag == approx([0, 0])

    def test_but_not_callees_whose_delays_add_up_to_its_own(self):
        fan = [(0, 1), (0, 2), (0, 3)]
        assert crossed(fan, slow(0), *(slow(n, 0.3) for n in (1, 2, 3))).drag == approx([0.25] * 3)

    def test_but_never_a_saturated_callee(self):
        assert crossed(PAIR, slow(0), slow(1, 0.1, onset=0), shift(1, "cpu", 3)).drag == [0]


class TestOverload:
    @pytest.mark.parametrize(("trouble", "share"), [(-250, 0), (-200, 1), (-155, 1), (-110, 0.5)])
    def test_a_surge_explains_trouble_that_follows_it_closely(self, trouble, share):
        surge = [calls(service, 10, 50, onset=-200) for service in (0, 1)]
        assert crossed(PAIR, *surge, slow(1, onset=trouble)).overload == approx([share])

    @pytest.mark.parametrize(("before", "after"), [(10, 15), (0, 50)])
    def test_a_small_rise_and_first_calls_are_no_surge(self, before, after):
        shifts = [calls(0, before, after), calls(1, before, after), calls(3, 10, 50)]
        assert crossed(PAIR, *shifts).overload == [0]

    def test_a_caller_answers_for_its_part_of_a_surge(self):
        assert crossed(PAIR, calls(0, 1, 11), calls(1, 10, 110)).overload == approx([0.25])

    @pytest.mark.parametrize(("failed", "share"), [(-75, 0), (-45, 1)])
    def test_retries_against_a_failing_callee_are_no_surge(self, failed, share):
        found = crossed(PAIR, calls((0, 1), 10, 30), calm(0, "call_rate"), failing(1, onset=failed))
        assert found.overload == [share]

    def test_but_a_caller_that_surged_itself_is_not_retrying(self):
        found = crossed(PAIR, calls((0, 1), 10, 30), calls(0, 10, 30), failing(1, onset=-75))
        assert found.overload == [1]

    def test_a_surges_victim_hands_its_evidence_up(self):
        """Each has 1.5 from traffic, and the callee 4 from CPU. Of its 5.5 it keeps 15%."""
        found = blamed(PAIR, calls(0, 10, 50), calls(1, 10, 50), shift(1, "cpu", 4))
        assert found[:2] == approx([1.5 + 0.85 * 5.5, 0.15 * 5.5])

    def test_a_wrong_address_is_the_callers_fault_but_a_new_process_is_not(self):
        errors = [failing(0), failing(1)]
        assert blamed(PAIR, *errors, first_called=[1])[:2] == approx([3 + 0.85 * 3, 0.45])
        assert blamed(PAIR, *errors, first_called=[1], resources=[1])[:2] == approx([0.45, 6])


def test_calls_to_itself_explain_nothing():
    loop = [(0, 0)]
    assert not crossed(loop, slow(0), failing(0)).explains.any()
    assert crossed(loop, calls(0, 10, 50)).overload == [0]
    assert not explained(1, loop, [failing(0), calls((0, 0), 10, 0)]).outages.down.any()


class TestEdgeAttribution:
    def test_an_edge_alone_counts_against_its_callee(self):
        found = explained(2, PAIR, [slow((0, 1))])
        assert (found.blamed, found.anomalies.strength[SLOW].tolist()) == ([1], [0, 3, 3])

    def test_a_caller_with_all_its_edges_spoilt_answers_for_them(self):
        assert explained(3, FORK, [slow((0, 1)), slow((0, 2))]).blamed.tolist() == [0, 0]

    def test_but_not_if_its_other_edge_barely_moved(self):
        assert explained(3, FORK, [slow((0, 1)), slow((0, 2), strength=0.3)]).blamed[0] == 1

    def test_but_not_for_what_the_callees_show_themselves(self):
        shifts = [slow((0, 1)), slow((0, 2)), slow(1), slow(2)]
        assert explained(3, FORK, shifts).blamed.tolist() == [1, 2, 1, 2]

    @pytest.mark.parametrize(("shown", "to_blame"), [(0.5, 0), (0.7, 1)])
    def test_a_callee_must_show_most_of_what_its_edge_does(self, shown, to_blame):
        shifts = [slow((0, 1)), slow((0, 2)), slow(1, shown)]
        assert explained(3, FORK, shifts).blamed[0] == to_blame

    @pytest.mark.parametrize(("all_calls", "to_blame"), [(10, 0), (30, 1)])
    def test_its_other_callers_dilute_the_errors_that_it_shows(self, all_calls, to_blame):
        shifts = [failing((0, 1), 0.9), failing((0, 2), 0.9), failing(1, 0.3)]
        assert explained(3, FORK, shifts, rates={1: all_calls, (0, 1): 10}).blamed[0] == to_blame

    def test_a_callers_calm_edges_speak_for_it(self):
        edges = [*FORK, (0, 3)]
        shifts = [slow((0, 1)), slow((0, 2)), calm((0, 3), "latency_p50")]
        assert explained(4, edges, shifts).blamed.tolist()[:2] == [1, 2]

    def test_how_often_to_call_is_the_callers_choice(self):
        assert explained(2, PAIR, [calls((0, 1), 10, 50)]).blamed == [0]


class TestMissingCalls:
    def down(self, edges, *shifts, **options):
        return explained(3, edges, shifts, **options).outages.down.tolist()

    def test_errors_that_begin_as_calls_vanish_point_at_the_callee(self):
        found = explained(3, FORK, [failing(0), calls((0, 1), 10, 0)])
        assert (found.outages.down.tolist(), found.blamed.tolist()) == ([0, 1, 0], [0, 1])
        assert found.outages.starved.tolist() == [0, 0, 1]  # what is down has no excuse

    def test_fewer_calls_or_a_calm_caller_do_not(self):
        assert self.down(FORK, failing(0), calls(1, 10, 2)) == [0, 0, 0]
        assert self.down(FORK, calls(1, 10, 0)) == [0, 0, 0]

    @pytest.mark.parametrize("sibling", [calls(2, 10, 0), calls(2, 10, 5), failing(2)])
    def test_a_callee_is_a_victim_if_its_sibling_is_quiet_or_failing(self, sibling):
        assert self.down(FORK, failing(0), calls(1, 10, 0), sibling) == [0, 0, 0]

    def test_or_if_its_caller_failed_first(self):
        assert self.down(PAIR, failing(0, onset=-120), calls(1, 10, 0)) == [0, 0, 0]

    def test_or_if_its_caller_is_down(self):
        assert self.down(PAIR, failing(0), shift(0, "up", 5.0, 1, 0), calls(1, 10, 0)) == [0, 0, 0]

    def test_silence_is_excused_by_a_silent_caller_unless_the_process_is_gone(self):
        assert self.down(CHAIN, silent=[1, 2]) == [0, 1, 0]
        assert self.down(CHAIN, silent=[1, 2], resources=[2]) == [0, 1, 1]

    def test_a_drop_is_explained_as_far_as_the_caller_lost_calls_too(self):
        found = explained(2, PAIR, [calls(0, 10, 8), calls(1, 10, 2)])
        assert found.outages.starved == approx([0, 0.2 / 0.8])


class TestBlame:
    def test_a_victim_keeps_15_percent_and_its_cause_gains_what_it_explains(self):
        found = blamed(PAIR, slow(0, strength=2), slow(1, strength=5))
        assert found[:2] == approx([0.3, 7])

    def test_the_ledger_keeps_why_and_in_whose_favour(self):
        ledger, _ = accounted(2, PAIR, [slow(0, strength=2), slow(1, strength=5)])
        [of_caller] = (ledger.facts.of_kind("shift") & (ledger.facts.entity == 0)).nonzero()[0]
        why = REASONS.index("victim"), of_caller
        assert (ledger.kept[why], ledger.by[why]) == approx((0.15, 1))
        entries = ledger.fact == of_caller
        assert (ledger.holder[entries], ledger.amount[entries]) == (
            approx([0, 1]),
            approx([0.3, 2]),
        )

    def test_credit_at_most_doubles_and_is_lost_with_the_rest_by_a_victim(self):
        found = blamed(CHAIN, slow(0, strength=8), slow(1, strength=2), slow(2, strength=5))
        assert found[:3] == approx([1.2, 0.6, 7])

    def test_two_callees_each_explain_a_share_of_what_is_left(self):
        found = scene_of(FORK, failing(0, 0.4), failing(1, 0.1), failing(2, 0.1))
        assert found.victim[0] == approx(0.75)

    def test_a_victims_saturation_stays_its_own(self):
        assert blamed(PAIR, slow(0, strength=2), shift(0, "cpu", 4), slow(1))[0] == approx(4.3)

    def test_a_dead_service_has_the_evidence_of_silence_and_explains_its_caller(self):
        found = blamed(PAIR, failing(0), silent=[1], resources=[1])
        assert found[:2] == approx([0.05 * 0.45, 4 + 3 + 0.95 * 0.45])

    def test_a_faint_anomaly_does_not_date_a_service(self):
        assert scene_of([], slow(0, strength=5), shift(0, "cpu", 1, onset=-500)).onsets[0] == -60
