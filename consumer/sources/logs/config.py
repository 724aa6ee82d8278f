"""The `[loki]` settings."""

from typing import Annotated

from pydantic import Field

from blamerank.consumer.sources.server_config import ServerConfig
from blamerank.consumer.validation import shaped

_Selector = Annotated[
    str, Field(max_length=1000), shaped(r"\{.+\}.*", 'a stream selector, such as {app="cart"}')
]


class LokiConfig(ServerConfig):
    # A stream selector, such as `{namespace="shop"}`. By default, every stream with a service.
    selector: _Selector | None = None
    step_s: int = Field(15, ge=1, le=300)
    delay_s: int = Field(10, ge=0, le=600)  # a line that reaches Loki later than this is missed
    backfill_s: int = Field(1800, ge=0, le=86400)
    page_lines: int = Field(2000, ge=10, le=5000)
