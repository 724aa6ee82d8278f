"""A suite: a folder of recordings, and `labels.json` naming the cause of each alert."""

import codecs
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec

from blamerank.consumer.errors import BlamerankError, InvalidEventError
from blamerank.consumer.events import parse_time

LABELS = "labels.json"


class Label(msgspec.Struct):
    recording: str
    alert_id: str
    root_cause: str
    fault: str | None = None
    injected_at: float | str | None = None
    spans: str | None = None  # a file of spans that goes with the recording


class Suite(NamedTuple):
    name: str
    folder: Path
    labels: list[Label]

    def recordings(self) -> dict[Path, list[Label]]:
        """Each recording with its labels, in the order in which the faults happened."""
        found: dict[Path, list[Label]] = {}
        for label in sorted(self.labels, key=lambda label: injection_time(label) or 0.0):
            found.setdefault(self.folder / label.recording, []).append(label)
        return found


def injection_time(label: Label) -> float | None:
    return None if label.injected_at is None else parse_time(label.injected_at)


def find_suites(paths: Iterable[Path]) -> list[Suite]:
    """Each path is a suite, its labels file, or a folder of suites."""
    folders: list[Path] = []
    for path in paths:
        if not path.exists():
            raise BlamerankError(f"{path} does not exist")
        folder = path.parent if path.name == LABELS else path
        found = [folder / LABELS] if (folder / LABELS).is_file() else folder.glob(f"*/{LABELS}")
        if not (inside := sorted(labels.parent.resolve() for labels in found)):
            raise BlamerankError(f"{path} is not a suite: there is no {LABELS} in or under it")
        folders += inside
    folders = list(dict.fromkeys(folders))
    unique = len({folder.name for folder in folders}) == len(folders)
    return [Suite(f.name if unique else str(f), f, _read_labels(f / LABELS)) for f in folders]


def _read_labels(path: Path) -> list[Label]:
    try:
        data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        labels = msgspec.json.decode(data, type=list[Label])
        for label in labels:
            injection_time(label)
    except (msgspec.MsgspecError, UnicodeError, InvalidEventError) as error:
        raise BlamerankError(f"{path}: {error}") from None
    if not labels:
        raise BlamerankError(f"{path} has no labels")
    return labels
