"""Finds the service behind a port on loopback that no scrape target has.

A service often serves its metrics on another port than its requests. Its clients then name a port
that nothing else does.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from blamerank.consumer.identity.hosts import is_loopback, normal_address, split_address
from blamerank.consumer.identity.names import Workload
from blamerank.consumer.sources.metrics.backends import find_backend
from blamerank.consumer.sources.metrics.directory import Directory
from blamerank.consumer.sources.metrics.measured import Measured, tallies
from blamerank.consumer.sources.metrics.tally import CALLS, TIME_SPENT, TIMED
from blamerank.scoring.compiled import Floats

_FEWEST_STEPS = 8
_RATE_TOLERANCE = 0.1  # the two sides are scraped at different moments
# How much longer a client may time a call than its server does.
_OVERHEAD_S, _OVERHEAD_SHARE = 0.015, 0.25


def join_ports(directory: Directory, measurements: Sequence[Measured]) -> bool:
    """Add what can be told to the directory's addresses. True if there was anything."""
    rows = [row for measured in measurements for row in measured.rows if row]
    if not any(row.caller and _is_port(row.service.workload) for row in rows):
        return False
    found = dict(_by_traffic(measurements))
    for backend, servers in directory.servers.items():
        if directory.is_known(workload := find_backend(directory, backend)):
            found |= {normal_address(it): workload for it in servers if split_address(it).port}
    new = {port: it for port, it in found.items() if port not in directory.addresses}
    directory.ports |= new
    return any(row.service.workload.name in new for row in rows)


def _is_port(workload: Workload) -> bool:
    host, port = split_address(workload.name)
    return bool(port) and is_loopback(host)


def _by_traffic(measurements: Sequence[Measured]) -> Iterator[tuple[str, Workload]]:
    """A port is a service's if just that one has as many calls unaccounted for, equally long."""
    served: dict[Workload, Floats] = {}
    called: dict[Workload, Floats] = {}
    callers: dict[Workload, set[Workload]] = defaultdict(set)
    for measured in measurements:
        if not (any(measured.rows) and measured.meter.view.requests):
            continue
        own: dict[Workload, Floats] = {}
        for row, counts in zip(measured.rows, tallies(measured), strict=True):
            if row:
                sums, callee = called if row.caller else own, row.service.workload
                sums[callee] = sums.get(callee, 0.0) + counts
                callers[callee].update([row.caller.workload] if row.caller else [])
        served = own | served  # the first meter's
    pairs = [
        (port.name, service)
        for port in filter(_is_port, called)
        for service, counts in served.items()
        if not _is_port(service)
        and service not in callers[port]
        and _agree(called[port], counts, called.get(service))
    ]
    uses = Counter(end for pair in pairs for end in pair)
    return ((port, service) for port, service in pairs if uses[port] == uses[service] == 1)


def _agree(client: Floats, server: Floats, known: Floats | None) -> bool:
    """By the typical step, so that a fault among them does not matter."""
    steps = (client[TIMED] > 0.0) & (server[TIMED] > 0.0)
    if steps.sum() < _FEWEST_STEPS:
        return False
    rest = server[CALLS] - (0.0 if known is None else known[CALLS])
    outer, inner = (np.median(it[TIME_SPENT, steps] / it[TIMED, steps]) for it in (client, server))
    return bool(
        np.median(np.abs(rest[steps] / client[CALLS, steps] - 1.0)) <= _RATE_TOLERANCE
        and -_OVERHEAD_SHARE * inner <= outer - inner <= _OVERHEAD_S + _OVERHEAD_SHARE * inner
    )
