"""The kinds of KPI that the rankers tell apart."""

RATE, ERRORS, LATENCY, CPU, THROTTLING, MEMORY, RESTARTS, LAG, GENERIC = range(9)
NO_KIND = -1

_KINDS = {
    "call_rate": RATE,
    "error_ratio": ERRORS,
    "latency": LATENCY,
    "cpu": CPU,
    "cpu_throttled": THROTTLING,
    "memory": MEMORY,
    "restarts": RESTARTS,
    "queue_lag": LAG,
}
_UNITS = ("/s", "ratio", "s", "cores", "ratio", "bytes", "", "", "")
_FAMILIES = {"error": ERRORS, "errors": ERRORS, "availability": ERRORS, "traffic": RATE}


def kind_of(kpi: str) -> int:
    return LATENCY if kpi.startswith("latency_") else _KINDS.get(kpi, GENERIC)


def unit_of(kpi: str) -> str:
    return _UNITS[kind_of(kpi)]


def family_of(kpi: str | None) -> int:
    """The kind that an alert's `kpi` names, or `NO_KIND`."""
    name = (kpi or "").strip().lower()
    kind = _FAMILIES.get(name, kind_of(name))
    return NO_KIND if kind == GENERIC else kind
