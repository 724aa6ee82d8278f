"""Which facts are told of an entity, and in what order."""

import re
from collections.abc import Iterable, Iterator

from blamerank.consumer.incident_view import IncidentView
from blamerank.consumer.leads import Candidate, ChangeRef, Evidence, Fact, Lead
from blamerank.consumer.render.wording import (
    KINDS,
    TERSE,
    Case,
    Said,
    Voice,
    is_silence,
    say_fact,
    say_offset,
    topic_of,
    why_set_aside,
)
from blamerank.consumer.text import quote
from blamerank.scoring.facts import FactKind

_ORDER = {kind: position for position, kind in enumerate(KINDS)}
USUAL = "a usual request"
_EXAMPLES = 3
_MINOR = 0.25
_QUOTE_CHARS = 120
# With a port, and not a time of day or a line of a source file.
_ADDRESS = re.compile(
    r"(?<![\w.:-])(?:[a-z][\w.-]{0,80}|\d+(?:\.\d+){3})(?<!\.go|\.py|\.js):\d{2,5}(?![\d:])"
)


def lead_facts(lead: Lead) -> list[Fact]:
    if "facts" in lead:
        return lead["facts"]
    return [fact for candidate in lead["candidates"] for fact in _without_outcomes(candidate)]


def view_facts(view: IncidentView) -> list[Fact]:
    """All that a view keeps, the lead's first. So is a change that the ranking did not weigh."""
    facts = [*lead_facts(view["lead"]), *view.get("facts", [])]
    facts += [
        fact
        for other in view.get("others", [])
        for fact in _shifts(other["service"], other["evidence"])
    ]
    weighed = {(fact["entity"], fact["change"]["id"]) for fact in facts if "change" in fact}
    return facts + [
        _change_fact(name, change)
        for change in view["changes"]
        for name in change["services"]
        if (name, change["id"]) not in weighed
    ]


def also_moved(view: IncidentView) -> list[str]:
    """The entities in which something moved that the view has no fact of."""
    others = view.get("others", [])
    return [*view.get("also_moved", []), *(o["service"] for o in others if o["has_signs"])]


def _without_outcomes(candidate: Candidate) -> Iterator[Fact]:
    """Releases 0.1 and 0.2 and the `paper` profile keep what was seen, but not what came of it."""
    name = candidate["service"]
    yield from _shifts(name, candidate["evidence"])
    for condition in candidate.get("conditions", []):
        fact = _bare("condition", name, condition["since"]) | {"condition": condition}
        yield fact | {"end": condition["ended"]} if "ended" in condition else fact
    for pod in candidate.get("instances", []):
        onset = min((shift["onset"] for shift in pod["evidence"]), default=0.0)
        yield _bare("instance", name, onset) | {"instance": pod}
    yield from (
        _bare("log", name, log["onset"]) | {"log": log} for log in candidate.get("logs", [])
    )
    yield from (_change_fact(name, change) for change in candidate["changes"])


def _shifts(name: str, shifts: list[Evidence]) -> Iterator[Fact]:
    for shift in shifts:
        yield _bare("gap" if is_silence(shift) else "shift", name, shift["onset"]) | {
            "shift": shift
        }


def _change_fact(name: str, change: ChangeRef) -> Fact:
    return _bare("change", name, change["ts"]) | {"change": change}


def _bare(kind: FactKind, entity: str, onset: float) -> Fact:
    """An `onset` of 0 is not known."""
    return Fact(kind=kind, entity=entity, onset=onset, strength=0.0, added={}, discounts=[])


def case_of(name: str, lead: Lead, facts: Iterable[Fact]) -> Case:
    """An entity's own among `facts`, in the order of `KINDS`. A log line is its writer's too."""
    own: list[Fact] = []
    for fact in facts:
        if fact["entity"] == name or ("log" in fact and fact["log"]["service"] == name):
            is_known = "log" in fact and any(other.get("log") == fact["log"] for other in own)
            is_the_alert = fact.get("alert") == lead["alert_name"] and name == lead["symptom"]
            if not (is_known or is_the_alert or fact["kind"] == "rest"):
                own.append(fact)
    # Its own log says what is wrong, where that of a caller only says that something is.
    own.sort(key=lambda f: (_ORDER[f["kind"]], "log" in f and f["log"]["service"] != name))
    # A condition does not name the nodes of its instances, but a namespace implies them.
    placed = [fact["instance"]["node"] for fact in own if "instance" in fact]
    placed = placed or [c.get("namespace") for c in lead["candidates"] if c["service"] == name]
    return Case(name, own, lead["onset"], "pod" if any(placed) else "instance")


def shifts_in(fact: Fact) -> list[Evidence]:
    if "instance" in fact:
        return fact["instance"]["evidence"]
    return [fact["shift"]] if "shift" in fact else []


def queries_of(case: Case) -> dict[str, str | None]:
    """The queries that would confirm a case. PromQL maps to its KPI, and LogQL to None."""
    shifts = [shift for fact in case.facts for shift in shifts_in(fact)]
    logs = [fact["log"] for fact in case.facts if "log" in fact]
    metrics = {shift["query"]: shift["kpi"] for shift in shifts if "query" in shift}
    return metrics | {log["query"]: None for log in logs if "query" in log}


def example_traces(case: Case) -> dict[str, str]:
    """The ids of a few traces, each with what it shows: first the trouble, then a usual request."""
    shifts = [it for fact in case.facts for it in shifts_in(fact) if it.get("traces")]
    bad = {shift["traces"][0]: shift["kpi"] for shift in reversed(shifts[:_EXAMPLES])}
    good = [trace for shift in shifts for trace in shift["traces"][1:] if trace not in bad]
    return dict(reversed(bad.items())) | dict.fromkeys(good[:1], USUAL)


def telling(case: Case) -> list[Fact]:
    """The most telling facts: the first of each kind, then the second. No topic comes twice."""
    firsts: dict[str, Fact] = {}
    seconds: dict[str, Fact] = {}
    told = set()
    for fact in case.facts:
        turn = seconds if fact["kind"] in firsts else firsts
        if fact["kind"] not in turn and (topic := _topic(fact)) not in told:
            turn[fact["kind"]] = fact
            told.add(topic)
    # A condition that adds little, such as one restart a while ago, does not say what broke.
    added = {kind: fact["added"].get(case.name, 0.0) for kind, fact in firsts.items()}
    if "condition" in added and added["condition"] < _MINOR * added.get("shift", 0.0):
        firsts["condition"] = firsts.pop("condition")
    return [*firsts.values(), *seconds.values()]


def _topic(fact: Fact) -> str:
    if "restarts" in fact.get("condition", ()):
        return "restarts"  # as the KPI is called
    shifts = shifts_in(fact)
    # One instance that is down does not say how many are.
    if not shifts or "service" in fact.get("instance", ()) or shifts[0]["kpi"] == "up":
        return fact["kind"]
    return topic_of(shifts[0])


def quoted(said: Said, limit: int = _QUOTE_CHARS) -> str:
    """On one line. A long quote loses its middle, but not an address that stands there.

    An error says what failed first, and why last.
    """
    words = said.quote
    if len(words) > limit:
        ends = limit // 2
        cut = (
            m[0]
            for m in _ADDRESS.finditer(words)
            if m.end() > ends and m.start() <= len(words) - ends
        )
        address = next((f"{found}…" for found in cut if len(found) < ends), "")
        words = f"{words[: ends - len(address)]}…{address}{words[1 - ends :]}"
    return f"{said.text}: {quote(words, limit)}" if words else said.text


def say_briefly(case: Case, most: int | None = None, voice: Voice = TERSE) -> list[str]:
    """A line for each of the `most` telling facts, with the reason where one was set aside."""
    lines, reasons = [], {""}
    for fact in telling(case)[:most]:
        said = say_fact(fact, case, voice)
        when = say_offset(fact, case.onset) if KINDS[fact["kind"]].is_sign else ""
        line = quoted(said._replace(text=said.text + when))
        if "instance" in fact and (more := sum("instance" in f for f in case.facts) - 1):
            line += f" (and {more} more)"
        if (reason := why_set_aside(fact, voice)) not in reasons:
            line += f" ({reason})"
            reasons.add(reason)
        lines.append(line)
    return lines
