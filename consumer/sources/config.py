"""What the user can set about sources."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SecretStr

from blamerank.consumer.identity.aliases import NamesConfig
from blamerank.consumer.sources.logs.config import LokiConfig
from blamerank.consumer.sources.server_config import ServerConfig
from blamerank.consumer.sources.traces.config import JaegerConfig, TempoConfig
from blamerank.consumer.validation import Url
from blamerank.scoring.signals import Role

Name = Annotated[str, Field(min_length=1, max_length=256)]
Label = Annotated[str, Field(pattern=r"^[a-zA-Z_][a-zA-Z0-9_]*$")]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class GitConfig(_Section):
    branches: tuple[str, ...] = ()  # default: the repository's default branch
    paths: dict[str, Name] = {}  # a folder or a glob, to a service
    repositories: dict[str, Name] = {}  # `owner/name`, to the one service it holds
    environments: tuple[str, ...] = ()  # whose deployments count; default: all but staging and such


class LinksConfig(_Section):
    """Where a reader's browser opens a query. Without these, the polled Prometheus."""

    prometheus: Url | None = None
    grafana: Url | None = None
    metrics_uid: str | None = None  # Grafana's data source for PromQL (default: its default one)
    logs_uid: str | None = None  # and for LogQL
    traces_uid: str | None = None  # and for traces
    jaeger: Url | None = None  # default: the polled one


class QueryConfig(_Section):
    """The user's own PromQL. With `caller_label`, it is measured on edges."""

    kpi: Name
    query: str
    service_label: str = "service"
    caller_label: str | None = None
    instance_label: str | None = None
    role: Role | None = None  # default: what its name suggests
    unit: Annotated[str, Field(max_length=32)] | None = None


class PrometheusConfig(ServerConfig):
    step_s: int = Field(default=15, ge=1, le=300)
    rate_window_s: int | None = Field(default=None, ge=1)  # at least; it grows with the interval
    backfill_s: int = Field(default=7200, ge=0, le=86400)
    latency_unit: Literal["s", "ms"] = "s"
    match: dict[Label, str] = Field(default={})  # labels that every series must have
    queries: tuple[QueryConfig, ...] = ()


class FalkorConfig(_Section):
    url: SecretStr
    graph: str
    step_s: float = Field(default=30.0, gt=0)
    error_rates: bool | None = None  # default: unless Prometheus measures them


def _url_alone(value: Any) -> Any:
    return {"url": value} if isinstance(value, str) else value


class SourcesConfig(_Section):
    """The source settings of one prefix. Its fields are top-level keys of the TOML file."""

    names: NamesConfig = NamesConfig()
    git: GitConfig = GitConfig()
    links: LinksConfig = LinksConfig()
    prometheus: Annotated[PrometheusConfig | None, BeforeValidator(_url_alone)] = None
    loki: Annotated[LokiConfig | None, BeforeValidator(_url_alone)] = None
    jaeger: Annotated[JaegerConfig | None, BeforeValidator(_url_alone)] = None
    tempo: Annotated[TempoConfig | None, BeforeValidator(_url_alone)] = None
    falkordb: FalkorConfig | None = None
    topology: dict[Name, tuple[Name, ...]] = {}  # caller, to its callees
