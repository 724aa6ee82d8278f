"""The `[jaeger]` and `[tempo]` settings."""

from pydantic import Field

from blamerank.consumer.sources.server_config import ServerConfig


class JaegerConfig(ServerConfig):
    delay_s: int = Field(15, ge=0, le=600)  # a span that reaches the store later is missed
    backfill_s: int = Field(900, ge=60, le=7200)
    limit: int = Field(500, ge=1, le=5000)  # traces in one search, which covers one step


class TempoConfig(JaegerConfig):
    delay_s: int = Field(45, ge=0, le=600)  # its search withholds the newest 30 s
    limit: int = Field(200, ge=1, le=5000)  # each is a request of its own
