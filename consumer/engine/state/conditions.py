"""The conditions of pods, services and nodes: which are active, and since when."""

from functools import lru_cache

import msgspec

from blamerank.consumer.engine.state.workload import NEVER
from blamerank.consumer.events import Condition
from blamerank.consumer.logs.masks import mask
from blamerank.consumer.text import flatten
from blamerank.scoring.cluster_input import (
    BROKEN,
    CORDONED,
    CRASHING,
    DOWN,
    OTHER,
    REMOVED,
    RESTARTED,
    STARTING,
    UNREADY,
)

MAX_CONDITIONS = 10_000  # past this, those longest unrepeated are forgotten
EXPIRY_S = 300.0
KEPT_S = 3600.0  # after its end
_MAX_MESSAGE_CHARS = 200
_FIRST_LOOK_S = 30.0  # one first seen this soon after watching began may be of any age
# A pod's condition that comes back this soon never went away: a crash loop pauses for minutes.
_RELAPSE_S = {UNREADY: 120.0, STARTING: 120.0}
_CRASH_RELAPSE_S = 900.0

# What the samples of a pod imply.
NOT_READY, RESTARTED_REASON = "NotReady", "Restarted"

# A reason means the first state with a part that it contains, whatever its case and punctuation.
_STATES = (
    (REMOVED, "scaledtozero evict"),
    (DOWN, "noendpoint nodenotready nodelost nodeunreachable networkunavailable"),
    (
        BROKEN,
        "oom image unschedul failedschedul createcontainer runcontainer cannotrun starterror "
        "failedcreate replicafailure failedmount failedattach sandbox quota forbidden outof",
    ),
    (CRASHING, "crash backoff error failed"),
    (STARTING, "pending creating init"),
    (UNREADY, "notready unready unavailable terminating unhealthy"),
    (RESTARTED, "restart"),
    (CORDONED, "cordon schedulingdisabled completed succeeded progressing"),
)
# The words that mean something else of a node.
_NODE_STATES = (
    (CORDONED, "cordon unschedul schedulingdisabled"),
    (DOWN, "notready unreachable lost down unavailable unknown"),
)


@lru_cache(maxsize=1024)
def state_of(reason: str, of_node: bool) -> int:
    word = "".join(filter(str.isalnum, reason.lower()))
    for state, parts in _NODE_STATES if of_node else _STATES:
        if any(part in word for part in parts.split()):
            return state
    return OTHER


class Episode(msgspec.Struct, omit_defaults=True, gc=False):
    """One condition, from when it began until it ended."""

    service: str
    instance: str | None
    reason: str
    state: int
    since: float
    dated: bool  # false if `since` is only when watching began
    seen: float  # its latest report
    cleared: float = NEVER
    times: float = 0.0  # restarts
    message: str | None = None

    def ended(self, now: float) -> float | None:
        """None while it is active."""
        if self.seen <= self.cleared <= now:
            return self.cleared
        return self.seen if now - self.seen > EXPIRY_S else None


class SavedConditions(msgspec.Struct):
    episodes: list[Episode] = []
    first: float = NEVER


class ConditionLog:
    def __init__(self, saved: SavedConditions | None = None) -> None:
        saved = saved or SavedConditions()
        self.first = saved.first  # the earliest report of a pod's state
        self._keep(saved.episodes)

    def save(self) -> SavedConditions:
        return SavedConditions(self.episodes, self.first)

    @property
    def episodes(self) -> list[Episode]:
        return [episode for group in self._by_owner.values() for episode in group.values()]

    def watch(self, ts: float) -> None:
        if ts < self.first or self.first == NEVER:
            self.first = ts

    def add(self, condition: Condition, of_node: bool = False, times: float = 0.0) -> bool:
        """Whether it is a new one. Repeats and late reports change nothing but its dates."""
        ts, owner = condition.ts, (condition.service, condition.instance)
        self.watch(ts)
        episode = self._by_owner.get(owner, {}).get(condition.reason)
        if condition.status == "cleared":
            if episode is not None:
                episode.cleared = max(episode.cleared, ts)
            return False
        is_new = episode is None or not _continues(episode, ts)
        if episode is None or is_new:
            self._count += episode is None
            state = state_of(condition.reason, of_node)
            dated = ts > self.first + _FIRST_LOOK_S
            episode = Episode(*owner, condition.reason, state, ts, dated, ts)
            self._by_owner.setdefault(owner, {})[condition.reason] = episode
        elif ts < episode.since - EXPIRY_S:  # a late report of an earlier episode
            return False
        if condition.since is not None:
            episode.since, episode.dated = min(episode.since, condition.since), True
        episode.since, episode.seen = min(episode.since, ts), max(episode.seen, ts)
        episode.times += times
        if condition.message and ts == episode.seen:
            text = mask(flatten(condition.message, 10 * _MAX_MESSAGE_CHARS))
            episode.message = flatten(text, _MAX_MESSAGE_CHARS)
        if self._count > MAX_CONDITIONS:
            self._keep(sorted(self.episodes, key=lambda e: e.seen)[MAX_CONDITIONS // 10 :])
        return is_new

    def end_waiting(self, service: str, instance: str, ts: float) -> None:
        """The pod has turned ready, whether or not its source says `cleared`."""
        for episode in self._by_owner.get((service, instance), {}).values():
            if episode.state in (STARTING, UNREADY) and episode.cleared < episode.seen < ts:
                episode.cleared = ts

    def evict(self, before: float, after: float) -> None:
        """Forget those last reported outside this span."""
        self._keep([episode for episode in self.episodes if before <= episode.seen <= after])

    def _keep(self, episodes: list[Episode]) -> None:
        self._count = len(episodes)
        self._by_owner: dict[tuple[str, str | None], dict[str, Episode]] = {}
        for episode in episodes:
            owner = episode.service, episode.instance
            self._by_owner.setdefault(owner, {})[episode.reason] = episode


def _continues(episode: Episode, ts: float) -> bool:
    ended = episode.ended(ts)
    if ended is None or ts <= ended:
        return True
    relapse_s = _RELAPSE_S.get(episode.state, _CRASH_RELAPSE_S)
    return episode.instance is not None and ts - ended <= relapse_s
