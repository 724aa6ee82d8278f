"""The settings of any HTTP server that is polled."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, SecretStr

from blamerank.consumer.validation import Url


class ServerConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    url: Url
    tenant: str | None = None
    token: SecretStr | None = None
    username: str | None = None
    password: SecretStr | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    timeout_s: float = Field(default=20.0, gt=0)  # for one whole reply
