"""Everything that moved, whether or not it made its entity a suspect."""

from collections import Counter
from collections.abc import Iterable
from statistics import median
from typing import Literal

import numpy as np

from blamerank.consumer.incident_view import IncidentView, may_know
from blamerank.consumer.leads import Fact, Moved
from blamerank.consumer.render.cases import also_moved, quoted, view_facts
from blamerank.consumer.render.wording import KINDS, Case, say_fact, say_standing, topic_of
from blamerank.consumer.series_table import unpack
from blamerank.scoring.facts import DOUBTS, REASONS

_IN_A_LEAD = 12
_STRAY, _EARLY_S, _LAST_STEPS = 2.0, 120.0, 3
# These say that a fact is hardly news. The other reasons only say whose fault it is.
_DOUBTS = frozenset(REASONS[:DOUBTS])

State = Literal["moved", "calm", "unmeasured", "unknown"]


def ranked(facts: Iterable[Fact]) -> list[Fact]:
    """The signs of trouble, the strongest first, but each entity's first before any's second."""
    signs = sorted((f for f in facts if KINDS[f["kind"]].is_sign), key=_strength, reverse=True)
    told, topics, turns = Counter[str](), set[tuple[str, str]](), []
    for fact in signs:
        topic = (fact["entity"], topic_of(fact["shift"])) if "shift" in fact else None
        # Another percentile, or the same KPI from another caller, adds little.
        turns.append(len(signs) if topic in topics else told[fact["entity"]])
        told[fact["entity"]] += topic not in topics
        topics.update(filter(None, [topic]))
    return [signs[i] for i in sorted(range(len(signs)), key=turns.__getitem__)]


def _strength(fact: Fact) -> float:
    strength = fact["strength"]
    for discount in fact["discounts"]:
        strength *= 1.0 - discount["share"] * (discount["reason"] in _DOUBTS)
    return strength


def moved_in(facts: list[Fact], onset: float | None) -> list[Moved]:
    """A lead's `moved`, from its own facts and those that it leaves out."""
    told = []
    for fact in ranked(f for f in facts if f["kind"] != "alert")[:_IN_A_LEAD]:
        moved = Moved(
            entity=fact["entity"],
            kind=fact["kind"],
            onset=fact["onset"],
            strength=fact["strength"],
            text=quoted(say_fact(fact, Case(fact["entity"], facts, onset))),
            outcome=say_standing(fact),
        )
        told.append(moved | {"end": fact["end"]} if "end" in fact else moved)
    return told


def is_whole(view: IncidentView) -> bool:
    """Whether it names all that moved. Releases 0.1 and 0.2 and the `paper` profile kept less."""
    return "facts" in view["lead"] and "facts" in view


def touched_by(fact: Fact) -> list[str]:
    """Its entity, and any other that it was measured on or written by."""
    others = [*fact["shift"].get("edge", ())] if "shift" in fact else []
    others += [fact["instance"].get("service", "")] if "instance" in fact else []
    others += [fact["log"]["service"]] if "log" in fact else []
    return list(dict.fromkeys(filter(None, [fact["entity"], *others])))


class States:
    """What an incident can say of each entity. Every page and tool asks here, so they agree."""

    def __init__(self, view: IncidentView) -> None:
        self._view = view
        signs = [fact for fact in view_facts(view) if KINDS[fact["kind"]].is_sign]
        self._moved = {*also_moved(view), *(name for fact in signs for name in touched_by(fact))}
        self._unmeasured = set(view.get("unmeasured", []))
        self._strayed = _strayed(view)

    def of(self, name: str) -> State:
        view = self._view
        if name in self._moved:
            return "moved"
        if name in self._unmeasured or not may_know(view, name):
            return "unmeasured"
        is_judged = is_whole(view) and view["lead"]["status"] != "no_data"
        return "calm" if is_judged and name not in self._strayed else "unknown"


def _strayed(view: IncidentView) -> set[str]:
    """The entities with a series that ends far outside its earlier range.

    That may be too brief for a detector, or come after the lead. Either way it is not calm.
    """
    times, kept = unpack(view.get("series"))
    split = times.searchsorted((view["lead"]["onset"] or view["opened"]) - _EARLY_S)
    names = set()
    for series, values in kept.items():
        before, after = (side[side == side].tolist() for side in np.split(values, [split]))
        if before and after and min(before) >= 0.0:
            levels = median(after), median(after[-_LAST_STEPS:])
            if max(levels) > _STRAY * max(before) or min(levels) < min(before) / _STRAY:
                names.add(series.service)
    return names
