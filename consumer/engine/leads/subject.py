"""What a lead keeps of the alert that it answers."""

import msgspec

from blamerank.consumer.events import Alert
from blamerank.consumer.identity.known import unmatched_warning
from blamerank.consumer.leads import AlertDetails

# An incident keeps these, and every lead repeats them, so they are small.
_MAX_LABELS, _MAX_LABEL_CHARS, _MAX_LABELS_CHARS = 40, 256, 3_000
_MAX_SUMMARY_CHARS = 1_000
_MAX_LINKS, _MAX_LINK_CHARS = 6, 2_000
_MAX_WORD_CHARS = 64


class Subject(msgspec.Struct, frozen=True):
    """The alert that a lead answers. Checkpoints of format 1 did not keep its `text`."""

    id: str
    name: str
    symptom: str | None
    text: AlertDetails | None = None
    warning: str | None = None  # that none of its labels named a known service


def subject_of(alert: Alert) -> Subject:
    # A link that is cut leads nowhere, so a long one is left out.
    links = [
        (kind[:_MAX_WORD_CHARS], url)
        for kind, url in sorted((alert.links or {}).items())
        if len(url) <= _MAX_LINK_CHARS
    ]
    text = AlertDetails(
        severity=severity_of(alert),
        labels=_bounded(alert.labels) if alert.labels else {},
        summary=alert.summary[:_MAX_SUMMARY_CHARS] if alert.summary else None,
        links=dict(links[:_MAX_LINKS]),
    )
    return Subject(alert.id, alert.name, alert.service, text, unmatched_warning(alert))


def severity_of(alert: Alert) -> str | None:
    severity = alert.severity or (alert.labels or {}).get("severity")
    return severity[:_MAX_WORD_CHARS] if severity else None


def _bounded(labels: dict[str, str]) -> dict[str, str]:
    """In name order. Of too many, the shortest stay: those are the ones that people route by."""
    kept, room = [], _MAX_LABELS_CHARS
    by_size = sorted(labels.items(), key=lambda item: (len(item[0]) + len(item[1]), item))
    for name, value in by_size[:_MAX_LABELS]:
        label = name[:_MAX_LABEL_CHARS], value[:_MAX_LABEL_CHARS]
        room -= len(label[0]) + len(label[1])
        if room < 0:
            break
        kept.append(label)
    return dict(sorted(kept))
