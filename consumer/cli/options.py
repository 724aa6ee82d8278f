"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

RedisOption = Annotated[str | None, typer.Option("--redis", metavar="URL", help="Redis URL.")]
PrefixOption = Annotated[
    str | None, typer.Option("--prefix", metavar="P", help="Key prefix (default: blamerank).")
]
ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", envvar="BLAMERANK_CONFIG", help="TOML settings."),
]
ProfileOption = Annotated[
    str | None, typer.Option("--profile", metavar="NAME", help="Ranker: default or paper.")
]
PrometheusOption = Annotated[
    str | None,
    typer.Option("--prometheus", metavar="URL", help="Prometheus, Mimir or VictoriaMetrics."),
]
JaegerOption = Annotated[
    str | None, typer.Option("--jaeger", metavar="URL", help="Read traces from this Jaeger.")
]
TempoOption = Annotated[
    str | None, typer.Option("--tempo", metavar="URL", help="Read traces from this Tempo.")
]
SpansOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--spans",
        metavar="FILE",
        help="OTLP/JSON, or a download from Jaeger or Grafana. May be a folder, or repeated.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]
AllowVerdictsOption = Annotated[
    bool, typer.Option("--allow-verdicts", help="Offer the MCP tool record_verdict.")
]


def url_section(url: str | None) -> dict[str, str] | None:
    """A URL flag as a table of settings, so that the file's credentials still apply."""
    return {"url": url if "://" in url else f"http://{url}"} if url else None
