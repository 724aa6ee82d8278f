"""Replays a suite and collects what the engine said. The engine never sees a label first."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from blamerank.consumer import recording
from blamerank.consumer.engine.settings import EngineSettings
from blamerank.consumer.engine.state.history import History
from blamerank.consumer.engine.state.system import RankRequest, Snapshot
from blamerank.consumer.errors import BlamerankError
from blamerank.consumer.evaluation.shown import Shown, shown
from blamerank.consumer.evaluation.suites import Label, Suite
from blamerank.consumer.events import Alert, Verdict
from blamerank.consumer.identity.aliases import Names, NamesConfig
from blamerank.consumer.leads import Lead, dump_lead
from blamerank.consumer.sources.traces.files import with_spans

Method = Callable[[Snapshot, Label], list[str] | None]  # None where it does not apply


@dataclass
class Trial:
    """One labelled alert. `others` are the rankings of other methods, on the same windows."""

    label: Label
    first: Lead
    last: Lead
    seconds: float
    others: dict[str, list[str] | None] = field(default_factory=dict)
    shown: Shown | None = None  # if the first suspect is wrong
    cause_is_known: bool = True  # the label names a service or node of the recording


def names_in(lead: Lead) -> list[str]:
    return [candidate["service"] for candidate in lead["candidates"]]


def run_suite(
    suite: Suite, settings: EngineSettings, methods: dict[str, Method], feedback: bool = False
) -> Iterator[Trial]:
    """With `feedback`, each label becomes a verdict after its incident, for all later ones."""
    history = History() if feedback else None
    for path, labels in suite.recordings().items():
        spans = sorted({suite.folder / label.spans for label in labels if label.spans})
        yield from _run_recording(path, spans, labels, settings, methods, history)


def _run_recording(
    path: Path,
    spans: list[Path],
    labels: list[Label],
    settings: EngineSettings,
    methods: dict[str, Method],
    history: History | None,
) -> list[Trial]:
    player = recording.Player(settings, profile=settings.profile, candidates=settings.candidates)
    waiting = {label.alert_id: label for label in labels}
    trials: list[Trial] = []

    def confirm_last() -> None:
        if history is not None and trials:
            lead, label = trials[-1].last, trials[-1].label
            player.engine.apply(Verdict(lead["ts"], label.root_cause, label.alert_id))

    for item in with_spans(recording.read(path), spans, Names(NamesConfig())):
        firing = item if isinstance(item, Alert) and item.status == "firing" else None
        if history is not None:
            player.engine.system.history = history
        if firing and firing.id in waiting:
            confirm_last()
        started = time.perf_counter()
        for lead in [output for output in player.play([item]) if isinstance(output, dict)]:
            if firing and lead["revision"] == 1 and (label := waiting.pop(firing.id, None)):
                dump_lead(lead)
                trials.append(Trial(label, lead, lead, time.perf_counter() - started))
                if names_in(lead)[:1] != [label.root_cause]:
                    views = {view["id"]: view for view in player.engine.take_views()[0]}
                    trials[-1].shown = shown(views[lead["incident_id"]], label.root_cause)
                snapshot = player.engine.system.snapshot(RankRequest.of(firing))
                trials[-1].cause_is_known = label.root_cause in snapshot.names
                trials[-1].others = {name: rank(snapshot, label) for name, rank in methods.items()}
            for trial in trials:
                if trial.first["incident_id"] == lead["incident_id"]:
                    trial.last = lead
    confirm_last()
    for failure in player.engine.take_failures().values():  # a bug must not pass for a miss
        raise RuntimeError(f"the engine failed on {path}:\n{failure.trace}")
    if waiting:
        raise BlamerankError(f"{path} has no firing alert with id {next(iter(waiting))!r}")
    return trials
