"""The `[[notify]]` tables of the settings."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, SecretStr

from blamerank.consumer.leads import Confidence
from blamerank.consumer.validation import shaped

TargetType = Literal["slack", "discord", "ntfy", "grafana", "webhook"]
_Name = Annotated[
    str, shaped(r"[\w.-]{1,64}", "up to 64 letters, digits, `.`, `-` or `_`; no space")
]


def _lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


class NotifyConfig(BaseModel):
    """One target. `url`, `token` and `secret` may take `${NAME}` from the environment."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    type: Annotated[TargetType, BeforeValidator(_lower_case)]
    url: SecretStr  # most chat URLs are their own password
    name: _Name | None = None
    token: SecretStr | None = None  # sent as a bearer token
    secret: SecretStr | None = None  # signs a `webhook`
    send_resolved: bool = True
    # Filters. An empty one lets everything through.
    severity: tuple[Annotated[str, BeforeValidator(_lower_case)], ...] = ()
    labels: dict[str, tuple[str, ...]] = {}
    min_confidence: Annotated[Confidence | None, BeforeValidator(_lower_case)] = None
    only_prefixes: tuple[str, ...] = ()
