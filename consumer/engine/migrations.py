"""Rewrites the JSON document of an older checkpoint as that of today's format.

The functions here work on plain JSON, with the field names that were released. So a change to
today's records cannot change how an old checkpoint is read. The result is checked when it is read.
"""

from collections.abc import Callable
from typing import Any
from unicodedata import normalize

import orjson

from blamerank.consumer.engine.incidents.alerts import digest
from blamerank.consumer.render.prompt import prompt_for

Json = Any


def upgrade(document: bytes, version: int) -> bytes:
    """The document in the newest format."""
    if version not in _STEPS:
        return document
    return _with_composed_names(_STEPS[version](orjson.loads(document)))


def _with_composed_names(document: Json) -> bytes:
    """Events now spell names in Unicode's form NFC. Under another, a service would fall silent."""
    system, data = document["live"]["system"], orjson.dumps(document)
    names = {name for key in system["series"] for name in key}
    names.update((system.get("cluster") or {}).get("names", ()))
    for name in sorted(names):
        if (composed := normalize("NFC", name)) not in names:  # two records cannot be merged
            names.add(composed)
            data = data.replace(orjson.dumps(name), orjson.dumps(composed))
    return data


def _from_1(system: Json) -> Json:
    """Format 1 had one timeline, and less of each incident."""
    settings, clock, tracker = (system.pop(part) for part in ("settings", "clock", "ledger"))
    for incident in tracker["open"].values():
        first = incident["alerts"][0]
        incident["subject"] = {
            "id": first["id"],
            "name": first["name"],
            "symptom": first["service"],
        }
        incident["last_heard"] = incident["last_alert"]
        incident["checked"] = incident["finding"]["now"]
        incident["last_lead"] = orjson.dumps(incident.pop("lead")).decode()
    _drop_nan(clock["held"])
    return {"settings": settings, "live": {"clock": clock, "tracker": tracker, "system": system}}


def _from_2(document: Json) -> Json:
    """Format 2 had records of its own for candidates and leads. Format 3 holds them as sent."""
    _drop_nan(document["past_use"]["strays"])
    for timeline in filter(None, (document["live"], document["past"])):
        _drop_nan(timeline["clock"]["held"])
        tracker = timeline["tracker"]
        for incident in (*tracker["open"].values(), *tracker["closed"].values()):
            incident["last_lead"] = orjson.dumps(_lead_from_2(incident["last_lead"])).decode()
            finding = incident["finding"]
            finding["candidates"] = [_candidate_from_2(item) for item in finding.pop("suspects")]
            others = finding.pop("others")  # each is [name, rank, score, terms, shift, has_signs]
            finding["others"] = [_fact_from_2(other[0], other[4]) for other in others if other[4]]
            finding["also_moved"] = [other[0] for other in others if not other[4]]
    return document


def _drop_nan(events: list[Json]) -> None:
    """Releases 0.1 and 0.2 wrote a KPI that was NaN as null, which they could not read again."""
    for event in events:
        if event.get("kpis"):
            event["kpis"] = {
                kpi: value for kpi, value in event["kpis"].items() if value is not None
            }


def _candidate_from_2(suspect: Json, route: Json = None) -> Json:
    route = route or {"path": [], "hops": [], "relations": []}
    hops = [dict(zip(("caller", "callee", "supported"), hop, strict=True)) for hop in route["hops"]]
    for hop, relation in zip(hops, route["relations"], strict=False):
        if relation != "calls":
            hop["kind"] = relation
    kind = "node" if suspect["service"].startswith("node/") else "service"
    candidate = suspect | {"path": route["path"], "hops": hops, "kind": kind}
    if candidate["probability"] is None:
        del candidate["probability"]
    if not candidate["outside"]:
        del candidate["outside"]
    return candidate


def _fact_from_2(entity: str, shift: Json) -> Json:
    """Format 2 did not keep what came of it."""
    fact = {"kind": "gap" if shift["kpi"] == "reporting" else "shift", "entity": entity}
    outcome = {"strength": 0.0, "added": {}, "discounts": []}
    return {**fact, "onset": shift["onset"], **outcome, "shift": shift}


def _lead_from_2(record: Json) -> Json:
    subject, finding = record["subject"], record["finding"]
    candidates = list(map(_candidate_from_2, finding["suspects"], record["routes"]))
    named = subject["id"], record["incident_id"], record["ts"], record["revision"]
    lead: Json = {
        **{"schema": 1, "id": f"lead-{digest(*named)}"},
        **{"alert_id": subject["id"], "alert_name": subject["name"], "symptom": subject["symptom"]},
        **{key: record[key] for key in ("incident_id", "revision", "news", "ts", "profile")},
        "symptoms": sorted(record["symptoms"]),
        "status": finding["status"],
        "recurring": finding["status"] == "ranked" and any(c["recurring"] for c in candidates[:1]),
        "onset": finding["onset"],
        "candidates": candidates,
        "similar": record["precedents"],
        "warnings": record["warnings"],
    }
    optional = {"unexplained": finding["unexplained"], "alert": subject["text"]}
    lead |= {field: value for field, value in optional.items() if value is not None}
    return lead | {"prompt": prompt_for(lead)}


_STEPS: dict[int, Callable[[Json], Json]] = {
    1: _from_1,
    2: _from_2,
}  # by the format that each reads
