"""Recent changes, with each commit joined to the deploy of its revision."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable, Iterator
from operator import attrgetter, itemgetter

import msgspec

from blamerank.consumer.engine.limits import MAX_CHANGES, capped
from blamerank.consumer.engine.state import rollouts
from blamerank.consumer.engine.state.rollouts import Report, short_sha
from blamerank.consumer.events import Change
from blamerank.consumer.identity.known import Known, changed_services
from blamerank.consumer.leads import ChangeRef
from blamerank.consumer.text import flatten, format_duration

# A commit can wait days for its deploy.
KEPT_S = 7 * 86400.0

# A change that no suspect carries is mentioned only if it is this fresh when the alert begins.
_MENTIONED_S = 1800.0
_MAX_MENTIONS = 2

_time = attrgetter("ts")


class ChangeLog:
    def __init__(self, changes: Iterable[Change] = ()) -> None:
        self._reindex(list(changes))

    def add(self, change: Change) -> bool:
        """Whether it is new."""
        if change.id in self._ids:
            return False
        texts = ("revision", "summary", "url", "author")
        change = msgspec.structs.replace(change, **{n: capped(getattr(change, n)) for n in texts})
        insort(self.changes, change, key=_order)
        self._index(change)
        if len(self.changes) > MAX_CHANGES:
            self._reindex(self.changes[MAX_CHANGES // 10 :])
        return True

    def evict(self, now: float) -> None:
        self._reindex(self.changes[bisect_left(self.changes, now - KEPT_S, key=_time) :])

    def near(self, start: float, end: float, known: Known) -> list[ChangeRef]:
        """The changes of this span, oldest first. A deployed commit counts at its deploy."""
        refs = map(rollouts.describe, rollouts.join(self._reports(start, end, known)))
        return sorted(refs, key=itemgetter("ts", "id"))

    def warnings(self, began: float, now: float, known: Known) -> list[str]:
        """The latest changes that a reader should look at, although no suspect may carry them."""
        found = []
        for change in reversed(self._within(began - _MENTIONED_S, max(now, began))):
            if change.partial:
                problem = "came with its list of files cut, so other services may have changed"
            elif change.kind != "commit" and self._has_no_suspect(change, known):
                problem = f"names no known service: {flatten(change.summary or change.id, 100)}"
            else:
                continue
            label = f"{change.kind} {flatten(short_sha(change) or change.revision or '', 20)}"
            side = "before" if change.ts <= began else "after"
            when = f"{format_duration(began - change.ts)} {side} the alert"
            found.append(f"{label.strip()}, {when}, {problem}")
            if len(found) == _MAX_MENTIONS:
                break
        return found

    def _has_no_suspect(self, change: Change, known: Known) -> bool:
        """A deploy may bring a new service. Configuration of an unknown name is no suspect."""
        services = self._report(change, known).services
        if change.kind == "config" and known.services:
            return not any(name in known.services for name in services)
        return not services

    def _within(self, start: float, end: float) -> list[Change]:
        first = bisect_left(self.changes, start, key=_time)
        return self.changes[first : bisect_right(self.changes, end, key=_time)]

    def _reports(self, start: float, end: float, known: Known) -> Iterator[Report]:
        reports = [self._report(change, known) for change in self._within(start, end)]
        deployed: dict[str | None, set[str]] = {}
        for report in reports:
            if report.sha and report.change.kind != "commit":
                deployed.setdefault(report.sha, set()).update(report.services)
        for report in reports:
            if report.change.kind != "commit" or report.sha not in deployed:
                yield report
            # The commit stays for those of its services that no deploy has carried yet.
            elif waiting := [name for name in report.services if name not in deployed[report.sha]]:
                yield report._replace(services=waiting)

    def _report(self, change: Change, known: Known) -> Report:
        sha = short_sha(change)
        commit = self._commits.get(sha or "")
        services = changed_services(change, known)
        if commit and not (services or change.services):
            in_place = msgspec.structs.replace(commit, namespace=change.namespace)
            services = changed_services(in_place, known)
        return Report(change, services, sha, commit)

    def _reindex(self, changes: list[Change]) -> None:
        self.changes = changes
        self._ids: set[str] = set()
        self._commits: dict[str, Change] = {}
        for change in changes:
            self._index(change)

    def _index(self, change: Change) -> None:
        self._ids.add(change.id)
        if change.kind == "commit" and (sha := short_sha(change)):
            self._commits[sha] = min(change, self._commits.get(sha, change), key=_order)


def _order(change: Change) -> tuple[float, str]:
    return change.ts, change.id
