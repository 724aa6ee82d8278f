"""The rules of detection, on series small enough to work out by hand."""

from math import exp, hypot, log, nan, sqrt

import numpy as np
import pytest
from pytest import approx

from blamerank.scoring.detect.alert_time import AlertTime, nearness, persistence
from blamerank.scoring.detect.baseline import jitter, least_baseline, spread_over
from blamerank.scoring.detect.burst import Rise, burst_above, log_likelihood_ratio
from blamerank.scoring.detect.onset import corroborated, timeliness
from blamerank.scoring.detect.series import measure, scan
from blamerank.scoring.detect.shifts import Detected, belief, detect, strength_of
from blamerank.scoring.detect.step import pulse_bar, step_bar
from blamerank.scoring.detect.trend import steady_growth
from blamerank.scoring.signals import CPU, LATENCY
from tests.scoring.systems import P, inputs_of, ints, series_of, step

D, ALERT = P.detection, AlertTime(0.0, 15.0, 300.0, 30.0)
FAR = (0.32 + sqrt(0.0005)) ** 2 - 0.0005  # the error ratio that is 32 floors above zero


def burst(levels, bar=0.5, step_s=15.0):
    """With a floor of 0.1."""
    levels = np.array(levels, float)
    return burst_above(levels, step_s * np.arange(len(levels)), bar, 0.1, D, np.empty(999))


def detected(kpi, values, **usual):
    series = series_of([(0, kpi, values)])._replace(**{k: np.array([v]) for k, v in usual.items()})
    return Detected(*(float(column[0]) for column in detect(series, ALERT, P)[0]))


def measured(*windows, size=3, edges=(), serving=(0, 1, 2), **options):
    inputs = inputs_of(size, edges, windows, **options)
    return measure(inputs, scan(inputs, P), np.isin(np.arange(size), serving), P)


def strengths(*windows, **options):
    return measured(*windows, **options).shifts.strength.tolist()


def found_with(**columns):
    count = len(next(iter(columns.values())))
    return Detected(*(np.array(columns.get(n, [0] * count), float) for n in Detected._fields))


class TestBaseline:
    def test_jitter_is_the_deviation_of_gaussian_noise(self):
        assert jitter(np.random.default_rng(0).normal(0, 3, 20_000)) == approx(3, rel=0.02)

    def test_a_drifting_series_has_a_wider_spread_over_a_longer_lag(self):
        drift, scratch = np.arange(40.0), np.empty(99)
        assert spread_over(drift, 1, 99, 0.0, D, scratch) == approx(41 / 40 / sqrt(2))
        assert spread_over(drift, 8, 99, 3.0, D, scratch) == approx(41 / 40 * hypot(8 / sqrt(2), 3))
        assert spread_over(drift, 30, 99, 0.0, D, scratch) == approx(41 / 40 * 10 / sqrt(2))


class TestBurst:
    def test_the_likelihood_ratio_counts_hits_and_misses(self):
        assert log_likelihood_ratio(3, 3, 0.1) == approx(3 * log(10))
        assert log_likelihood_ratio(2, 4, 0.1) == approx(2 * log(5) + 2 * log(0.5 / 0.9))
        assert log_likelihood_ratio(1, 20, 0.1) == 0

    def test_a_step_is_as_surprising_as_the_baselines_tail_makes_it(self):
        """Never seen in 38 samples is 1 in 40, and ten floors beyond the peak 1 in 100 of that."""
        rise = burst([0] * 38 + [1] * 4)
        assert rise == approx(Rise(10 / (39 / 38), 3.5 * log(4000), 0, 1, 38, 41, 0))

    def test_pulses_are_one_burst_with_its_longest_pause(self):
        rise = burst([0] * 38 + [1, 0, 0, 0, 1, 0, 1, 0])
        assert (rise.first, rise.last, rise.pause_s, rise.level) == (38, 44, 45, 1)
        assert rise.surprise == approx(log_likelihood_ratio(3, 7, 1 / 4000) * 2.5 / 3)

    @pytest.mark.parametrize(
        ("calm", "step_s", "first"), [(10, 15, 30), (11, 15, 43), (1, 300, 30), (2, 300, 34)]
    )
    def test_a_long_pause_parts_two_bursts_but_one_calm_sample_never_does(
        self, calm, step_s, first
    ):
        assert burst([0] * 30 + [1, 1] + [0] * calm + [1, 1], step_s=step_s).first == first

    def test_a_ramp_starts_where_it_left_the_noise(self):
        assert burst([0] * 30 + [0.1, 0.3, 0.45, 1, 1, 1]).first == 31

    def test_a_few_earlier_incidents_count_as_one_sample_each(self):
        rise = burst(([0] * 14 + [1] * 5) * 2 + [0] * 20 + [1] * 4)
        assert (rise.size, rise.surprise) == approx((10 / (59 / 58), 3.5 * log(60 / 3)))

    def test_earlier_incidents_do_not_make_bumps_look_long(self):
        bumpy = [0] * 9 + [0.3]
        rise = burst(bumpy * 4 + [1] * 18 + bumpy * 4 + [0] * 20 + [1] * 4)
        assert rise.surprise == approx(3.5 * log(120 / 2))

    def test_a_habit_of_spiking_takes_most_of_the_surprise(self):
        """Four visits of two samples: 9 in 100 usually, half as many independent, and spiky."""
        rise = burst(([0] * 18 + [1] * 2) * 4 + [0] * 18 + [1] * 4)
        assert rise.surprise == approx(log(100 / 9) * (4 / 2 - 0.5) * 0.5)

    def test_a_habit_of_mere_bumps_does_not(self):
        bumpy = burst(([0] * 19 + [0.3]) * 4 + [0] * 18 + [1] * 4)
        assert bumpy.surprise == approx(3.5 * log(100 * (1 / 0.4) ** 2))

    def test_sparse_pulses_of_a_noisy_series_are_found_with_no_step(self):
        noisy = [1, 1.6] * 60
        noisy[-3], noisy[-9], noisy[-15] = 6, 6, 6
        assert detected("cpu", noisy).after == approx(6)
        times = 15.0 * (np.arange(120) - 119)
        bars = [
            pulse_bar(np.log(v), times, ALERT, 0.4, D, np.empty(99)) for v in (noisy, noisy[::-1])
        ]
        assert bars == approx([(log(1.6) / 2 + log(6)) / 2, np.inf])

    def test_the_bar_lies_half_way_up_a_step_and_at_least_one_noise_high(self):
        times = 15.0 * (np.arange(48) - 47)
        bars = [
            step_bar(np.array(step(1.0, top)), times, ALERT, 0.4, D, np.empty(99))
            for top in (3, 1.6, 1.3)
        ]
        assert bars == approx([2, 1.4, np.inf])

    def test_pulses_must_stand_two_noises_high_within_three_samples_of_a_long_step(self):
        coarse, times = ALERT._replace(step_s=300.0), 300.0 * (np.arange(44) - 43)
        pulses = [np.array([0.0] * 40 + [top, 0, 0, top]) for top in (1, 0.7)]
        assert [pulse_bar(v, times, coarse, 0.4, D, np.empty(99)) for v in pulses] == [0.5, np.inf]

    def test_the_first_quarter_of_a_short_window_is_baseline_and_ten_samples_of_a_long_one(self):
        assert [least_baseline(count, D) for count in (4, 20, 40, 400)] == [2, 5, 10, 10]

    def test_the_end_of_a_dip_is_no_rise(self):
        assert detected("call_rate", [40] * 60 + [4] * 15 + [40] * 15).after != approx(40)


class TestStrength:
    def test_it_grows_with_the_root_of_the_size_and_then_more_slowly(self):
        sizes = [strength_of(Rise(n, 0, 0, n / 10, 0, 0, 0), 0.1, D) for n in (2, 8, 18, 32, 512)]
        assert sizes == approx([0, 2, 4, 6, 14])

    def test_a_large_move_of_a_noisy_series_counts_for_more_than_its_spreads(self):
        """Five spreads of four floors each: 2 + 3 * sqrt(4) = 8."""
        assert strength_of(Rise(5, 0, 0, 2.0, 0, 0, 0), 0.1, D) == approx(2)

    def test_belief_is_a_half_at_the_doubt(self):
        assert [belief(nats, D) for nats in (0, 10, 40)] == approx([0, 0.5, 16 / 17])

    def test_nearness_falls_slowly_before_the_alert_and_fast_after_it(self):
        assert [nearness(t, ALERT) for t in (0, -300, -2700, 30)] == approx([1, 0.5, 0.1, 0.5])

    def test_what_was_over_before_the_alert_fades(self):
        assert [persistence(t, ALERT) for t in (0, -15, -60, -150)] == approx([1, 1, 0.5, 0.1])
        assert detected("cpu", step(0.1, 1)).lasting == 1
        assert detected("cpu", step(0.1, 1) + [0.1] * 4).lasting == approx(0.5)

    def test_an_alert_between_two_pulses_still_sees_them(self):
        pulses = [0.1] * 40 + [1, 0.1, 0.1, 0.1, 0.1, 0.1] * 4
        assert detected("cpu", pulses).strength == approx(detected("cpu", step(0.1, 1)).strength)

    @pytest.mark.parametrize(
        ("kpi", "falls"),
        [("call_rate", True), ("x", True), ("latency_p50", False), ("ready", True)],
    )
    def test_only_some_kinds_are_wrong_by_falling(self, kpi, falls):
        found = detected(kpi, step(10, 1))
        assert (found.before, found.after) == approx((10, 1) if falls else (0, 0))

    def test_a_level_that_is_usual_at_this_hour_keeps_a_tenth(self):
        usual = detected("cpu", step(0.1, 1), usual_high=1.1)
        assert (usual.unusual, usual.recurring) == approx((0.1, 1))
        unusual = detected("cpu", step(0.1, 1), usual_high=0.2)
        assert (unusual.unusual, unusual.recurring) == approx((1, 0))


class TestTrend:
    def test_steady_growth_counts_beyond_ordinary_drift(self):
        """The quarters' medians are 0.4 apart, and the error of that is 0.1 / sqrt(16)."""
        rise = steady_growth(np.arange(64) / 40, 0.1, D, np.empty(99))
        assert (rise.size, rise.surprise) == approx(((1.2 - 0.3) / 0.1, 0.5 * 16**2))

    def test_a_step_or_a_slow_drift_is_no_trend(self):
        for levels in (np.repeat([0.0, 2.0], 32), np.arange(64) / 250):
            assert steady_growth(levels, 0.01, D, np.empty(99)).size == 0

    def test_a_leak_is_found_with_no_step(self):
        assert detected("memory", [1e9 * exp(n / 60) for n in range(120)]).gradual == 1


class TestCorroboration:
    def surprises(self, services, onsets, symptoms=(), spiked=None):
        series = series_of([(service, "cpu", []) for service in services])
        found = found_with(surprise=[10, 4, 2], onset=onsets, spiked=spiked or [0, 0, 0])
        return corroborated(series, found, np.isin(range(3), symptoms), 45, P.timing)

    def test_shifts_of_one_service_lend_each_other_half_but_at_most_double(self):
        assert self.surprises([0, 0, 0], [-60, -30, -200]) == approx([12, 8, 2])

    def test_the_symptom_lends_to_what_began_with_it(self):
        assert self.surprises([0, 1, 2], [-60, -30, -200], symptoms=[1]) == approx([12, 4, 2])

    def test_a_kind_that_often_spikes_needs_more_surprise(self):
        found = self.surprises([0, 1, 2], [-60, -30, -200], spiked=[10, 5, 0])
        assert found == approx([5, 2, 1])

    def test_an_old_spike_is_noted(self):
        calm = [0.1, 0.11] * 20
        assert [detected("cpu", v).spiked for v in (calm, [0.1, 5, *calm], [*calm, 5])] == [0, 1, 0]


class TestTiming:
    def test_requests_must_move_with_the_incident_but_saturation_may_lead(self):
        """45 s are free, 60 s more for saturation, and 120 s beyond that cost half."""
        found = found_with(onset=[-145, -265, -205, -325, 165, -900], gradual=[0, 0, 0, 0, 0, 1])
        kinds = ints([LATENCY, LATENCY, CPU, CPU, CPU, CPU])
        assert timeliness(kinds, found, -100, 0, 15, P.timing) == approx([1, 0.5, 1, 0.5, 0.5, 1])

    def test_the_symptom_outvotes_a_larger_earlier_shift(self):
        windows = [
            (0, "latency_p50", step(0.1, 0.4, 8, 60)),
            (1, "latency_p50", step(0.1, 5, 16, 52)),
        ]
        assert (measured(*windows).onset, measured(*windows, symptoms=[2]).onset) == (-105, -225)

    def test_of_two_like_shifts_the_one_nearer_the_alert_dates_the_incident(self):
        assert measured((1, "cpu", step(1, 9, 40, 60)), (2, "cpu", step(1, 8, 8, 92))).onset == -105

    def test_silence_dates_an_incident_in_which_nothing_moved(self):
        assert measured((0, "cpu", [1.0] * 48), (1, "cpu", step(1, nan, 4, 44))).onset == -45

    def test_pulses_are_marked_as_such(self):
        found = measured((0, "cpu", step(1, 9)), (1, "cpu", [1] * 40 + [9, 1] * 4))
        assert (found.found.pause_s > 0).tolist() == [False, True]

    def test_traffic_has_less_of_a_vote(self):
        early, late = step(100, 400, 12, 56), (2, "cpu", step(100, 400, 8, 60))
        onsets = [
            measured((1, kpi, [v * 4 if v > 100 else v for v in early]), late).onset
            for kpi in ("cpu", "call_rate")
        ]
        assert onsets == [-165, -105]

    def test_a_workload_that_serves_nothing_does_not_date_the_incident(self):
        windows = [(1, "cpu", step(0.1, 0.4, 8, 60)), (2, "cpu", step(0.1, 5, 16, 52))]
        assert (measured(*windows).onset, measured(*windows, serving=[1]).onset) == (-225, -105)

    def test_an_old_shift_counts_in_full_only_if_requests_suffer(self):
        def kept(kpi):
            old, new = (strengths((0, kpi, step(1, 10, n, 100)))[0] for n in (61, 20))
            return old / new

        assert kept("latency_p50") == approx(1, abs=0.02)
        assert kept("cpu") == approx((300 / 1200) / (300 / 585), abs=0.02)

    def test_a_rule_that_waited_an_hour_still_finds_its_onset(self):
        assert measured((0, "error_ratio", step(0, 0.3, 61)), step_s=60).onset == -3600

    def test_a_huge_shift_counts_after_two_samples_and_one_is_doubted(self):
        one, two = (strengths((0, "latency_p95", step(0.1, 1.4, n)), step_s=60)[0] for n in (1, 2))
        assert one < 1.5 < 3 < two


class TestWeights:
    def test_a_shift_on_15_calls_counts_half(self):
        slow = (0, "latency_p50", step(0.1, 1))
        assert strengths(slow, (0, "call_rate", [15 / 120] * 48))[0] == approx(
            strengths(slow)[0] / 2
        )

    def test_a_short_shift_of_unknown_kind_is_doubted_twice_over(self):
        known, unknown = (strengths((0, kpi, step(100, 200, 2)))[0] for kpi in ("cpu", "x"))
        assert unknown < 0.25 * known

    def test_a_series_of_unknown_kind_counts_about_half(self):
        known, unknown = (strengths((0, kpi, step(100, 200, 20)))[0] for kpi in ("cpu", "x"))
        assert 0.4 * known < unknown < 0.5 * known

    @pytest.mark.parametrize(
        ("calls", "left"), [(10, 1), (20, 1 - 0.85 / 2), (40, 0.15), (80, 0.15)]
    )
    def test_more_calls_explain_more_cpu_in_proportion(self, calls, left):
        busy = (0, "cpu", step(1, 4, 20))
        found = strengths(busy, (0, "call_rate", step(10, calls, 20)))[0]
        assert found == approx(left * strengths(busy)[0], rel=0.02)


class TestPresence:
    CALM = (0, "cpu", [1.0] * 48)

    @pytest.mark.parametrize(("missed", "since"), [(2, np.inf), (3, -30), (40, np.inf)])
    def test_a_service_is_silent_once_overdue_unless_it_left_long_ago(self, missed, since):
        assert measured(self.CALM, (1, "cpu", step(1, nan, missed, 48 - missed))).silent[1] == since

    def test_a_series_with_gaps_is_overdue_only_after_twice_its_longest(self):
        sparse = [1, nan, nan] * 14 + [1]
        found = [measured(self.CALM, (1, "cpu", sparse + [nan] * n)).silent[1] for n in (6, 7)]
        assert found == [np.inf, -60]

    def test_a_service_with_one_series_left_is_not_silent(self):
        found = measured(self.CALM, (1, "cpu", step(1, nan, 4)), (1, "memory", [1.0] * 48))
        assert found.silent[1] == np.inf

    def test_a_service_that_is_back_was_still_silent_unless_all_were(self):
        away = (1, "cpu", [*step(1, nan), 1, 1, 1])
        assert measured(self.CALM, away).silent[1] == -150
        assert measured((0, *away[1:]), away).silent[1] == np.inf

    def test_a_few_failed_scrapes_are_no_silence(self):
        assert measured(self.CALM, (1, "cpu", [*step(1, nan, 3), 1, 1, 1])).silent[1] == np.inf

    def test_a_silent_service_needs_no_fall_of_its_calls_as_well(self):
        assert strengths(self.CALM, (1, "call_rate", step(10, nan, 4)))[1] == 0
        alive = (1, "cpu", [1.0] * 48)
        assert strengths(alive, (1, "call_rate", step(10, nan, 4)))[1] > 0

    def test_a_call_counter_that_ends_has_fallen_to_zero(self):
        found = measured(self.CALM, ((0, 1), "call_rate", step(10, nan, 4)), edges=[(0, 1)]).shifts
        assert (found.before[1], found.after[1], found.onset[1]) == (10, 0, -45)
        size = sqrt(32 * log(10.2 / 0.2) / 0.09)
        assert found.strength[1] == approx(2 * (sqrt(size / 2) - 1) * 600 / 615)

    def test_errors_that_appear_rose_from_zero(self):
        found = measured(self.CALM, (0, "error_ratio", [FAR] * 4)).shifts
        assert (found.before[1], found.after[1], found.strength[1]) == approx((0, FAR, 6))
        few_calls = (0, "call_rate", [15 / 60] * 48)
        assert strengths(few_calls, (0, "error_ratio", [FAR] * 4))[1] == approx(3)

    def test_but_not_errors_that_are_nearly_as_old_as_the_window(self):
        assert strengths((0, "cpu", [1.0] * 6), (0, "error_ratio", [0.5] * 4))[1] == 0

    def test_a_new_service_is_a_suspect_and_an_idle_one_is_first_called(self):
        timed = (1, "latency_p50", [0.5] * 4)
        new, idle, busy = (
            measured(self.CALM, timed, *rate)
            for rate in ([], [(1, "call_rate", step(0, 9, 4))], [(1, "call_rate", [9.0] * 48)])
        )
        assert [m.shifts.strength[1] for m in (new, idle, busy)] == [1.5, 0, 0]
        assert [m.first_called[1] for m in (new, idle, busy)] == [True, True, False]

    def test_samples_that_ended_long_ago_are_no_data(self):
        assert [measured((0, "cpu", step(1, nan, n))).has_data for n in (41, 42)] == [True, False]
