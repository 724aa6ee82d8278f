"""Firing alerts as facts."""

import numpy as np

from blamerank.scoring.facts import CONTEXT, Facts, facts_of
from blamerank.scoring.ranker import Alerts


def alert_facts(alerts: Alerts) -> Facts:
    rows = np.arange(len(alerts.entity))
    return facts_of("alert", rows, role=CONTEXT, entity=alerts.entity, onset=alerts.began)
