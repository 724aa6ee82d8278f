"""A fact and its outcome in words. A new kind of fact is a row of `KINDS`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from blamerank.consumer.leads import REPORTING, ChangeRef, Discount, Evidence, Fact, Moved
from blamerank.consumer.text import (
    format_count,
    format_duration,
    format_names,
    format_time,
    format_value,
    mention,
)
from blamerank.scoring.facts import FactKind, Reason

AGAINST_IT = "counts against it"
_STILL_TELLING = 0.2  # added to its own entity, whatever was taken off
_WITH_THE_ONSET_S = 60.0
_SET_ASIDE = 0.5  # the share of a fact that a discount must take for a short text to name it


class Voice(NamedTuple):
    """What differs between readers. Every outside name goes through `name` or `kpi`."""

    name: Callable[[str, int], str] = mention  # of a name and its greatest length
    kpi: Callable[[str], str] = lambda kpi: mention(kpi, 40)
    move: str = "{0} {2} -> {3}"  # of the KPI, "rose" or "fell", and the two levels
    stress: Callable[[str], str] = str
    colon: str = ": "  # between an instance and its shifts
    comma: str = ", "  # between those
    shifts: int = 1  # of one instance


TERSE = Voice()
MESSAGE = Voice(move="{0} {2} → {3}")
THOROUGH = Voice(shifts=2)


class Case(NamedTuple):
    """An entity with its facts, and the incident's onset. `noun` is `pod` or `instance`."""

    name: str
    facts: Sequence[Fact]
    onset: float | None
    noun: str = "instance"


class Said(NamedTuple):
    """A fact in words. All but `text` is raw outside text, which each reader quotes its own way."""

    text: str
    quote: str = ""  # the fact's own words: a message, a commit's summary or a log line
    aside: str = ""
    url: str = ""


def is_silence(shift: Evidence) -> bool:
    return shift["kpi"] == REPORTING and shift["after"] == 0


def topic_of(shift: Evidence) -> str:
    """Percentiles of one latency are one topic, and so is one KPI as several callers see it."""
    return "latency" if shift["kpi"].startswith("latency") else shift["kpi"]


def began(change: ChangeRef) -> float:
    """A rollout is often reported at its end, well after it has done its harm."""
    return min(change.get("started_at", change["ts"]), change["ts"])


def say_moment(ts: float, onset: float | None) -> str:
    if onset is None:
        return f"at {format_time(ts)}"
    if abs(ts - onset) < 1.0:
        return "at the onset"
    return f"{format_duration(ts - onset)} {'before' if ts < onset else 'after'} the onset"


def say_offset(fact: Fact | Moved, onset: float | None) -> str:
    """When it began or ended. Empty if it came with the incident and lasts, as most facts do."""
    if "end" in fact and onset is not None and fact["end"] < onset:
        return f", over {say_moment(fact['end'], onset)}"
    if not fact["onset"] or onset is None or abs(fact["onset"] - onset) <= _WITH_THE_ONSET_S:
        return ""
    return f" from {say_moment(fact['onset'], onset)}"


def say_shift(shift: Evidence, voice: Voice = TERSE, of: str = "") -> str:
    """`latency_p95 40 ms -> 900 ms on calls from web to cart`. The end that is `of` goes unsaid."""
    kpi, before, after = shift["kpi"], shift["before"], shift["after"]
    if is_silence(shift):
        return voice.stress("stopped reporting")
    unit = shift["unit"] and voice.name(shift["unit"], 20)
    start, end = format_value(before, unit), format_value(after, unit)
    end += f" of {format_value(shift['limit'], unit)}" if "limit" in shift else ""
    if _is_down(shift):
        text = voice.stress("is down")
    elif "limit" in shift and not unit:  # a count, as in `100 of 100 connections`
        way = "down" if after < before else "up"
        text = f"{voice.stress(end)} {voice.name(kpi, 40)}, {way} from {start}"
    else:
        text = voice.move.format(voice.kpi(kpi), "fell" if after < before else "rose", start, end)
    calls = f" of {format_count(shift['calls'], 'call')}" if "calls" in shift else ""
    text += calls
    if "edge" in shift:
        text += "" if calls else " on calls"
        for way, end in zip(("from", "to"), shift["edge"], strict=True):
            text += f" {way} {voice.name(end, 120)}" if end != of else ""
    if "operation" in shift:
        text += f" in {voice.name(shift['operation'], 80)}"
    if "version" in shift:
        text += f" in version {voice.name(shift['version'], 40)}"
    if shift.get("intermittent"):
        text += " (comes and goes)"
    return text + (" (usual at this hour)" if shift.get("recurring") else "")


def _is_down(shift: Evidence) -> bool:
    return shift["kpi"] == "up" and shift["after"] < 0.01 < shift["before"]


def _shift(fact: Fact, case: Case, voice: Voice) -> Said:
    shift = fact["shift"]
    if shift["kpi"] != "up" or not 0.01 <= shift["after"] < min(shift["before"], 1.0):
        return Said(say_shift(shift, voice, case.name))
    # `up` is the mean over the instances, so those known to be down tell how many there are.
    pods = [other["instance"] for other in case.facts if "instance" in other]
    down = sum(any(map(_is_down, pod["evidence"])) for pod in pods)
    total = down / (1.0 - shift["after"])
    if down and abs(total - round(total)) < 0.05 and not shift.get("intermittent"):
        verb = "is" if down == 1 else "are"
        return Said(f"{down} of {round(total)} {case.noun}s {verb} {voice.stress('down')}")
    return Said(f"{voice.stress('partly down')}: {say_shift(shift, voice)}")


def _instance(fact: Fact, case: Case, voice: Voice) -> Said:
    """`pod cart-7f9c-x2k4q on worker-2: latency_p95 40 ms -> 900 ms`."""
    pod = fact["instance"]
    noun = "noisy neighbour" if pod.get("noisy_neighbour") else "pod" if pod["node"] else "instance"
    text = f"{noun} {voice.stress(voice.name(pod['name'], 80))}"
    if "service" in pod:
        text += f" of {voice.name(pod['service'], 80)}"
    elif pod["node"]:
        text += f" on {voice.name(pod['node'], 80)}"
    topics: dict[str, Evidence] = {}
    for shift in pod["evidence"]:
        topics.setdefault(topic_of(shift), shift)
    shifts = [say_shift(shift, voice) for shift in list(topics.values())[: voice.shifts]]
    is_verb = any(is_silence(shift) or _is_down(shift) for shift in pod["evidence"][:1])
    joint = " " if is_verb else voice.colon
    return Said(text + joint + voice.comma.join(shifts) if shifts else text)


def _condition(fact: Fact, case: Case, voice: Voice) -> Said:
    """`2 of 3 pods OOMKilled`."""
    condition = fact["condition"]
    pods, restarts = condition["instances"], condition.get("restarts")
    text = voice.stress("restarted" if restarts else voice.name(condition["reason"], 40))
    if restarts:
        times = "once" if restarts == 1 else f"{restarts} times"
        text += f", {times} in all" if pods[1:] else f" {times}"
    elif "ended" in condition:
        text += " (now over)"
    if (replicas := max(condition["replicas"], len(pods))) == 1 and pods:
        text = f"its only {case.noun} {text}"
    elif pods:
        text = f"{len(pods)} of {replicas} {case.noun}s {text}"
    return Said(text, condition.get("message", ""), format_names(pods))


def _change(fact: Fact, case: Case, voice: Voice) -> Said:
    """`deploy 9f2c1ab, 30 s before the onset`."""
    change, onset = fact["change"], case.onset
    text = ("failed " if change.get("failed") else "") + change["kind"]
    if revision := change.get("revision"):
        text += " " + voice.name(revision[:12] if revision.isalnum() else revision, 40)
    start = began(change)
    if onset is not None and start <= onset - 1.0 < change["ts"] - 1.0:
        when = f"under way at the onset (begun {format_duration(onset - start)} earlier)"
    else:
        when = say_moment(change["ts"] if onset is None or change["ts"] <= onset else start, onset)
    author = f"by {change['author']}" if "author" in change else ""
    return Said(f"{text}, {when}", change.get("summary", ""), author, change.get("url", ""))


def _log(fact: Fact, case: Case, voice: Voice) -> Said:
    """`logged 150 new error lines`. A writer other than the case's entity is named."""
    log = fact["log"]
    writer = "" if log["service"] == case.name else f"{voice.name(log['service'], 80)} "
    usual = log["count_before"]
    lines = format_count(log["count"], f"{'' if usual else 'new '}{log['level']} line")
    return Said(
        f"{writer}logged {lines}" + (f", usually {usual:,}" if usual else ""), log["example"]
    )


def _alert(fact: Fact, case: Case, voice: Voice) -> Said:
    return Said(f"alert {voice.stress(voice.name(fact['alert'], 60))} fired")


def _counted(text: str, noun: str) -> Callable[[Fact, Case, Voice], Said]:
    return lambda fact, *_: Said(text.format(format_count(fact.get("count", 1), noun)))


class Kind(NamedTuple):
    label: str
    say: Callable[[Fact, Case, Voice], Said]
    is_sign: bool = True  # of trouble, from the fact's `onset` on


# In the order in which they are told: a fact that may name the fault comes before a symptom.
KINDS: dict[FactKind, Kind] = {
    "condition": Kind("State", _condition),
    "instance": Kind("Outlier", _instance),
    "gap": Kind("Metrics", _shift),
    "shift": Kind("Metrics", _shift),
    "change": Kind("Change", _change, is_sign=False),
    "log": Kind("Logs", _log),
    "alert": Kind("Alert", _alert),
    "verdicts": Kind("History", _counted("the cause of {}", "past incident"), is_sign=False),
    "rest": Kind("Other", _counted("{} too faint to list", "fact"), is_sign=False),
}

# Why a fact counts for less. `{}` is the entity that accounts for it instead.
REASONS: dict[Reason, str] = {
    "noise": "hardly beyond its usual noise",
    "few_calls": "rests on few calls",
    "more_traffic": "grew only with the traffic",
    "recurring": "usual at this hour",
    "like_peers": "others do the same",
    "has_room": "far from its limit",
    "over": "was over before this incident began",
    "untimely": "did not come with this incident",
    "routine": "routine in rollouts, scaling and start-ups",
    "repeats": "a stronger fact says the same",
    "other_kind": "not the kind of trouble that alerted",
    "unfelt": "its own requests are as usual",
    "victim": "a victim of {}",
    "slow_caller": "includes waiting for {}",
    "overloaded": "overloaded by {}",
    "fewer_calls": "its callers fail or get fewer calls",
    "about_another": "about a call to {}",
    "node": "explained by {}, where it runs",
    "not_the_node": "nothing on the node is seen to suffer by it",
    "off_path": "weakly linked to the alert",
    "late": "began well after {}",
    "peripheral": "the anomalies do not lead to it",
    "wrong_address": "has failed ever since {} began to call it, as a wrong address would",
    "shadow": "this kind of evidence is shown but not ranked on",
}


def say_fact(fact: Fact, case: Case, voice: Voice = TERSE) -> Said:
    return KINDS[fact["kind"]].say(fact, case, voice)


def say_reason(discount: Discount, voice: Voice = TERSE) -> str:
    unnamed = "its dependencies" if discount["reason"] == "victim" else "another service"
    by = voice.name(discount["by"], 80) if "by" in discount else unnamed
    return REASONS[discount["reason"]].format(by)


def why_set_aside(fact: Fact, voice: Voice = TERSE) -> str:
    """The reason that took most of a fact away, if one did. Being a repeat clears nobody."""
    if fact["added"].get(fact["entity"], 0.0) >= _STILL_TELLING:
        return ""
    for discount in fact["discounts"]:
        if discount["share"] >= _SET_ASIDE and discount["reason"] not in ("repeats", "recurring"):
            return say_reason(discount, voice)
    return ""


def say_standing(fact: Fact, voice: Voice = TERSE, of: str = "") -> str:
    """A fact's outcome in a few words: why it was set aside, or else whom it counts against.

    It is told of the fact's own entity, unless `of` names another that it touches.
    """
    of = of or fact["entity"]
    if of == fact["entity"] and (reason := why_set_aside(fact, voice)):
        return reason
    if not fact["added"]:
        return ""
    most = max(fact["added"], key=fact["added"].__getitem__)
    return AGAINST_IT if most == of else f"counts against {voice.name(most, 80)}"


def say_outcome(fact: Fact, name: str) -> str:
    """`adds 0.02 to it, 0.31 to db; 90% off: a victim of db`. Empty if none was recorded."""
    added = sorted(fact["added"].items(), key=lambda item: (item[0] != name, -item[1]))[:3]
    gains = [f"{gain:.2f} to {'it' if to == name else mention(to)}" for to, gain in added]
    parts = [
        f"{discount['share']:.0%} off: {say_reason(discount)}" for discount in fact["discounts"]
    ]
    return "; ".join([f"adds {', '.join(gains)}", *parts] if gains else parts)
