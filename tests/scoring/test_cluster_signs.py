"""Each condition, template and replica by itself, with answers worked out by hand."""

import numpy as np
import pytest
from pytest import approx

from blamerank.scoring.cluster_input import (
    BROKEN,
    CORDONED,
    CRASHING,
    DOWN,
    INSTANCES,
    OTHER,
    RESTARTED,
    STARTING,
    UNREADY,
)
from blamerank.scoring.detect.conditions import last_rollout, weigh_conditions
from blamerank.scoring.detect.logs import weigh_logs
from blamerank.scoring.detect.replicas import compare_replicas
from blamerank.scoring.facts import CANNOT_RUN, EXITS
from blamerank.scoring.grouped import quantile_by
from blamerank.scoring.ranker import Changes
from blamerank.scoring.signals import ERRORS
from tests.scoring.clusters import (
    CALM,
    INF,
    MOVED,
    SNAPSHOT,
    P,
    cluster,
    condition,
    pod,
    series,
    template,
)

FOUR = [pod(0)] * 4


def weigh(*conditions, pods=FOUR, timeline=MOVED, rollout=-INF):
    given = cluster(pods=pods, conditions=conditions)
    return weigh_conditions(given, np.array([rollout]), np.array([True]), timeline, P)


def evidence(*conditions, **options):
    """That of the strongest."""
    return weigh(*conditions, **options).facts.believed.max(initial=0.0)


class TestConditions:
    @pytest.mark.parametrize(
        ("state", "expected"),
        [(DOWN, 10), (BROKEN, 10), (CRASHING, 10), (OTHER, 4), (CORDONED, 0.3)],
    )
    def test_a_fresh_one_has_the_weight_of_its_state(self, state, expected):
        assert evidence(condition(0, state)) == approx(expected)

    @pytest.mark.parametrize(
        ("timeline", "half_s"), [(MOVED, 600.0), (CALM, 1500.0), (SNAPSHOT, 3750.0)]
    )
    def test_one_that_precedes_the_trouble_fades_with_the_cube_of_its_age(self, timeline, half_s):
        for times, expected in ((1, 10 / 2), (3, 10 / 28)):
            old = condition(0, DOWN, since=timeline.start - times * half_s)
            assert evidence(old, timeline=timeline) == approx(expected)

    def test_an_undated_one_counts_half_and_ages_four_times_as_fast(self):
        assert evidence(condition(0, DOWN, dated=False)) == approx(5)
        assert evidence(condition(0, DOWN, since=-120 - 150, dated=False)) == approx(2.5)

    def test_an_undated_cordon_is_no_evidence(self):
        assert evidence(condition(0, CORDONED, dated=False)) == 0

    def test_an_undated_one_takes_the_date_of_its_services_others(self):
        chronic = condition(0, CRASHING, on=0, since=-86400)
        assert evidence(chronic, condition(0, DOWN, dated=False)) < 0.001

    def test_the_restarts_of_a_chronic_crash_loop_are_chronic(self):
        chronic = condition(0, CRASHING, on=0, since=-86400)
        assert evidence(chronic, condition(0, RESTARTED, on=0)) < 0.001
        assert evidence(chronic, condition(0, RESTARTED, on=1)) == approx(0.625, abs=0.001)

    def test_one_that_ended_counts_only_if_it_lasted_into_the_trouble(self):
        assert evidence(condition(0, DOWN, since=-130, ended=-119)) == approx(10, abs=0.001)
        assert evidence(condition(0, DOWN, since=-130, ended=-121)) == 0

    def test_a_few_failing_pods_count_less_than_all(self):
        crashes = [condition(0, CRASHING, on=number) for number in range(4)]
        assert evidence(*crashes[:1]) == approx(10 * (0.5 + 0.5 / 4))
        assert evidence(*crashes) == approx(10)

    def test_restarts_count_by_their_logarithm_and_old_ones_are_capped(self):
        assert evidence(condition(0, RESTARTED, on=0, times=7), pods=[pod(0)]) == approx(3)
        assert evidence(condition(0, RESTARTED, on=0, times=500, dated=False)) == approx(
            2 / 2 * 0.5
        )

    def test_only_a_service_with_no_pod_left_has_an_outage(self):
        crashes = [condition(0, CRASHING, on=number) for number in range(4)]
        assert weigh(*crashes[:3]).outage[0] == 0
        assert weigh(*crashes).outage[0] == approx(1)
        assert weigh(*crashes, pods=[pod(0, sampled=False)] * 4).outage[0] == 0

    def test_a_pod_may_take_the_grace_period_to_start(self):
        assert weigh(condition(0, STARTING, on=0, since=-179), rollout=-179).weight == approx(
            [0.3], abs=0.01
        )
        assert weigh(condition(0, STARTING, on=0, since=-181), rollout=-181).weight == approx(
            [4], abs=0.01
        )

    def test_a_pod_that_waits_while_no_other_serves_is_a_failure_at_once(self):
        assert evidence(condition(0, STARTING, on=0, since=-5), pods=[pod(0)], rollout=-5) == 10

    def test_replicas_may_be_unavailable_for_as_long_as_a_rollout_makes_progress(self):
        lacking = condition(0, UNREADY, since=-240)
        assert evidence(lacking, rollout=-179) == approx(0.3, abs=0.01)
        assert evidence(lacking, rollout=-181) == approx(4, abs=0.04)

    def test_a_running_pod_has_no_reason_to_turn_unready_unless_it_is_replaced(self):
        unready = condition(0, UNREADY, on=0, since=-30, seen=-15)
        assert weigh(unready).weight == approx([4])
        assert weigh(unready, rollout=-60).weight == approx([0.3])
        assert weigh(unready, pods=[pod(0, left=-15), pod(0)]).weight == approx([0.3])

    def test_a_dependency_can_cause_a_crash_but_not_a_bad_image(self):
        crash = condition(0, CRASHING, on=0)
        assert weigh(crash).facts.role.tolist() == [EXITS]
        assert weigh(crash, condition(0, BROKEN, on=0)).facts.role.tolist() == [CANNOT_RUN] * 2
        assert weigh(condition(0, DOWN)).facts.role.tolist() == [CANNOT_RUN]

    def test_a_restart_or_a_condition_that_ended_takes_no_pod_out_of_service(self):
        for row in (condition(0, RESTARTED, on=0), condition(0, CRASHING, on=0, ended=-10)):
            assert weigh(row, pods=[pod(0)]).outage[0] == 0

    def test_an_outage_needs_a_condition_that_is_active_and_still_counts(self):
        stale = condition(0, DOWN, since=-120 - 1200)
        assert weigh(stale, condition(0, CRASHING, on=0, ended=-10)).outage[0] == 0

    def test_only_dated_conditions_give_an_onset_and_old_restarts_single_out_no_pod(self):
        found = weigh(condition(0, RESTARTED, on=0, times=3, dated=False))
        assert (found.facts.onset[0], found.sick.any()) == (INF, False)
        found = weigh(condition(0, CRASHING, on=1, since=-70), condition(0, DOWN, dated=False))
        assert (found.facts.onset[0], found.sick.tolist()) == (-70, [False, True, False, False])
        assert found.weight == approx([10, 10])

    def test_only_a_lasting_condition_lends_its_age_and_never_to_another_pods_restarts(self):
        over = condition(0, CRASHING, on=0, since=-86400, ended=-600)
        assert evidence(over, condition(0, RESTARTED, on=0)) == approx(0.625)
        chronic = condition(0, CRASHING, on=0, since=-86400)
        assert evidence(chronic, condition(0, RESTARTED, on=1, dated=False)) == approx(
            0.25, abs=0.01
        )
        assert evidence(chronic, condition(0, DOWN)) == approx(10)

    def test_a_wait_that_is_over_counts_only_for_a_running_pod_that_turned_unready(self):
        def weight(state, on, rollout=-INF):
            return weigh(condition(0, state, on, -119, seen=-10, ended=-5), rollout=rollout).weight

        assert weight(UNREADY, 0) == [4]
        assert weight(UNREADY, 0, rollout=-60) == weight(STARTING, 0) == weight(UNREADY, -1) == [0]

    @pytest.mark.parametrize(("times", "kept"), [(1.0, 0.1), (3.0, 1.0)])
    def test_a_restart_that_ended_an_earlier_fault_fades_unless_it_repeats(self, times, kept):
        restart = condition(0, RESTARTED, 0, times=times)
        after_a_fault = weigh(restart, timeline=MOVED._replace(recovered=-50))
        assert after_a_fault.weight / weigh(restart).weight == approx([kept])

    def test_a_pod_that_waits_to_start_is_no_fault_even_outside_a_rollout(self):
        assert weigh(condition(0, STARTING, on=0)).weight == approx([0.3])

    def test_the_last_rollout_is_the_latest_new_pod_change_or_start(self):
        given = cluster(4, pods=[pod(0, born=-50)], conditions=[condition(2, STARTING, since=-70)])
        times = np.array([-90.0, -60.0])
        changes = Changes(np.array([0, 1]), times, np.ones(2), times)
        assert last_rollout(given, changes).tolist() == [-50, -60, -70, -INF]


def logged(row, timeline=MOVED, rollout=-INF, **options):
    return weigh_logs(cluster(logs=[row], **options), np.array([rollout]), timeline, P)


class TestLogs:
    # 36 silent bins come before these four, so 3 * (0 + 3) * 4 / 36 = 1 line is allowed, and 3
    # more are chance. 99 remain.
    NEW = (25, 26, 26, 26)

    def test_a_new_template_counts_two_for_each_tenfold_of_lines(self):
        found = logged(template(0, self.NEW))
        assert (found.believed[0], found.onset[0]) == (approx(4), -120)
        assert (found.after[0], found.before[0]) == (103, 0)

    def test_warnings_stay_weak_however_many_there_are(self):
        assert logged(template(0, (900, 900, 900, 900), severity=0)).believed == approx([1])

    def test_ten_warnings_equal_an_error_and_ten_errors_a_fatal_one(self):
        assert logged(template(0, (6, 6, 6, 6), severity=0)).believed == approx(2 * np.log10([3]))
        assert logged(template(0, (1, 1, 1, 2), severity=2)).believed == approx(2 * np.log10([11]))

    def test_a_flood_is_capped(self):
        assert logged(template(0, [1e9] * 4)).believed == [5]

    def test_a_chronic_template_counts_only_for_its_surge(self):
        assert logged(template(0, [50] * 40)).believed.sum() == 0
        # Allowed: 3 * (36 + 3) * 4 / 36 = 13 for its rate, and 2 for its largest bin.
        found = logged(template(0, [1] * 36 + [29, 29, 29, 30]))
        assert (found.believed[0], found.before[0]) == (approx(4), approx(4))

    def test_a_burst_like_an_earlier_one_or_yesterdays_is_nothing_new(self):
        assert logged(template(0, [50] + [0] * 38 + [90])).believed.sum() == 0
        assert logged(template(0, self.NEW, yesterday=60)).believed.sum() == 0

    def test_logs_that_begin_with_the_fault_are_new_and_earlier_ones_chronic(self):
        assert logged(template(0, (25, 25, 26, 26)), watched=-120).believed == approx([4])
        assert logged(template(0, [25] * 15), watched=-450).believed.sum() == 0
        with_the_series = MOVED._replace(history=-150.0)
        assert logged(template(0, [25] * 4), with_the_series, watched=-120).believed.sum() == 0

    def test_with_no_series_to_date_the_fault_logs_count_half(self):
        assert logged(template(0, self.NEW), SNAPSHOT).believed == approx([2], abs=0.001)

    def test_a_template_that_stopped_before_the_trouble_fades(self):
        # It writes faster than a line a second, so it has stopped after 3 s, and halves in 8 s.
        busy = (1e4, 1e4)
        assert logged(template(0, busy, last=-11), CALM).believed == approx([2.5], abs=0.001)
        assert logged(template(0, busy, last=-11), MOVED).believed == approx([5])
        long_ago = logged(template(0, busy + (0,) * 10, last=-300), CALM).believed
        assert long_ago == approx([5 * 0.1 * 0.5], abs=0.01)

    def test_one_that_stopped_with_an_earlier_fault_fades_even_if_nothing_was_logged_since(self):
        row = template(0, (1e4, 1e4, 0, 0), last=-70)
        given = cluster(logs=[row])
        given = given._replace(logs=given.logs._replace(watched=(-1200.0, -70.0)))
        alone, after_a_fault = (
            weigh_logs(given, np.array([-INF]), CALM._replace(recovered=end), P).believed[0]
            for end in (-INF, -60.0)
        )
        assert after_a_fault < 0.1 * alone

    def test_a_slow_template_has_not_stopped_until_three_of_its_gaps_have_passed(self):
        # Eleven lines from -240 s to -60 s are 18 s apart, so it has been silent for 6 s too long.
        slow, going_on = (
            logged(template(0, (6, 5, 0, 0, 0, 0, 0, 0), last=t), CALM) for t in (-60, 0)
        )
        assert slow.believed / going_on.believed == approx([0.5 ** (6 / 8)])

    def test_a_template_that_began_long_before_the_series_moved_counts_less(self):
        assert logged(template(0, [1e9] * 24)).believed == approx([5 / 2])

    def test_a_single_error_is_no_evidence_but_is_worth_showing(self):
        found = logged(template(0, [1]))
        assert found.believed.sum() == 0 and found.telling == [True]

    def test_each_new_pod_may_write_ten_lines(self):
        nine_new = [pod(0, born=-100)] * 9
        assert logged(template(0, self.NEW), pods=nine_new).believed == approx([2])

    def test_what_only_warming_pods_or_a_rollouts_probes_say_is_start_up_noise(self):
        assert logged(template(0, self.NEW, warming=True)).believed == approx([0.4])
        probes = template(0, self.NEW, severity=0, from_cluster=True)
        assert logged(probes).believed == approx([4])
        assert logged(probes, rollout=-100).believed == approx([0.4])


def compare(*rows, pods=None):
    return compare_replicas(
        INSTANCES, cluster(pods=pods or [pod(0)] * len(rows), values=rows).pod_series, 15.0, P
    )


def errors(of_pod, spreads, before=0.0):
    """Errors' floor is 0.03 on the scale of the root, so a flat series moves in known spreads."""
    ratios = (0.1 + 0.03 * np.array([before, *np.broadcast_to(spreads, 5)])) ** 2 - 0.0005
    return series(of_pod, ratios[0], ratios[1:], ERRORS)


class TestReplicas:
    def test_a_pod_counts_from_four_spreads_and_more_with_each_doubling(self):
        found = compare(errors(0, 0), errors(1, 0), errors(2, 3.9), errors(3, 4.001), errors(4, 16))
        assert found.standout == approx([0, 0, 0, 2.5, 7.5], abs=0.01)
        assert found.hint.tolist() == [False, False, True, True, True]

    def test_two_bad_pods_of_three_stand_out(self):
        assert compare(errors(0, 0), errors(1, 8), errors(2, 8)).standout == approx([0, 5, 5])

    def test_pods_that_all_got_much_worse_suffer_alike(self):
        found = compare(errors(0, 30), errors(1, 32), errors(2, 40))
        assert not found.standout.any() and not found.hint.any()
        assert found.worse.tolist() == [False, False, True]

    def test_pods_that_all_suffer_noisily_differ_only_by_chance(self):
        found = compare(errors(0, (4, 5, 20, 6, 5)), errors(1, (5, 22, 4, 18, 19)))
        assert found.rose.all() and not found.worse.any()

    @pytest.mark.parametrize(("now", "stands_out"), [(1 / 30, False), (0.3, True)])
    def test_a_stray_failure_that_a_sibling_also_had_is_noise(self, now, stands_out):
        given = cluster(pods=FOUR, values=[series(p, 0.0, 0.0, ERRORS) for p in range(4)])
        given.pod_series.baseline[1, 3] = 1 / 30
        given.pod_series.recent[0, -2:] = now
        assert compare_replicas(INSTANCES, given.pod_series, 15.0, P).standout.any() == stands_out

    def test_a_pod_that_always_differed_or_has_caught_up_does_not_stand_out(self):
        assert not compare(errors(0, 0), errors(1, 20, before=20)).standout.any()
        assert not compare(errors(0, 20, before=20), errors(1, 20)).standout.any()

    def test_two_samples_or_most_recent_ones_are_enough_but_a_spike_is_not(self):
        rows = [errors(1, (0, 0, 0, 8, 8)), errors(2, (8, 0, 8, 8, 0)), errors(3, (0, 0, 0, 0, 50))]
        assert compare(errors(0, 0), *rows).standout == approx([0, 5, 5, 0])

    def test_a_pod_that_only_showed_a_common_fault_a_sample_earlier_does_not_stand_out(self):
        early = errors(1, (0, 0, 0, 8, 28))
        assert not compare(errors(0, (0, 0, 0, 0, 29)), early).standout.any()
        assert compare(errors(0, (0, 0, 0, 0, 2)), early).standout == approx([0, 5])

    def test_a_noisy_baseline_raises_the_bar(self):
        calm, spiky = np.full(7, 0.1), np.array([0.1] * 5 + [0.5, 0.1])
        assert compare(series(0, calm, 0.1), series(1, calm, 0.4)).standout[1] > 0
        assert compare(series(0, calm, 0.1), series(1, spiky, 0.4)).standout[1] == 0

    def test_warming_up_is_no_excuse_for_errors(self):
        assert compare(errors(0, 0), errors(1, 8), pods=[pod(0), pod(0, born=-30)]).standout[1] > 0

    def test_a_rise_that_began_long_ago_is_not_taken_for_noise(self):
        found = compare(series(0, 0.1, 0.1), series(1, [0.1] * 3 + [0.4] * 4, 0.4))
        assert found.standout[1] > 0 and found.before[1] == 0.1

    def test_a_new_pod_is_held_to_its_siblings_past_once_it_is_warm(self):
        rows = series(0, 0.1, 0.1), series(1, np.nan, 1.0)
        assert compare(*rows, pods=[pod(0), pod(0, born=-106)]).standout[1] > 0
        assert compare(*rows, pods=[pod(0), pod(0, born=-104)]).standout[1] == 0
        calmed = rows[0], series(1, np.nan, (1.0, 1.0, 1.0, 0.1, 0.1))
        assert compare(*calmed, pods=[pod(0), pod(0, born=-110)]).standout[1] == 0


def test_group_quantiles_match_numpy():
    rng = np.random.default_rng(0)
    groups, values = rng.integers(0, 20, 100), rng.normal(size=100)
    values[::7] = np.nan
    expected = [
        np.nanquantile(values[groups == g], 1 / 3, method="lower") for g in np.unique(groups)
    ]
    assert quantile_by(groups, values, 20, 1 / 3)[np.unique(groups)] == approx(expected)
