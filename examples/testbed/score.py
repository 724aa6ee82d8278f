"""Compares leads with a run's labels: those that `ask` gives now, or those given live."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from math import inf
from pathlib import Path
from typing import NamedTuple

from blamerank import Lead
from blamerank.consumer.engine.settings import EngineSettings
from blamerank.consumer.incident_view import suspects_of
from blamerank.consumer.investigation import investigate
from blamerank.consumer.render.cases import case_of, lead_facts
from blamerank.consumer.render.leads import say_evidence
from blamerank.consumer.sources.config import PrometheusConfig, SourcesConfig
from examples.testbed.capture import Injected, read_labels, read_leads, serving, span_files

# The alerts' rates look back this far, so a fault shows for so long after its end.
_AFTERMATH_S = 65.0
_SPAN_HISTORY_S = 900.0  # as much as `ask` reads from Jaeger


class Outcome(NamedTuple):
    fault: Injected
    lead: Lead | None

    @property
    def right(self) -> bool:
        return first_suspect(self.lead)[0] in self.fault.causes

    def __str__(self) -> str:
        old = " [not news]" if self.lead and not self.lead["news"] else ""
        return (
            f"{'ok  ' if self.right else 'MISS'} {say_fault(self.fault)} {say_lead(self.lead)}{old}"
        )


def say_fault(fault: Injected) -> str:
    return f"{fault.kind:11} {fault.target:19} {fault.alert.name if fault.alert else 'no alert':13}"


def first_suspect(lead: Lead | None) -> tuple[str, str]:
    """Its name and confidence."""
    if lead and (suspects := suspects_of(lead)):
        return suspects[0]["service"], suspects[0]["confidence"]
    return "", ""


def first_fact(lead: Lead) -> str:
    """What the lead's prompt says first of its first suspect."""
    top = lead["candidates"][0]
    facts = say_evidence(top, case_of(top["service"], lead, lead_facts(lead)), 1)
    return facts[0] if facts else "no fact"


def say_lead(lead: Lead | None) -> str:
    if not lead or not suspects_of(lead):
        return lead["status"] if lead else "no lead"
    return "{} ({}): {}".format(*first_suspect(lead), first_fact(lead))


def say_total(outcomes: list[Outcome]) -> str:
    sure = [it for it in outcomes if not it.right and first_suspect(it.lead)[1] == "high"]
    right = sum(outcome.right for outcome in outcomes)
    total = f"The cause came first in {right} of {len(outcomes)}; {len(sure)} wrong with `high`"
    old = sum(not it.lead["news"] for it in outcomes if it.lead)
    return total + (f"; {old} not news." if old else ".")


@contextmanager
def _asking(saved: Path, metrics: bool, spans: bool) -> Iterator[Callable[[float, float], Lead]]:
    """`ask(at, history_s)` answers as `blamerank ask --at AT` does, given these parts of the run.

    It reads nothing older than `history_s`, if that is less than it would read anyway.
    """

    def ask(at: float, history_s: float) -> Lead:
        prometheus = PrometheusConfig(url=url) if url else None
        if prometheus and history_s < prometheus.backfill_s:
            prometheus = prometheus.model_copy(update={"backfill_s": max(0, int(history_s))})
        files = span_files(saved, at - min(history_s, _SPAN_HISTORY_S), at) if spans else []
        sources = SourcesConfig(prometheus=prometheus)
        return asyncio.run(investigate(sources, EngineSettings(), at, spans=files)).lead

    with serving(saved) if metrics else nullcontext() as url:
        yield ask


def asked(
    saved: Path, *, alone: bool = False, metrics: bool = True, spans: bool = False
) -> Iterator[Outcome]:
    """Ask at each fault's first alert. `alone` hides the faults before it."""
    labels = read_labels(saved)
    with _asking(saved, metrics, spans) as ask:
        for number, fault in enumerate(labels.faults):
            since = fault.calm_since + _AFTERMATH_S if alone and number else -inf
            alert = fault.alert
            yield Outcome(fault, ask(alert.at, alert.at - since) if alert else None)


def asked_in_calm(
    saved: Path, *, metrics: bool = True, spans: bool = False
) -> Iterator[tuple[str, Lead]]:
    """Ask just before each fault, when only something harmless has happened since the last."""
    labels = read_labels(saved)
    with _asking(saved, metrics, spans) as ask:
        for fault in labels.faults:
            events = [it for it in labels.harmless if fault.calm_since < it.started < fault.started]
            said = ", ".join(f"{event.kind} {event.target}" for event in events)
            yield said, ask(fault.started - 1, inf)


def first_lead(fault: Injected, leads: Iterable[Lead]) -> Outcome:
    """The first of these leads that came while the fault lasted."""
    during = (lead for lead in leads if fault.started <= lead["ts"] <= fault.ended)
    return Outcome(fault, next(during, None))


def given_live(saved: Path) -> Iterator[Outcome]:
    labels, leads = read_labels(saved), read_leads(saved)
    return (first_lead(fault, leads) for fault in labels.faults)
