"""Records verdicts. A typed name is checked against the incident, so that no typo is learned."""

import re
import unicodedata
import zlib
from difflib import SequenceMatcher
from typing import NamedTuple

import orjson

from blamerank.consumer.errors import BlamerankError
from blamerank.consumer.incident_view import IncidentView, may_know, verdict_history
from blamerank.consumer.render.cases import also_moved, view_facts
from blamerank.consumer.streams.connection import REDIS_ERRORS
from blamerank.consumer.streams.store import Store
from blamerank.consumer.text import flatten, mention, quote

# How alike two names are, from 0 to 1, when one is worth a mention and when it is likely meant.
_NEAR, _LIKELY_MEANT = 0.6, 0.75
_SHORTEST_PART = 3


class Match(NamedTuple):
    """A name that is not known may still be right: the cause may never have been measured."""

    known: bool
    nearest: str | None = None
    likely_meant: bool = False


class Sent(NamedTuple):
    """A posted verdict. `seen` is the `fingerprint` that its page had; a script sends none."""

    name: str
    note: str
    withdrawn: bool
    force: bool
    seen: str | None


def fingerprint(view: IncidentView) -> str:
    """Changes with every verdict and withdrawal."""
    return f"{zlib.crc32(orjson.dumps(verdict_history(view))):x}"


def as_typed(name: str | None) -> str:
    """In the Unicode form in which names are stored."""
    return unicodedata.normalize("NFC", (name or "").strip())


def known_names(view: IncidentView) -> list[str]:
    """The services and nodes that a view speaks of, the suspects first."""
    lead = view["lead"]
    names = [name for c in lead["candidates"] for name in (c["service"], *c["path"])]
    names += [*view["first_ranking"], *lead["symptoms"]]
    names += [top["service"] for top in view["top_leads"] if top["service"]]
    names += [*(fact["entity"] for fact in view_facts(view)), *also_moved(view)]
    names += [name for edge in view["edges"] for name in edge]
    return list(dict.fromkeys([*names, *view.get("services", [])]))


def match(view: IncidentView, name: str) -> Match:
    names = known_names(view)
    if name in names:
        return Match(known=True)
    # A pod stands for its service, and `node/` or a namespace is easily left out or added.
    spellings = {
        pod: fact["entity"]
        for fact in view_facts(view)
        for pod in ([fact["instance"]["name"]] if "instance" in fact else [])
        + (fact["condition"]["instances"] if "condition" in fact else [])
    }
    spellings |= {known: known for known in names}
    likeness = dict.fromkeys(spellings.values(), 0.0)
    for spelling, meant in spellings.items():
        likeness[meant] = max(likeness[meant], _likeness(_bare(name), _bare(spelling)))
    nearest = max(likeness, key=likeness.__getitem__, default=None)
    if nearest is None or (best := likeness[nearest]) <= _NEAR:
        return Match(known=False)
    # Of a very large system a view holds only some names, so this one may be among the rest.
    complete = len(view.get("services", [])) >= view.get("service_count", 0)
    return Match(False, nearest, best >= _LIKELY_MEANT and complete)


def entity_meant(view: IncidentView, typed: str) -> str:
    """The entity that a reader asks about; by default, the first suspect."""
    listed = [candidate["service"] for candidate in view["lead"]["candidates"]]
    # An agent may hand back a name as it was shown, in quotes.
    for name in known_names(view) if typed else listed:
        if as_typed(typed) in ("", name, mention(name)):
            return name
    leads = f"its leads: {', '.join(map(mention, listed[:10])) or 'none'}"
    if not typed:
        raise BlamerankError(f"{view['id']} has no suspect; {leads}")
    nearest = match(view, typed).nearest
    hint = f" (did you mean {mention(nearest)}?)" if nearest else ""
    if may_know(view, typed):
        state = "is not among the names that this incident keeps, so it was not a suspect"
    else:
        state = "was not a known service or node, so nothing rules it in or out"
    raise BlamerankError(f"{mention(typed)} {state}{hint}. Incident {view['id']}, {leads}")


def _likeness(typed: str, known: str) -> float:
    """From 0 to 1. People shorten names, as `cart` for `cartservice`, so a part counts as close."""
    matcher = SequenceMatcher(None, known, typed, autojunk=False)
    if len(typed) >= _SHORTEST_PART and (
        known.startswith(typed) or typed in re.split("[-_.]", known)
    ):
        # `cart` is more likely `cartservice` than `cart-db`.
        rest = known.replace(typed, "", 1).strip("-_.")
        return 1.0 if rest in ("service", "svc") else max(_LIKELY_MEANT, matcher.ratio())
    return matcher.ratio() if matcher.quick_ratio() > _NEAR else 0.0


def _bare(name: str) -> str:
    return name.rpartition("/")[2].casefold()[:200]


async def record(
    store: Store, incident: str, name: str, note: str | None, force: bool, how_to_force: str
) -> str:
    """Record a verdict and say so. Without `force`, a likely typo is refused."""
    view, name = await _incident(store, incident), as_typed(name)
    found = match(view, name)
    unknown = f"{mention(name)} is no service or node that {view['id']} knows"
    hint = f"; did you mean {mention(found.nearest)}?" if found.nearest else "."
    if found.likely_meant and not force:
        raise BlamerankError(
            f"{unknown}{hint} Nothing was recorded. To record it as it stands, {how_to_force}"
        )
    await _send(store, view, name, note_for(view, name, note))
    said = f"Recorded {mention(name)} as the cause of {view['id']}."
    if (earlier := view["verdict"]) and earlier["root_cause"] != name:
        why = f" ({quote(earlier['note'], 100)})" if earlier["note"] else ""
        said += f" It replaces {mention(earlier['root_cause'])}{why}, which stays in the timeline."
    if not found.known:
        return f"{said} But {unknown}{hint} A second verdict corrects it."
    suspects = [candidate["service"] for candidate in view["lead"]["candidates"]]
    return said if name in suspects else f"{said} It was not one of the suspects."


async def withdraw(store: Store, incident: str, note: str | None) -> str:
    view = await _incident(store, incident)
    if view["verdict"] is None:
        raise BlamerankError(f"{view['id']} has no verdict to withdraw")
    name = view["verdict"]["root_cause"]
    await _send(store, view, name, note, withdrawn=True)
    return f"Withdrew {mention(name)} as the cause of {view['id']}."


def note_for(view: IncidentView, name: str, note: str | None) -> str | None:
    """Agreeing with the verdict that stands, and adding nothing, keeps its note."""
    earlier = view["verdict"]
    return note or (earlier["note"] if earlier and earlier["root_cause"] == name else None)


async def _incident(store: Store, name: str) -> IncidentView:
    if not name:
        raise BlamerankError("a verdict needs the id of an incident or an alert")
    return await store.find_incident(name)


async def _send(
    store: Store, view: IncidentView, name: str, note: str | None, withdrawn: bool = False
) -> None:
    try:
        await store.confirm(view, name, note, withdrawn)
    except REDIS_ERRORS as error:
        cause = flatten(str(error) or type(error).__name__)
        raise BlamerankError(f"Redis did not take the verdict, so give it again: {cause}") from None
