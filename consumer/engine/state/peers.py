"""Which other entity a log line is about."""

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import NamedTuple

from blamerank.consumer.engine.state.logs import Template
from blamerank.consumer.identity.known import Known
from blamerank.consumer.identity.names import folded

# How network libraries, proxies and RPC frameworks say that a call did not get through.
_OUTBOUND = re.compile(
    r"refused|unavailable|unreachable|upstream|no such host|no route|reset by peer|broken pipe"
    r"|timed? ?out|deadline ?exceeded|bad gateway|\bdial\b|\bdns\b|getaddrinfo|unknownhost|econn"
    r"|enotfound|eai_again|name resolution|name or service|(?:to|not|n't) (?:connect|resolve|reach)"
    r"|connect(?:ion)? ?(?:error|exception|failure|failed)|link failure|no servers available"
    r"|handshake|x509|certificate",
    re.IGNORECASE,
)
_WORD = re.compile(r"[a-z]+")
_CLAUSE_BREAK = re.compile(r":\s+|\]\s+")
_STEM_CHARS = 6  # "currencies" and "currency" agree this far
_MISSPELT = 0.9  # how alike two names are that differ by a slip
_FEW_CALLEES = 20  # spellings are slow to compare
_ECHO_WORDS = 3  # a shorter message is not distinctive
_NGINX_REQUEST = ", client: "  # the `server` and `host` that follow are nginx's own


class Peer(NamedTuple):
    name: str | None  # a known entity, or else an outside host
    by_host: bool  # false if the line only mentions it
    outbound: bool


def peers_of(
    templates: Sequence[Template], known: Known, callees: Mapping[str, Sequence[str]]
) -> list[Peer]:
    """Per template, the service that it names as a host, whose error it repeats, or mentions."""
    origins = _origins(templates)
    return [_peer(template, known, callees, origins) for template in templates]


def _peer(
    template: Template,
    known: Known,
    callees: Mapping[str, Sequence[str]],
    origins: Mapping[str, str],
) -> Peer:
    writer = template.service
    if template.origin == "kubernetes":  # its events are about their own object
        return Peer(None, False, False)
    outbound = _is_outbound(template.example)
    own_callees = callees.get(writer, ())

    def is_peer(name: str | None) -> bool:
        """A server that names its client is not accusing it."""
        is_client = name not in own_callees and writer in callees.get(name or "", ())
        return name is not None and name != writer and not is_client

    # In a chain of wrapped errors, the last name is the nearest to the cause.
    for host in reversed(template.hosts):
        if is_peer(name := known.at(host, writer)):
            return Peer(name, True, outbound)
    if is_peer(name := origins.get(_last_clause(template.example)[0])):
        return Peer(name, True, outbound)
    if outbound and _NGINX_REQUEST not in template.example:
        for host in filter(known.is_outside, reversed(template.hosts)):
            if known.at(host) is None:
                return Peer(host, True, True)
    as_hosts = {host.partition(".")[0] for host in template.hosts}
    for name in (name for name in reversed(template.mentions) if name not in as_hosts):
        if name in known.services and is_peer(name) and (outbound or name in own_callees):
            return Peer(name, False, outbound)
    if not outbound:
        return Peer(None, False, False)
    # A call to a host that nobody knows is the caller's own mistake, whatever it was meant for.
    if unknown := [host for host in template.hosts if known.at(host, writer) is None]:
        return Peer(_misdialled_by(unknown[-1], own_callees, callees), False, True)
    return Peer(_callee_meant(template.example, own_callees), False, True)


def _misdialled_by(
    host: str, own_callees: Sequence[str], callees: Mapping[str, Sequence[str]]
) -> str | None:
    """The callee whose error the writer passes on: it alone calls a service of nearly this name."""

    def calls_its_like(names: Sequence[str]) -> bool:
        return bool(get_close_matches(host.partition(".")[0], names, 1, _MISSPELT))

    if len(own_callees) > _FEW_CALLEES or calls_its_like(own_callees):
        return None
    found = [callee for callee in own_callees if calls_its_like(callees.get(callee, ()))]
    return found[0] if len(found) == 1 else None


def _callee_meant(line: str, callees: Sequence[str]) -> str | None:
    """The callee whose name is last hinted at: "could not get ads" means `ad-service`."""
    cores = {callee: _core(callee) for callee in callees}
    for word in reversed(_WORD.findall(line.lower())):
        stem = word[:_STEM_CHARS] if len(word) > _STEM_CHARS else None
        found = [
            callee
            for callee, core in cores.items()
            if word in (core, core + "s") or (stem and core.startswith(stem))
        ]
        if len(found) == 1:
            return found[0]
    return None


@lru_cache(maxsize=4096)
def _core(service: str) -> str:
    return folded(service.rpartition("/")[2]).removesuffix("server").removesuffix("api")


def _origins(templates: Sequence[Template]) -> dict[str, str]:
    """For each message that several services end a line with, the one that says it unwrapped.

    An error gains a prefix at each hop: a database's "too many connections" is its client's
    "SQLException: too many connections".
    """
    prefixes: dict[str, dict[str, int]] = {}
    for template in templates:
        clause, prefix_words = _last_clause(template.example)
        if clause and template.origin is None:
            writers = prefixes.setdefault(clause, {})
            writers[template.service] = min(
                prefix_words, writers.get(template.service, prefix_words)
            )
    origins = {}
    for clause, writers in prefixes.items():
        unwrapped = [writer for writer, prefix_words in writers.items() if prefix_words == 0]
        if len(unwrapped) == 1:
            origins[clause] = unwrapped[0]
    return origins


@lru_cache(maxsize=1024)
def _last_clause(line: str) -> tuple[str, int]:
    """Its words, or nothing if it is not distinctive; and how many words wrap it."""
    *earlier, last = _CLAUSE_BREAK.split(line)
    words = _WORD.findall(last.lower())
    if len(words) < _ECHO_WORDS or _OUTBOUND.search(last):
        return "", 0
    # A level or a tag, as in `[Warning]` and `FATAL:`, is no wrapping.
    return " ".join(words), sum("[" not in part and not part.isupper() for part in earlier)


@lru_cache(maxsize=1024)
def _is_outbound(line: str) -> bool:
    return _OUTBOUND.search(line) is not None
