"""Past incidents and their confirmed causes: the history prior, and look-alikes."""

from collections import defaultdict
from typing import TypeVar

import msgspec

from blamerank.consumer.engine.limits import MAX_PAST_INCIDENTS, MAX_VERDICTS, capped
from blamerank.consumer.events import Verdict
from blamerank.consumer.incident_view import VerdictEntry, VerdictRef, verdict_entries
from blamerank.consumer.leads import SimilarIncident

HALF_LIFE_S = 30 * 86400.0
_MIN_SIMILARITY = 0.3
_MAX_SIMILAR = 3
_MAX_EARLIER = 20  # verdicts of one incident
# A verdict dated further ahead than this does not count yet.
_SKEW_S = 86400.0

Signature = frozenset[tuple[str, int]]  # the services and KPI kinds that moved
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


def remember(store: dict[_Key, _Value], key: _Key, value: _Value, limit: int) -> None:
    """Store as the newest entry, and forget the oldest past the limit."""
    store.pop(key, None)
    store[key] = value
    if len(store) > limit:
        del store[next(iter(store))]


class PastIncident(msgspec.Struct, frozen=True):
    opened: float
    signature: Signature


class History(msgspec.Struct):
    incidents: dict[str, PastIncident] = {}
    verdicts: dict[str, VerdictRef] = {}  # by incident id
    version: int = 0  # moves with each verdict

    def note(self, incident_id: str, opened: float, signature: Signature) -> None:
        past = PastIncident(opened, signature)
        self.incidents.pop(incident_id, None)
        self.incidents[incident_id] = past
        if len(self.incidents) > MAX_PAST_INCIDENTS:
            # Confirmed incidents are the valuable ones, so the others go first.
            spare = (known for known in self.incidents if known not in self.verdicts)
            del self.incidents[next(spare)]

    def confirm(self, incident_id: str, verdict: Verdict) -> bool:
        """Record it, unless it is a repeat. One that is dated before the latest is only kept."""
        entry = VerdictEntry(
            ts=verdict.ts, root_cause=verdict.root_cause, note=capped(verdict.note)
        )
        if verdict.withdrawn:
            entry["withdrawn"] = True
        entries = verdict_entries(self.verdicts.get(incident_id))
        if entry in entries and (entry == entries[-1] or entry["ts"] < entries[-1]["ts"]):
            return False
        *earlier, last = sorted([*entries, entry], key=lambda each: each["ts"])
        latest = VerdictRef(**last, earlier=earlier[-_MAX_EARLIER:])
        if not earlier:
            del latest["earlier"]
        remember(self.verdicts, incident_id, latest, MAX_VERDICTS)
        self.version += 1
        return True

    def prior(self, now: float, fade: bool) -> dict[str, float]:
        """k / (n + 2) for k of n verdicts naming a service; if they fade, by their weights."""
        named: dict[str, float] = defaultdict(float)
        for verdict in self.verdicts.values():
            age_s = now - verdict["ts"]
            if age_s >= -_SKEW_S and "withdrawn" not in verdict:
                weight = 0.5 ** (max(age_s, 0.0) / HALF_LIFE_S) if fade else 1.0
                named[verdict["root_cause"]] += weight
        total = sum(named.values())
        return {service: weight / (total + 2.0) for service, weight in named.items()}

    def similar(
        self, incident_id: str, signature: Signature, suspect: str, now: float
    ) -> list[SimilarIncident]:
        """Confirmed incidents in which the same series moved (Jaccard), likeliest first."""
        if not self.verdicts or not signature:
            return []
        found = []
        for past_id, verdict in self.verdicts.items():
            if "withdrawn" in verdict:
                continue
            if past := self.incidents.get(past_id):
                ts = past.opened
                similarity = len(signature & past.signature) / len(signature | past.signature)
            else:  # imported, so only its cause is known
                ts = verdict["ts"]
                similarity = _MIN_SIMILARITY * (verdict["root_cause"] == suspect)
            if similarity >= _MIN_SIMILARITY and past_id != incident_id and ts <= now + _SKEW_S:
                found.append((round(similarity, 2), ts, past_id))
        return [
            SimilarIncident(
                incident_id=past_id,
                ts=ts,
                similarity=similarity,
                root_cause=self.verdicts[past_id]["root_cause"],
                note=self.verdicts[past_id]["note"],
            )
            for similarity, ts, past_id in sorted(found, reverse=True)[:_MAX_SIMILAR]
        ]
