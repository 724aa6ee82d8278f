"""Finds the workload behind a proxy's name for a backend."""

import re

from blamerank.consumer.identity.hosts import split_address
from blamerank.consumer.identity.names import Workload, services_of_backend
from blamerank.consumer.sources.metrics.directory import Directory
from blamerank.consumer.sources.metrics.targets import unnumbered

_GATEWAY_BACKEND = re.compile(r".+?-svc-(.+-.+-\d+)")
_RULE_HASH = re.compile(r"[0-9a-f]{20}")
_HASH_SHOWN = 6


def find_backend(directory: Directory, text: str) -> Workload:
    """By its name if that is known, else by its servers, else by the start of its name."""
    name, _, provider = text.rpartition("|")[2].partition("@")  # Istio's end in the host
    if directory.has_alias(text) or split_address(name).port or ".svc" in name:
        return directory.find(text if directory.has_alias(text) else name, None, peer=True)
    words = re.split("[-_/]", name.removeprefix("httproute/"))
    in_cluster = provider.startswith("kubernetes") or words[0] in directory.namespaces
    if in_cluster and len(words) > 2:
        names = _in_kubernetes(directory, "-".join(words))
    else:
        spellings = (name, *services_of_backend(name))
        names = [directory.find(it, None, peer=True) for it in spellings]
    servers = [
        directory.find(it, None, peer=True)
        for server in directory.servers.get(text, ())
        for it in (server, unnumbered(server))
    ]
    known = filter(directory.is_known, [names[0], *servers, *names])
    return next(known, names[0] if in_cluster or directory.has_alias(name) else names[1])


def _in_kubernetes(directory: Directory, name: str) -> list[Workload]:
    """What `NAMESPACE-NAME-PORT` may mean, the likeliest first. All three may hold hyphens."""
    if backend := _GATEWAY_BACKEND.fullmatch(name) if _RULE_HASH.search(name) else None:
        name = backend[1]
    words = name.split("-")
    splits = [
        Workload("-".join(words[start:end]), "-".join(words[:start]))
        for end in range(len(words) - 1, 1, -1)
        for start in range(1, end)
    ]
    known = [found for found in map(directory.behind, splits) if directory.is_known(found)]
    unknown = [split for split in splits if split.namespace in directory.namespaces] or splits
    if _RULE_HASH.fullmatch(words[-1]):  # each rule of an IngressRoute has a backend of its own
        unknown = [it._replace(name=f"{it.name}-{words[-1][:_HASH_SHOWN]}") for it in unknown]
    return [*known, *unknown]
