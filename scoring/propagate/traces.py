"""The rule for traced services, where it is known which part of their trouble is their own."""

import numpy as np

from blamerank.scoring.compiled import Floats
from blamerank.scoring.detect.traces import ROLE_OF_FINDING
from blamerank.scoring.facts import BREAKS, COMPLAINS, DELAYS, NONE
from blamerank.scoring.grouped import any_by
from blamerank.scoring.ledger import Ledger
from blamerank.scoring.parameters.metrics import Parameters
from blamerank.scoring.propagate.scene import Scene
from blamerank.scoring.signals import FAILING, SATURATED, SLOW


def follow_traces(ledger: Ledger, scene: Scene, p: Parameters) -> None:
    """Latency and errors count against a traced entity only as far as they arise in it."""
    series, facts, rows = scene.inputs.series, ledger.facts, scene.seen.rows
    finding = ROLE_OF_FINDING[series.kind]
    if (finding == NONE).all():
        return
    is_shift = (facts.of_kind("shift") & (facts.part == NONE))[ledger.fact]
    source = facts.source[ledger.fact] * is_shift
    is_delay = is_shift & (ledger.role == DELAYS)
    ledger.discount("unfelt", np.where(is_delay, _felt(scene, p)[source], 1.0))

    held = ledger.by_role()
    other_fault = held[SATURATED:COMPLAINS].sum(axis=0)
    for shown, arisen in ((SLOW, DELAYS), (FAILING, BREAKS)):
        # A proxy's metrics may show calls that no span does.
        is_traced = any_by(rows, finding == arisen, len(scene.seen.rate))
        entities = any_by(series.service, finding == arisen, ledger.size)
        seen = np.where(series.edge < 0, entities[series.service], is_traced[rows])[source]
        seen &= is_shift & (ledger.role == shown) & entities[ledger.holder]
        own = np.minimum((held[arisen] + other_fault) / p.propagation.certain, 1.0)[ledger.holder]
        ledger.discount("victim", 1.0 - p.traces.passed_on * seen * (1.0 - own))


def _felt(scene: Scene, p: Parameters) -> Floats:
    """Per series of a delay, from 0 to 1: how far the seconds that it adds can matter.

    Milliseconds that doubled are a clear shift, but matter little beside a second lost elsewhere.
    """
    series, shifts = scene.inputs.series, scene.seen.shifts
    added = np.maximum(shifts.after - shifts.before, 0.0)
    believed = added * np.minimum(shifts.strength / p.propagation.certain, 1.0)
    enough = p.traces.felt * believed[ROLE_OF_FINDING[series.kind] == DELAYS].max(initial=0.0)
    felt: Floats = np.minimum((added + 1e-12) / (enough + 1e-12), 1.0)
    return felt
