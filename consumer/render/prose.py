"""The voice of pages. It marks its text with control characters, which outside text cannot hold."""

import re

from markupsafe import Markup

from blamerank.consumer.render.wording import Voice
from blamerank.consumer.text import flatten, printable
from blamerank.scoring.signals import title_of

_TAGS = {
    "\1": "<strong>",
    "\2": "</strong>",
    "\3": '<span class="value">',
    "\4": "</span>",
    "\5": "<br>",
}
_strong, _unbroken, _BREAK = "\1{}\2".format, "\3{}\4".format, "\5"

PROSE = Voice(
    name=lambda name, _: flatten(name),
    kpi=lambda kpi: flatten(title_of(kpi).replace("_", " ")),
    move=f"{{0}} {{1}} from {_unbroken('{2}')} to {_strong(_unbroken('{3}'))}",
    stress=_strong,
    colon=_BREAK,
    comma=_BREAK,
    shifts=2,
)


def as_html(prose: str) -> Markup:
    """The whole text is escaped, so a wording that forgets to guard a name is still safe."""
    parts = re.split("([\1-\5])", prose)
    return Markup().join(Markup(_TAGS[p]) if p in _TAGS else printable(p) for p in parts)
