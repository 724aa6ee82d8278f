"""A suspect must account for the present harm: in time, in kind and in size."""

from itertools import groupby

import numpy as np
import pytest

from blamerank.scoring.detect.episodes import find_excursions
from blamerank.scoring.detect.series import measure
from blamerank.scoring.facts import REASONS
from blamerank.scoring.rank import DefaultRanker, account
from blamerank.scoring.ranker import Alerts
from blamerank.scoring.signals import CPU, DIRECTION, FLOOR, GENERIC, LATENCY, kind_of
from tests.scoring.clusters import cluster
from tests.scoring.systems import P, inputs_of, ints, ranked, series_of, step

FORK = [(0, 1), (0, 2)]


def first(ranking):
    return int(ranking.score.argmax())


def pulses(calm, faulty, *spans):
    """60 samples, 15 s apart, that are `faulty` in each span of them."""
    return [faulty if any(a <= at < b for a, b in spans) else calm for at in range(60)]


def failing(service, *spans, level=0.4):
    return [
        (service, "error_ratio", pulses(0.0, level, *spans)),
        (service, "latency_p50", pulses(0.05, 5 * level, *spans)),
    ]


class TestInTime:
    EARLIER, NOW = (40, 48), (56, 60)

    def test_a_larger_fault_that_recovered_is_history(self):
        windows = [
            *failing(0, self.EARLIER, self.NOW),
            *failing(1, self.EARLIER, level=0.9),
            *failing(2, self.NOW),
        ]
        found = ranked(inputs_of(3, FORK, windows))
        assert (first(found), found.confidence[2], found.onset) == (2, 2, -45)
        facts = found.ledger.facts
        assert found.score[1] < 0.01
        assert set(found.ledger.kept[REASONS.index("over"), facts.entity == 1]) == {0}
        assert set(facts.end[facts.entity == 1]) == {-180}

    def test_with_no_alert_a_fault_that_has_ended_is_never_above_low(self):
        def confidence(span):
            windows = [*failing(0, span), *failing(1, span), *failing(2)]
            return ranked(inputs_of(3, FORK, windows, symptoms=[])).confidence[1]

        assert [confidence((52, 60)), confidence((49, 57))] == [2, 0]

    def test_nor_is_it_while_something_else_is_a_little_slow(self):
        windows = [*failing(0, (49, 57)), *failing(1, (49, 57))]
        windows.append((2, "latency_p50", pulses(0.05, 0.2, (50, 60))))
        found = ranked(inputs_of(3, [(0, 1)], windows, symptoms=[]))
        assert (first(found), found.confidence[1]) == (1, 0)

    def test_pulses_of_the_same_series_are_one_fault(self):
        windows = [*failing(0, self.EARLIER, self.NOW), *failing(1, self.EARLIER, self.NOW)]
        found = ranked(inputs_of(3, FORK, [*windows, *failing(2)]))
        assert (first(found), found.onset) == (1, -285)


class TestPeers:
    def believed(self, kind, *factors):
        windows = [(n, "cpu", step(1, factor)) for n, factor in enumerate(factors)]
        inputs = inputs_of(len(factors), [], windows, symptoms=[])
        inputs = inputs._replace(series=inputs.series._replace(kind=np.full(len(factors), kind)))
        facts = ranked(inputs).ledger.facts
        return facts.believed[facts.of_kind("shift") & (facts.entity == 0)].sum()

    def test_what_most_peers_do_is_noise(self):
        assert self.believed(CPU, 1.8, 1.8, 1.8, 1.8) == pytest.approx(
            0.1 * self.believed(CPU, 1.8, 1, 1, 1)
        )

    def test_for_an_unknown_kpi_one_peer_is_enough(self):
        assert self.believed(CPU, 1.8, 1.8, *[1] * 6) == self.believed(CPU, 1.8, *[1] * 7)
        assert self.believed(GENERIC, 9, 9, *[1] * 6) < 0.2 * self.believed(GENERIC, 9, *[1] * 7)

    def test_requests_are_never_judged_against_peers(self):
        assert self.believed(LATENCY, 9, 9, 9, 9) == self.believed(LATENCY, 9, 1, 1, 1) > 2


class TestALoneResource:
    """Service 1 takes nine times the CPU while its timers are calm, and service 0 is slow."""

    def first(self, rivals_latency):
        windows = [(n, "cpu", step(0.2, 1.8 if n == 1 else 0.2)) for n in range(3)]
        latencies = [(0.2, 1.0), (0.05, 0.05), (0.02, rivals_latency)]
        windows += [(n, "latency_p50", step(*levels)) for n, levels in enumerate(latencies)]
        return first(ranked(inputs_of(3, FORK, windows)))

    def test_it_beats_a_blip(self):
        assert self.first(0.08) == 1

    def test_it_loses_to_a_callee_whose_delay_accounts_for_the_harm(self):
        assert self.first(0.82) == 2


def test_a_slow_edge_with_nothing_to_compare_points_to_the_caller_but_never_surely():
    windows = [((0, 1), "latency_p50", step(0.05, 1)), (1, "latency_p50", step(0.04, 0.04))]
    found = ranked(inputs_of(2, [(0, 1)], [(0, "latency_p50", step(0.1, 1.1)), *windows]))
    assert (first(found), found.confidence[0]) == (0, 1)


class TestAlerts:
    """Service 0 fails a little, and a third party, 1, a little more. Nothing measures 2."""

    def inputs(self, kpi):
        windows = [(0, "error_ratio", step(0, 0.02)), (1, "error_ratio", step(0, 0.004))]
        alerts = Alerts(ints([2]), np.zeros(1), ints([kind_of(kpi)]))
        return inputs_of(3, FORK, windows)._replace(alerts=alerts)

    def test_one_that_says_its_subject_is_down_is_evidence(self):
        assert first(ranked(self.inputs("up"))) == 2

    def test_one_about_requests_is_only_the_harm(self):
        assert first(ranked(self.inputs("error_ratio"))) != 2

    def test_one_that_fired_long_before_is_another_story(self):
        inputs = self.inputs("up")
        old = inputs.alerts._replace(began=np.array([-800.0]))
        assert first(ranked(inputs._replace(alerts=old))) != 2


class TestWhatIsUnseen:
    def test_jobs_that_are_not_understood_lower_the_confidence(self):
        inputs = inputs_of(2, [(0, 1)], [(n, "error_ratio", step(0, 0.3)) for n in (0, 1)])
        assert [ranked(inputs._replace(unread=n)).confidence[1] for n in (0, 2)] == [2, 1]

    def test_a_partial_reply_makes_nobody_silent(self):
        windows = [(0, "cpu", step(1, 1)), (1, "cpu", step(1, np.nan))]
        inputs = inputs_of(2, [(0, 1)], windows)
        found = [ranked(inputs._replace(is_partial=partial)).status for partial in (False, True)]
        assert found == ["ranked", "no_anomaly"]


def test_a_store_that_nothing_is_known_to_call_explains_those_that_nothing_else_does():
    windows = [(n, "error_ratio", step(0, 0.5)) for n in (0, 1)]
    inputs = inputs_of(3, [(0, 1)], [*windows, (2, "queue_lag", step(10, 9000))])
    assert [first(ranked(inputs._replace(stores=ints(s)))) for s in ([], [2])] == [1, 2]


def test_a_busy_node_is_not_taken_to_use_a_store():
    windows = [(0, "error_ratio", step(0, 0.5)), (1, "latency_p50", step(0.001, 0.003))]
    busy = (2, "cpu_pressure", step(0.2, 0.7))
    inputs = inputs_of(3, [], [*windows, busy])
    inputs = inputs._replace(stores=ints([1]), cluster=cluster(3, nodes=[2]))
    ranker = DefaultRanker()
    scanned = ranker.measure(inputs)
    seen = measure(inputs, scanned.series, scanned.links.serving, P)
    _, scene = account(inputs, seen, scanned.parts, P)
    assert scene.troubled[2]
    assert scene.dependencies.users.tolist() == [0]


@pytest.mark.parametrize("seed", range(20))
def test_the_kernel_finds_the_excursions_that_plain_code_does(seed):
    rng = np.random.default_rng(seed)
    kpis = ["latency_p50", "call_rate", "up"]
    rows = [rng.normal(0, 0.2, 40) + np.repeat(rng.choice([0, 0, 4, -4], 10), 4) for _ in kpis]
    series = series_of([(0, kpi, row) for kpi, row in zip(kpis, rows, strict=True)])
    expected = []
    for i, (row, kind) in enumerate(zip(rows, series.kind, strict=True)):
        way, spread = DIRECTION[kind], np.hypot(np.median(np.abs(np.diff(row))), FLOOR[kind])
        off = (row - np.quantile(row, 0.5 - 0.25 * way)) / spread
        off = off * way if way else np.abs(off)
        for is_off, run in groupby(range(40), (off > 2).__getitem__):
            if is_off and (off[run := list(run)] > 5).sum() >= 2:
                expected.append([i, 40 * i + run[0], 40 * i + run[-1]])
    table, scratch = np.empty((99, 3), np.int64), np.empty(80)
    count = find_excursions(series, series.values, np.zeros(3), FLOOR, 5.0, 2, 2.0, scratch, table)
    assert table[:count].tolist() == expected != []
