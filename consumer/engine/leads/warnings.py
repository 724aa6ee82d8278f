"""What a lead had to do without, the gravest first: the prompt has room for only two."""

from blamerank.consumer.engine.leads.findings import Finding
from blamerank.consumer.engine.leads.subject import Subject
from blamerank.consumer.engine.state.system import System
from blamerank.consumer.identity.names import is_node
from blamerank.consumer.text import flatten

_MAX_WARNINGS = 20
_REFUSED_LATELY_S = 900.0
_REFUSED_SHOWN = 3


def warnings_for(
    system: System, finding: Finding, subject: Subject, topic: str | None, began: float, now: float
) -> list[str]:
    """For a lead at `now` about an incident that `began` then."""
    warnings = [
        *_sources_down(system),
        *finding.caveats,
        *_about_upkeep(finding, subject, topic),
        *_missing_data(system, finding),
        *_about_symptom(system, subject),
        *_source_warnings(system),
        *system.changes.warnings(began, now, system.known),
        *_refused_series(system, now),
    ]
    return warnings[:_MAX_WARNINGS]


def _sources_down(system: System) -> list[str]:
    return [
        f"source {flatten(name, 60)} is down: {flatten(detail, 160)}"
        for name, detail in sorted(system.sources.items())
        if detail is not None
    ]


def _source_warnings(system: System) -> list[str]:
    return [
        f"source {flatten(name, 60)}: {flatten(warning, 200)}"
        for name, warnings in sorted(system.source_warnings.items())
        for warning in warnings
    ]


def _about_upkeep(finding: Finding, subject: Subject, topic: str | None) -> list[str]:
    if topic is None or finding.top is None or finding.top["service"] == subject.symptom:
        return []
    return [f"the alert's name suggests a matter of upkeep ({topic}), so this may be another story"]


def _missing_data(system: System, finding: Finding) -> list[str]:
    layout, warnings = system.layout, []
    if not layout.keys:
        lacking = "metrics of services" if layout.cluster.names else "samples"
        warnings.append(f"no {lacking} have arrived")
    elif finding.status == "no_data" and not finding.too_old:
        if finding.candidates or finding.provisional:
            warnings.append("too few samples near the alert's time")
        else:
            warnings.append("the alerting service calls no other")
    if not layout.pairs:
        warnings.append("no call graph, so victims cannot be told from causes")
    return warnings


def _refused_series(system: System, now: float) -> list[str]:
    lately = [
        (service, refused)
        for service, refused in system.windows.refused.items()
        if now - refused.ts <= _REFUSED_LATELY_S
    ]
    lately.sort(key=lambda item: (-item[1].count, item[0]))
    return [
        f"{flatten(service, 60)} is over its limit of series: {refused.count:,} values were left"
        f" out, such as those of {flatten(refused.example, 40)}"
        if service
        else f"over the limit of services: {refused.count:,} values of new ones were left out"
        for service, refused in lately[:_REFUSED_SHOWN]
    ]


def _about_symptom(system: System, subject: Subject) -> list[str]:
    layout, symptom = system.layout, subject.symptom
    warnings = [subject.warning] if subject.warning else []
    if symptom is None:
        warnings.append("the alert names no service, so the whole system was ranked")
    elif symptom not in layout.index:
        warnings.append(f"no samples or edges for the alerting service {flatten(symptom, 80)}")
    elif layout.pairs and symptom not in layout.linked and not is_node(symptom):
        warnings.append(f"the alerting service {flatten(symptom, 80)} is not in the call graph")
    return warnings
