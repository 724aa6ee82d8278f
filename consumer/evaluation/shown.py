"""Where the first suspect is wrong: whether a reader is still shown a fact about the cause."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from blamerank.consumer.incident_view import IncidentView
from blamerank.consumer.render.lookups import what_moved
from blamerank.consumer.render.moved import States
from blamerank.consumer.text import mention


class Shown(NamedTuple):
    """`detected`: some detector found a fact of the cause, however weak."""

    detected: bool
    in_prompt: bool
    in_what_moved: bool  # on its first page


def shown(view: IncidentView, cause: str) -> Shown:
    """Judged from the texts themselves. Being named, as in a path, is not a fact."""
    name = re.escape(mention(cause))
    no_fact = "path |no path|it is the alerting"
    as_suspect = rf"^\d+\. {name}(?: in \S+|, an outside host)? \([^)]*\): (?!{no_fact})"
    as_other = rf"^Also \w+: (?:.*; )?{name} "
    return Shown(
        States(view).of(cause) == "moved",
        bool(re.search(f"{as_suspect}|{as_other}", view["lead"]["prompt"], re.MULTILINE)),
        bool(re.search(f"^{name}: ", what_moved(view, "", "", "", 1, ""), re.MULTILINE)),
    )


def summary(misses: Sequence[Shown]) -> dict[str, int]:
    """The last two counts are of the misses whose cause was detected."""
    detected = [miss for miss in misses if miss.detected]
    return {
        "misses": len(misses),
        "detected": len(detected),
        "in_prompt": sum(miss.in_prompt for miss in detected),
        "in_what_moved": sum(miss.in_what_moved for miss in detected),
    }
