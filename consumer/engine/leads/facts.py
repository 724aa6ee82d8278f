"""A ranking's table of facts as records with their outcomes: those of a lead, and the others."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from blamerank.consumer.engine.leads.details import Details
from blamerank.consumer.engine.state.system import Snapshot
from blamerank.consumer.incident_view import MAX_OTHERS
from blamerank.consumer.leads import Discount, Fact
from blamerank.scoring.cluster_input import INSTANCES
from blamerank.scoring.compiled import Flags, Floats, Ints
from blamerank.scoring.facts import CONTEXT, KINDS, NONE, REASONS, FactKind, Facts
from blamerank.scoring.grouped import any_by, max_by, sum_by
from blamerank.scoring.ranker import Ranking
from blamerank.scoring.signals import CPU, ROLE, SATURATED, UNAVAILABLE

DIGITS = 6  # of scores
# The most facts of each kind that a lead gives of one candidate.
_MOST: dict[FactKind, int] = {"shift": 5, "instance": 5, "condition": 4, "log": 3, "change": 3}
_MOST_OF_OTHER_KINDS = 2
_FAINT = 0.1  # of an entity's strongest shift: a lead leaves weaker ones to the view
_MATERIAL = 0.1  # of a candidate's score: a lead gives the facts of others that add this much
_LEAST_ADDED = 0.005  # to the score of an entity that is no candidate
_LEAST_DISCOUNT = 0.05
_DIRECT = (
    3.0  # times as telling: an entity's own log says what is wrong, a caller's only that it is
)
# That it is down or short of something says what broke. Latency and errors do not.
_SAYS_WHY = {UNAVAILABLE: 4.0, SATURATED: 2.0}
_START_UP_S = 90.0


class Told(NamedTuple):
    of_candidate: dict[int, list[Fact]]  # its own, and the log lines that name it
    in_lead: list[Fact]
    others: list[Fact]
    also_moved: list[str]  # the entities that even `others` has no room for
    details: Details


def tell(snapshot: Snapshot, ranking: Ranking, listed: list[int]) -> Told:
    """`listed` are the candidates. What the lead's facts add to each sums to its score."""
    ledger, table = ranking.ledger, ranking.ledger.facts
    is_listed = np.zeros(ledger.size + 1, np.bool_)  # the extra item is for NONE
    is_listed[listed] = True
    believed = table.believed
    is_shift = table.of_kind("shift") & (table.part == NONE)
    strongest = max_by(table.entity, believed * is_shift, ledger.size)[table.entity]
    own = table.telling & (is_listed[table.entity] | is_listed[table.named])
    own &= ~is_shift | (believed >= _FAINT * strongest)
    entries = is_listed[ledger.holder] & (ledger.amount > _MATERIAL * ranking.score[ledger.holder])
    adds = any_by(ledger.fact, entries, len(own)) & ~table.of_kind("rest")

    # Of the others, each entity's strongest fact comes before any entity's second.
    spare = np.flatnonzero(table.telling & (table.role != CONTEXT) & ~own & ~adds)
    is_first = believed >= max_by(table.entity[spare], believed[spare], ledger.size)[table.entity]
    spare = spare[np.lexsort((-believed[spare], ~is_first[spare]))]
    chosen = np.flatnonzero(own | adds)
    chosen = chosen[np.argsort(-believed[chosen].round(DIGITS), kind="stable")]
    rows = np.concatenate([chosen, spare[:MAX_OTHERS]])
    teller = _Teller(snapshot, ranking, rows, is_listed)

    groups, is_own, is_adding = teller.folded(range(len(chosen))), own[rows], adds[rows]
    picked = {name: teller.of_entity(name, groups, is_own) for name in listed}
    in_lead = {group[0]: group for name in listed for group in picked[name]}
    in_lead |= {group[0]: group for group in groups if is_adding[group].any()}
    records = {first: teller.record(group) for first, group in in_lead.items()}
    is_told = np.zeros(len(own), np.bool_)
    is_told[rows[[row for group in in_lead.values() for row in group]]] = True

    others = [group for group in groups if group[0] not in in_lead]
    others = (teller.folded(range(len(chosen), len(rows))) + others)[:MAX_OTHERS]
    kept = rows[[group[0] for group in (*in_lead.values(), *others)]]
    kept = kept[table.role[kept] != CONTEXT]
    unsaid = any_by(table.entity, table.telling & (table.role != CONTEXT), ledger.size)
    unsaid[table.entity[kept]] = False
    return Told(
        {name: [records[group[0]] for group in found] for name, found in picked.items()},
        [*records.values(), *_rest(snapshot, ranking, listed, is_told)],
        [teller.record(group) for group in others],
        [snapshot.names[entity] for entity in np.flatnonzero(unsaid).tolist()],
        teller.details,
    )


class _Teller:
    """Holds the chosen `rows` of the table as lists. Its methods take places in those lists."""

    def __init__(self, snapshot: Snapshot, ranking: Ranking, rows: Ints, is_listed: Flags) -> None:
        ledger, names = ranking.ledger, snapshot.names
        self._snapshot, self._now = snapshot, snapshot.request.now
        self._onset = snapshot.inputs.began if math.isnan(ranking.onset) else ranking.onset
        columns: list[Any] = [column[rows].tolist() for column in ledger.facts[:-1]]
        self._facts = Facts._make([*columns, None])
        self._believed = ledger.facts.believed[rows].tolist()
        self.details = Details(snapshot, self._facts)

        place = np.full(len(ledger.facts.kind), NONE)
        place[rows] = np.arange(len(rows))
        least = np.where(is_listed[ledger.holder], 0.0, _LEAST_ADDED)
        entries = np.flatnonzero((place[ledger.fact] != NONE) & (ledger.amount > least))
        self._added: dict[int, list[tuple[str, float]]] = {}
        for row, holder, amount in _zipped(
            place[ledger.fact[entries]], ledger.holder[entries], ledger.amount[entries]
        ):
            self._added.setdefault(row, []).append((names[holder], amount))

        taken = 1.0 - ledger.kept[:, rows]
        reasons, places = np.nonzero(taken >= _LEAST_DISCOUNT)
        shares = taken[reasons, places].round(2)
        order = np.argsort(-shares, kind="stable")
        self._discounts: dict[int, list[Discount]] = {}
        for row, reason, share, by in _zipped(
            places[order], reasons[order], shares[order], ledger.by[reasons, rows[places]][order]
        ):
            discount: Discount = {"reason": REASONS[reason], "share": share}
            if by != NONE:
                discount["by"] = names[by]
            self._discounts.setdefault(row, []).append(discount)

    def folded(self, rows: Iterable[int]) -> list[list[int]]:
        """One reason on several pods is one fact, and so are several shifts of one pod."""
        facts, cluster = self._facts, self._snapshot.cluster
        groups: dict[Hashable, list[int]] = {}
        for row in rows:
            key: Hashable = row
            if cluster and KINDS[facts.kind[row]] == "condition":
                key = facts.entity[row], cluster.episodes[facts.source[row]].reason
            elif cluster and KINDS[facts.kind[row]] == "instance":
                key = facts.entity[row], cluster.inputs.pod_series.part[facts.source[row]]
            groups.setdefault(key, []).append(row)
        return list(groups.values())

    def of_entity(self, entity: int, groups: list[list[int]], is_own: Flags) -> list[list[int]]:
        """The groups that are about it, the most telling first, and only so many of each kind."""
        facts, counts, found = self._facts, Counter[int](), []
        about = [g for g in groups if entity in (facts.entity[g[0]], facts.named[g[0]])]
        for group in sorted(about, key=lambda group: self._order(group[0], entity)):
            kind = facts.kind[group[0]]
            if is_own[group[0]] and counts[kind] < _MOST.get(KINDS[kind], _MOST_OF_OTHER_KINDS):
                found.append(group)
                counts[kind] += 1
        return found

    def _order(self, row: int, entity: int) -> tuple[float, ...]:
        """Signs of trouble by strength. Then changes: those before the onset, the latest first."""
        facts = self._facts
        if facts.role[row] == CONTEXT:
            return 1.0, facts.onset[row] > self._onset, abs(facts.onset[row] - self._onset)
        if facts.part[row] not in (NONE, INSTANCES):
            return self._order_of_part(row)
        is_hearsay = facts.named[row] != NONE or facts.entity[row] != entity
        weight = 1.0 / _DIRECT if is_hearsay else _SAYS_WHY.get(facts.role[row], 1.0)
        if self._is_cpu_after_change(row):
            weight = 1.0 / _DIRECT
        return 0.0, -round(self._believed[row] * weight, DIGITS), 0.0

    def _is_cpu_after_change(self, row: int) -> bool:
        """A new version takes CPU to start, which does not say what is wrong with it."""
        facts, inputs = self._facts, self._snapshot.inputs
        if facts.entity[row] not in inputs.changes.service.tolist():
            return False
        if KINDS[facts.kind[row]] not in ("shift", "instance") or self._series_kind(row) != CPU:
            return False
        own = inputs.changes.service == facts.entity[row]
        onset = min(facts.onset[row], 0.0)  # that of an instance is not known
        return bool((np.abs(inputs.changes.time[own] - onset) <= _START_UP_S).any())

    def _order_of_part(self, row: int) -> tuple[float, ...]:
        """An operation or a version says more than its whole, so it goes just before it."""
        facts = self._facts
        alike = [
            self._believed[other]
            for other, entity in enumerate(facts.entity)
            if entity == facts.entity[row]
            and KINDS[facts.kind[other]] == "shift"
            and self._series_role(other) == self._series_role(row)
        ]
        return 0.0, -round(max(alike), DIGITS), -1.0, -facts.after[row]

    def _series_role(self, row: int) -> int:
        return int(ROLE[self._series_kind(row)])

    def _series_kind(self, row: int) -> int:
        inputs, part = self._snapshot.inputs, self._facts.part[row]
        series = inputs.cluster.parts[part] if inputs.cluster and part != NONE else inputs.series
        return int(series.kind[self._facts.source[row]])

    def record(self, group: list[int]) -> Fact:
        facts, row, kind = self._facts, group[0], KINDS[self._facts.kind[group[0]]]
        added: dict[str, float] = {}
        for member in group:
            for name, amount in self._added.get(member, ()):
                added[name] = added.get(name, 0.0) + amount
        onset, end = facts.onset[row], max([facts.end[member] for member in group])
        fact: Any = {
            "kind": kind,
            "entity": self._snapshot.names[facts.entity[row]],
            "onset": round(self._now + onset, 3) if onset < math.inf else 0.0,
            "strength": round(facts.strength[row], 2),
            "added": {name: a for name, amount in added.items() if (a := round(amount, DIGITS))},
            "discounts": self._discounts.get(row, []),
            **self.details.of(kind, group),
        }
        if end < math.inf:
            fact["end"] = round(self._now + end, 3)
        record: Fact = fact
        return record


def _rest(snapshot: Snapshot, ranking: Ranking, listed: list[int], is_told: Flags) -> list[Fact]:
    """One fact for each candidate that stands for all those that the lead has no room for."""
    ledger = ranking.ledger
    untold = ~is_told[ledger.fact] & (ledger.amount > 0.0)
    sums = sum_by(ledger.holder, ledger.amount * untold, ledger.size)[listed].round(DIGITS)
    counts = np.bincount(ledger.holder[untold], minlength=ledger.size)[listed]
    return [
        Fact(
            kind="rest",
            entity=(name := snapshot.names[entity]),
            onset=0.0,
            strength=0.0,
            added={name: added},
            discounts=[],
            count=count,
        )
        for entity, added, count in zip(listed, sums.tolist(), counts.tolist(), strict=True)
        if added
    ]


def _zipped(*columns: Ints | Floats) -> Iterable[tuple[Any, ...]]:
    return zip(*(column.tolist() for column in columns), strict=True)
