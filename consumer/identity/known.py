"""Which known entity a name or an address means.

Parsers cannot tell, as they know nothing of the system. They list their guesses on the event, and
the engine chooses here, from the log alone, so that a replay makes the same choice.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from unicodedata import normalize

from msgspec.structs import replace

from blamerank.consumer.events import Alert, Change, EntityKind
from blamerank.consumer.identity import hosts, programs
from blamerank.consumer.identity.names import NODE_PREFIX, folded, is_node, served_by
from blamerank.consumer.text import flatten

_GUESSES_SHOWN = 4


@dataclass
class Known:
    """The entities that an engine knows. Make a new one whenever `services` changes."""

    services: Collection[str] = ()  # every entity, with the nodes as `node/NAME`
    homes: Mapping[str, str] = field(default_factory=dict)  # the namespace behind a bare name
    pods: Mapping[str, str] = field(default_factory=dict)  # each pod's service
    kinds: Mapping[str, EntityKind] = field(default_factory=dict)  # as sources stated them
    addresses: Mapping[str, str] = field(default_factory=dict)  # keys are `normal_address`es

    def kind_of(self, name: str) -> EntityKind:
        if is_node(name):
            return "node"
        return self.kinds.get(name) or ("host" if self.is_outside(name) else "service")

    def is_outside(self, host: str) -> bool:
        return hosts.is_outside(host, self.homes.values())

    def at(self, host: str, caller: str = "") -> str | None:
        """The known entity that `caller` reaches by this host name."""
        if host in self.services:
            return host
        if found := self._listening(host):
            return found
        if (service := hosts.split_host(host, self.homes.values())) is None:
            return None
        scopes = [service.namespace, caller.rpartition("/")[0]]
        for name in served_by(service.name):
            for spelling in (*(f"{scope}/{name}" for scope in scopes if scope), name):
                if spelling in self.services and not is_node(spelling):
                    return spelling
        return None

    def addressed_in(self, line: str) -> list[str]:
        """The entities that a log line points to without naming them.

        They are those at the addresses in it; or else the datastore whose refusal it tells of.
        """
        addresses = hosts.addresses_in(line) if self.addresses else ()
        if found := list(filter(None, map(self._listening, addresses))):
            return found
        return [name for it, name in self._running.items() if programs.is_refusal_by(line, it)]

    def resolve(self, name: str, namespace: str | None) -> str:
        """A name is bare in its home namespace, and `namespace/name` in any other."""
        if namespace is None or "/" in name:
            return name
        qualified = f"{namespace}/{name}"
        away = qualified in self.services or self.homes.get(name, namespace) != namespace
        return qualified if away else name

    def match(self, name: str, namespace: str | None) -> list[str]:
        """The known entities that a guess means. It may be a pod or an address, or end in `*`."""
        name = normalize("NFC", name)
        if (exact := self.resolve(name, namespace)) in self.services:
            return [exact]
        if is_node(name):
            host = name.removeprefix(NODE_PREFIX)
            node = self._nodes.get(hosts.machine_of(host)) or self._listening(host)
            return [node] if node and is_node(node) else []
        if (owner := self.pods.get(name)) and self._is_in(owner, namespace):
            return [owner]
        if hosts.split_address(name).port or hosts.is_anonymous(name):
            return list(filter(None, [self._listening(name)]))
        if "/" in name:
            namespace, _, name = name.rpartition("/")
            return self.match(name, namespace) if name in self.homes or name in self.pods else []

        if name.endswith("*"):
            start = name.removesuffix("*")
            found = [s for s in self._workloads if s.rpartition("/")[2].startswith(start)]
        else:
            # Helm names a workload `RELEASE-CHART`, and a release is often named for its namespace.
            short = name.removeprefix(f"{namespace}-")
            found = self._by_folded.get(folded(name)) or self._by_folded.get(folded(short), [])
            found = found or list(filter(None, [self._listening(name)]))
        found = [service for service in found if self._is_in(service, namespace)]
        return found if namespace else [s for s in found if "/" not in s] or found

    def is_twin(self, name: str, namespace: str | None) -> bool:
        """Whether the name is known, but in another namespace."""
        bare = name.rpartition("/")[2]
        return bare in self.services and self.resolve(name, namespace) != bare

    def _listening(self, address: str) -> str | None:
        """By the host and port, or else by the host alone, unless that is a whole machine."""
        address = hosts.normal_address(address)
        alone = self.addresses.get(address.rpartition(":")[0], "")
        found = self.addresses.get(address) or (None if is_node(alone) else alone)
        return found if found in self.services else None

    def _is_in(self, service: str, namespace: str | None) -> bool:
        home = service.rpartition("/")[0] or self.homes.get(service)
        return namespace is None or home in (None, namespace)

    @cached_property
    def _workloads(self) -> list[str]:
        return sorted(name for name in self.services if not is_node(name))

    @cached_property
    def _running(self) -> dict[programs.Program, str]:
        """The entity that is each program, by its name or its port, where there is only one."""
        stores = {name for name, kind in self.kinds.items() if kind in ("datastore", "queue")}
        ports = {(at.rpartition(":")[2], name) for at, name in self.addresses.items()}
        running = {}
        for program in programs.PROGRAMS:
            found = {name for port, name in ports if port in program.ports and name in stores}
            found |= {name for name in stores if programs.is_named_after(name, program)}
            found = {name for name in found or program.names if name in self.services}
            if len(found) == 1:
                running[program] = found.pop()
        return running

    @cached_property
    def _by_folded(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for service in self._workloads:
            index.setdefault(folded(service.rpartition("/")[2]), []).append(service)
        return index

    @cached_property
    def _nodes(self) -> dict[str, str]:
        nodes = sorted(filter(is_node, self.services))
        return {hosts.machine_of(node.removeprefix(NODE_PREFIX)): node for node in nodes}


def name_alert(alert: Alert, known: Known) -> Alert:
    """The alert, with `service` as this engine spells it.

    The first guess that matches wins, and `guesses` is then cleared. If none does, the parser's
    own choice stands. `namespace` is kept only where it is the home of a bare name.
    """
    service, namespace, guesses = alert.service, alert.namespace, alert.guesses
    for name, scope in guesses or ():
        if found := known.match(name, scope):
            service, guesses = found[0], None
            namespace = namespace if (service, namespace) == (name, scope) else None
            break
        # Staging's `cart` is not the known one, and no weaker label may stand in for it.
        believed = scope == namespace if scope else name == service
        if believed and known.is_twin(name, scope):
            service, guesses = name, None
            break
    spelt = service and known.resolve(service, namespace)
    at_home = spelt is not None and spelt == service and "/" not in spelt
    return replace(alert, service=spelt, namespace=namespace if at_home else None, guesses=guesses)


def unmatched_warning(alert: Alert) -> str | None:
    """For an alert that went through `name_alert`: what to tell the reader if no label matched."""
    if not alert.guesses:
        return None
    names = list(dict.fromkeys(name for name, _ in alert.guesses))
    tried = ", ".join(flatten(name, 40) for name in names[:_GUESSES_SHOWN])
    return f"no label of the alert matches a known service or node (tried {tried})"


def changed_services(change: Change, known: Known) -> list[str]:
    """The services that a change touched, in name order. A guess counts only if it is known."""
    namespace = change.namespace
    if change.guesses is None:
        return sorted({known.resolve(name, namespace) for name in change.services})
    services: set[str] = set()
    guessed = {group[0] for group in change.guesses}
    sure = [name for name in change.services if name not in guessed]
    if not (sure or known.services or change.kind == "config"):
        sure = list(change.services)  # before any sample, the best guess is all there is
    for name in sure:
        services.update(known.match(name, namespace) or [known.resolve(name, namespace)])
    for group in change.guesses:
        matches = (known.match(name, namespace) for name in group)
        services.update(next(filter(None, matches), []))
    return sorted(services)
