"""What the user can set about sources."""

from pydantic import BaseModel, ConfigDict


class SourcesConfig(BaseModel):
    """The source settings of one prefix. Its fields are top-level keys of the TOML file."""

    model_config = ConfigDict(extra="forbid", frozen=True)
