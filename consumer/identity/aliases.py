"""The user's own say on names, which sources apply before they write an event."""

from typing import Annotated
from unicodedata import normalize

from pydantic import BaseModel, ConfigDict, Field

from blamerank.consumer.events import MAX_NAME_CHARS
from blamerank.consumer.identity.hosts import split_address, split_host
from blamerank.consumer.identity.names import Workload


class NamesConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    aliases: dict[str, Annotated[str, Field(min_length=1, max_length=256)]] = {}
    labels: tuple[str, ...] = ()  # alert labels that name the service, tried first
    namespaces: tuple[str, ...] = ()  # if set, only their services go by a bare name


class Names:
    def __init__(self, config: NamesConfig) -> None:
        self.config = config
        self._aliases = {
            normalize("NFC", name): normalize("NFC", alias)
            for name, alias in config.aliases.items()
        }

    def resolve(self, name: str, namespace: str | None = None) -> Workload:
        """Apply the aliases. The namespace is kept while it may be needed to tell twins apart."""
        aliases, name = self._aliases, normalize("NFC", name)
        if ".svc" in name and name not in aliases:
            host = split_host(split_address(name).host)
            name, namespace = host if host and host.namespace else (name, namespace)
        if alias := aliases.get(f"{namespace}/{name}"):
            return Workload(alias)
        name = aliases.get(name, name)[: MAX_NAME_CHARS // 2]
        namespace = namespace[:63] if namespace else None
        if namespace and self.config.namespaces and namespace not in self.config.namespaces:
            return Workload(f"{namespace}/{name}")
        return Workload(name, namespace)
