"""Checks a typed name against those that an incident knows, so that a typo is not learned."""

from difflib import SequenceMatcher
from typing import NamedTuple

from blamerank.consumer.errors import BlamerankError
from blamerank.consumer.incident_view import IncidentView, may_know
from blamerank.consumer.render.cases import also_moved, view_facts
from blamerank.consumer.streams.store import Store
from blamerank.consumer.text import mention

# How alike two names are, from 0 to 1, when one is worth a mention and when it is likely meant.
_NEAR, _LIKELY_MEANT = 0.6, 0.75


class Match(NamedTuple):
    """A name that is not known may still be right: the cause may never have been measured."""

    known: bool
    nearest: str | None = None
    likely_meant: bool = False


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
    matcher = SequenceMatcher(b=_bare(name), autojunk=False)
    best, nearest = _NEAR, None
    for spelling, meant in spellings.items():
        matcher.set_seq1(_bare(spelling))
        if matcher.quick_ratio() > best and matcher.ratio() > best:
            best, nearest = matcher.ratio(), meant
    # Of a very large system a view holds only some names, so this one may be among the rest.
    complete = len(view.get("services", [])) >= view.get("service_count", 0)
    return Match(False, nearest, best >= _LIKELY_MEANT and complete)


def entity_meant(view: IncidentView, typed: str) -> str:
    """The entity that a reader asks about; by default, the first suspect."""
    listed = [candidate["service"] for candidate in view["lead"]["candidates"]]
    # An agent may hand back a name as it was shown, in quotes.
    for name in known_names(view) if typed else listed:
        if typed.strip() in ("", name, mention(name)):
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


def _bare(name: str) -> str:
    return name.rpartition("/")[2].casefold()[:200]


async def record(
    store: Store, incident: str, name: str, note: str | None, force: bool, how_to_force: str
) -> str:
    """Record a verdict and say so. Without `force`, a likely typo is refused."""
    if not incident:
        raise BlamerankError("a verdict needs the id of an incident or an alert")
    view, name = await store.find_incident(incident), name.strip()
    found = match(view, name)
    unknown = f"{mention(name)} is no service or node that {view['id']} knows"
    hint = f"; did you mean {mention(found.nearest)}?" if found.nearest else "."
    if found.likely_meant and not force:
        raise BlamerankError(
            f"{unknown}{hint} Nothing was recorded. To record it as it stands, {how_to_force}"
        )
    await store.confirm(view["id"], name, note)
    said = f"Recorded {mention(name)} as the cause of {view['id']}."
    if not found.known:
        return f"{said} But {unknown}{hint} A second verdict corrects it."
    suspects = [candidate["service"] for candidate in view["lead"]["candidates"]]
    return said if name in suspects else f"{said} It was not one of the suspects."
