"""What an alert's own fields say: which rule it is from, what it is about, and how severe it is."""

from functools import lru_cache
from hashlib import blake2b

from blamerank.consumer.engine.state.claims import words_of
from blamerank.consumer.events import Alert
from blamerank.consumer.identity.names import is_node
from blamerank.scoring.signals import NO_KIND, family_of

# Matters of upkeep, by the words in an alert's name or `kpi`. A failing service does not make
# another's certificate expire, so such an alert gets an incident of its own. Words can mislead, so
# they never change its ranking.
_UPKEEP = {
    "certificate": "cert certs certificate certificates ssl x509 expiry expiring expires expired",
    "disk": "disk disks filesystem fs inode inodes volume volumes pv pvc raid space storage",
    "backup": "backup backups snapshot snapshots",
    "quota": "quota overcommit license licence",
    "clock": "clock ntp",
}
# With one of these the alert is about load or service after all, as `HighRequestVolume` is.
_IN_SERVICE = {"pressure", "io", "saturation", "request", "requests", "traffic", "heap", "down"}
_IN_SERVICE |= {"latency", "slow", "crash", "crashing", "timeout", "timeouts", "errors", "5xx"}
_TOPIC_OF = {word: topic for topic, words in _UPKEEP.items() for word in words.split()}

_SEVERITIES = (
    "none debug info informational notice low p5 p4 sev5 sev4",
    "warn warning minor medium ticket p3 sev3",
    "error major high p2 sev2",
    "critical page fatal emergency disaster p1 p0 sev1 sev0",
)
_LEVEL_OF = {word: level for level, words in enumerate(_SEVERITIES) for word in words.split()}
_UNKNOWN_LEVEL = 1
_KEY_CHARS = 128


def digest(*parts: object) -> str:
    """A short id that is the same in every process."""
    return blake2b(repr(parts).encode(), digest_size=6).hexdigest()


def topic_of(alert: Alert) -> str | None:
    """The matter of upkeep that it is about; None if it is about how a service behaves."""
    return _topic(alert.name, (alert.kpi or "")[:100], alert.service or "")


@lru_cache(maxsize=1024)
def _topic(name: str, kpi: str, service: str) -> str | None:
    words = list(words_of(f"{name} {kpi}"))
    # `StorageApiErrors` on `storage-api` names its service, and says nothing of disks.
    own = () if is_node(service) else words_of(service.rpartition("/")[2])
    for word in own:
        if word in words:
            words.remove(word)
    if family_of(kpi) != NO_KIND or not _IN_SERVICE.isdisjoint(words):
        return None
    return next((_TOPIC_OF[word] for word in words if word in _TOPIC_OF), None)


def rule_of(alert: Alert) -> str:
    """Equal for alerts of one name on one service."""
    return f"{alert.name[:_KEY_CHARS]}\n{(alert.service or '')[:_KEY_CHARS]}"


def series_of(alert: Alert) -> str:
    """Equal for the firings of one alert, whatever their start times.

    Alertmanager's alerts have ids of the form `FINGERPRINT-START`. Any other is known by its id.
    """
    if alert.starts_at is None:
        return alert.id
    stem = alert.id.removesuffix(f"-{alert.starts_at:.0f}")
    if stem == alert.id:
        return alert.id
    return digest(stem, alert.name, sorted((alert.labels or {}).items()))


def more_severe(ours: str | None, theirs: str | None) -> str | None:
    """The higher of two severities; ours if they are equal."""
    if ours is None or theirs is None:
        return ours or theirs
    return max(ours, theirs, key=lambda word: _LEVEL_OF.get(word.lower(), _UNKNOWN_LEVEL))
