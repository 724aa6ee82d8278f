"""The alerts that were firing at a past moment, from Prometheus's own `ALERTS`."""

import numpy as np
from msgspec.structs import replace

from blamerank.consumer.events import Alert
from blamerank.consumer.identity.aliases import Names
from blamerank.consumer.sources.alerts.alertmanager import parse_alerts
from blamerank.consumer.sources.metrics.api import Batch, Grid

_FIRING = 'ALERTS{alertstate="firing"}'
_MOST = 100  # the newest


async def firing_alerts(
    batch: Batch, names: Names, at: float, span_s: int, step: int
) -> list[Alert]:
    """They are evidence, and get no leads of their own. None is dated earlier than the span."""
    end = int(np.ceil(at))
    table = await batch.read("ALERTS", _FIRING, Grid(end - span_s // step * step, end, step))
    firing = []
    for labels, values in table.rows() if table else ():
        if steps := int(np.cumprod(~np.isnan(values[::-1])).sum()):
            own = {k: v for k, v in labels.items() if k not in ("__name__", "alertstate")}
            firing.append((min(at, end - (steps - 1) * step), own))
    firing.sort(key=lambda alert: -alert[0])
    return [
        replace(alert, id=f"{alert.id}-{began:.0f}", starts_at=float(began), answer=False)
        for began, labels in reversed(firing[:_MOST])
        for alert in parse_alerts([{"labels": labels}], names, at)
    ]
