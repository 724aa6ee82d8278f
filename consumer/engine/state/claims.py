"""What an alert says of its entity, by its `kpi` or else by the words of its name."""

import re
from functools import lru_cache

from blamerank.consumer.events import Alert
from blamerank.scoring.signals import AVAILABILITY, CPU, LAG, MEMORY, NO_KIND, family_of

_WORD = re.compile(r"[A-Z]+\d*(?![a-z])|[A-Z]?[a-z]+\d*")
_PROBES = "probe blackbox site website endpoint url external synthetic"
# The first row with a word of the name counts. A probe that fails says only that users suffer.
_KINDS = (
    (NO_KIND, f"{_PROBES} scale scaled slow"),
    (AVAILABILITY, "down dead missing absent unreachable crash crashing crashloop crashlooping"),
    (MEMORY, "memory oom heap"),
    (CPU, "cpu throttling throttled"),
    (LAG, "lag backlog"),
)


@lru_cache(maxsize=1024)
def words_of(text: str) -> tuple[str, ...]:
    """`TLSCertExpiry` and `tls_cert_expiry` have the same three."""
    return tuple(word.lower() for word in _WORD.findall(text))


def is_probe(alert: Alert) -> bool:
    """Whether it watches the system from outside, where any fault within can show."""
    return not set(_PROBES.split()).isdisjoint(words_of(alert.name))


def kind_named_by(alert: Alert) -> int:
    """The kind of KPI that it is about, or `NO_KIND`."""
    if (family := family_of(alert.kpi)) != NO_KIND:
        return family
    words = set(words_of(alert.name))
    return next((kind for kind, row in _KINDS if not words.isdisjoint(row.split())), NO_KIND)
