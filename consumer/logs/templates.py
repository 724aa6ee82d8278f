"""Templates of log lines, mined online, and the peers that lines name.

The method follows Drain (He, Zhu, Zheng and Lyu, ICWS 2017): lines of one length that share most
of their words are one template, with `<*>` where they differ. It departs from Drain in that lines
which name different peers never share a template, because the peer is the evidence.
"""

import operator
import re
from collections.abc import Container
from functools import lru_cache
from typing import NamedTuple

from blamerank.consumer.identity.hosts import is_outside, is_private
from blamerank.consumer.identity.names import POD_SUFFIX_IN_TEXT

ANY = "<*>"
MAX_PEERS = 6  # of one line
# The share of words that must be equal. Drain's 0.4 makes one template of different errors.
MIN_SIMILARITY = 0.75
MAX_NEW_PLACES = 2  # that one line may turn into `<*>`, however long it is
_MAX_WORD_CHARS = 200
_MAX_SHAPE_CHARS = 300  # the rest of a line counts only for the peers that it names

# Ids and numbers. A word with one digit inside, such as `oauth2`, is a word.
_VARIABLE = re.compile(
    r"(?<![^\W_])(?:[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
    r"|(?:\d|[^\W\d_]*+\d[^\W\d_]*+\d)[^\W_]*+(?:[-.:,]\d[^\W_]*+)*+)"
)
# Those of them that cannot be part of a name or a port. Without these, most lines are repeats.
_PLAIN_VARIABLE = re.compile(
    r"[0-9a-f](?<![\w:-].)"
    r"(?:[0-9a-f]{7}(?:(?:-[0-9a-f]{4}){4}[0-9a-f]{8}|[0-9a-f]{8,}+)|(?<=\d)\d*+)"
)
_NAME = re.compile(r"(?<![\w.-])[a-z][a-z0-9_-]*+(?:\.[a-z0-9][a-z0-9_-]*+)*+")
_SOURCE_FILE = re.compile(r"\.(?:go|py|java|js|ts|cc|cpp|c|h|rs|rb|cs|php|kt|scala|ex|erl)$")
_PORT = re.compile(r":\d{2,5}(?!\w)")
# Words that the name of a host follows.
_CUE_WORDS = (
    "lookup host hostname peer upstream backend server service svc target endpoint addr address "
    "resolve resolving calling dial dialing reach enotfound eai_again unknownhostexception"
)
_CUES = frozenset(_CUE_WORDS.split())
_CUE_PAIRS = frozenset(
    [(verb, "to") for verb in ("connect", "connecting", "connection", "call", "request", "rpc")]
    + [("host", "name")]
    + [(noun, place) for noun in ("server", "service", "database") for place in ("on", "at")]
)
_TOWARDS = frozenset(("to", "from", "for", "with", "at"))  # enough before `partner.com`
_FILLER_WORDS = (
    "a an and are at be by can error failed for from has in instance is name no not of on or tcp "
    "the timed to udp unavailable was with account all application connection remote"
)
_FILLERS = _CUES | frozenset(_FILLER_WORDS.split())


class Shape(NamedTuple):
    """A line with its numbers and ids taken out."""

    text: str
    length: int  # in words
    hosts: tuple[str, ...]  # written as hosts are: in a URL, before a port, or after "lookup"
    names: tuple[str, ...]  # every word that could name a service; lower case, like `hosts`

    def mentions(self, known: Container[str]) -> tuple[str, ...]:
        """The known services that the line names anywhere."""
        return tuple(filter(known.__contains__, self.names))[:MAX_PEERS]


class _Word(NamedTuple):
    shape: str
    names: tuple[str, ...]
    hosts: tuple[str, ...]
    bare: str  # the name that the word is, quotes and punctuation aside; or empty
    last: str  # the name that it ends in, as a cue for the next word


def shape_of(text: str) -> Shape:
    return _shape_of(_PLAIN_VARIABLE.sub("0", text))


@lru_cache(maxsize=1024)
def _shape_of(text: str) -> Shape:
    words = [_word(word[:_MAX_WORD_CHARS]) for word in text.split()]
    hosts: list[str] = []
    names: list[str] = []
    cued, previous = False, ""
    for _, own_names, own_hosts, bare, last in words:
        names += own_names
        if own_hosts:
            hosts += own_hosts
        elif bare and (bare not in _FILLERS if cued else previous in _TOWARDS and is_outside(bare)):
            hosts.append(bare)
        cued = last in _CUES or (previous, last) in _CUE_PAIRS
        previous = last
    shape = " ".join([word.shape for word in words])
    if len(shape) > _MAX_SHAPE_CHARS:
        shape = shape[:_MAX_SHAPE_CHARS].rpartition(" ")[0] or shape[:_MAX_SHAPE_CHARS]
    return Shape(
        shape,
        shape.count(" ") + 1,
        tuple(dict.fromkeys(hosts))[:MAX_PEERS],
        tuple(dict.fromkeys(names)),
    )


@lru_cache(maxsize=4096)
def _word(word: str) -> _Word:
    lowered = POD_SUFFIX_IN_TEXT.sub("", word.lower()) if "-" in word else word.lower()
    names: list[str] = []
    hosts: list[str] = []
    previous = ""
    for found in _NAME.finditer(lowered):
        name, before = found[0], lowered[: found.start()]
        in_url = before.endswith(("://", ":///", "*@", "||"))
        if before.endswith("/") and not in_url:  # part of a path
            names.append(name)
            continue
        has_port = _PORT.match(lowered, found.end()) and not _SOURCE_FILE.search(name)
        assigned = previous in _CUES and before.rstrip("\"'\\").endswith("=")
        is_host = in_url or has_port or assigned or is_private(name)
        if is_host:
            hosts.append(name)
        names.append(name.partition(".")[0] if is_host else name)
        previous = "" if is_host else name.rpartition(".")[2]
    bare = lowered.strip("\"'`\\[]<>:;,.")
    shape = POD_SUFFIX_IN_TEXT.sub(f"-{ANY}", word) if len(lowered) < len(word) else word
    return _Word(
        _VARIABLE.sub(ANY, shape),
        tuple(names),
        tuple(hosts),
        bare if _NAME.fullmatch(bare) else "",
        previous,
    )


def distance(template: list[str], words: list[str]) -> tuple[int, int] | None:
    """How many places a template must give up to cover a line, and in how many they differ.

    None if they are too unlike. A place given up before counts as different, so that a template
    cannot wear away.
    """
    different = sum(map(operator.ne, template, words))
    if different > (1 - MIN_SIMILARITY) * len(words):
        return None
    new_places = sum(own not in (word, ANY) for own, word in zip(template, words, strict=True))
    return (new_places, different) if new_places <= MAX_NEW_PLACES else None


def widen(template: list[str], words: list[str]) -> str:
    """The template that also covers this line."""
    return " ".join(
        [own if own == word else ANY for own, word in zip(template, words, strict=True)]
    )
