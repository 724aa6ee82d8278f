"""Settings, loaded once: flags over `BLAMERANK_*` variables over one TOML file."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from consumer.engine.settings import EngineSettings, Lane, Profile
from consumer.errors import BlamerankError
from consumer.sources.config import SourcesConfig


class Settings(BaseSettings, SourcesConfig):
    model_config = SettingsConfigDict(
        env_prefix="BLAMERANK_", env_nested_delimiter="__", extra="forbid", frozen=True
    )

    redis: str | None = None
    prefix: str = "blamerank"
    listen: str | None = None
    token: SecretStr | None = None
    allow_insecure: bool = False
    allow_verdicts: bool = False
    profile: Profile = "default"
    candidates: int = Field(5, ge=1, le=50)
    shadow: tuple[Lane, ...] = ()

    @property
    def engine(self) -> EngineSettings:
        return EngineSettings(self.profile, self.candidates, self.shadow)


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """Merge the three sources. A flag that is None was not given."""
    try:
        file = tomllib.loads(config.read_text("utf-8-sig")) if config else {}
    except (OSError, ValueError) as error:
        raise BlamerankError(f"cannot read {config}: {error}") from None

    class Layered(Settings):
        @classmethod
        def settings_customise_sources(
            cls, settings_cls: type[BaseSettings], *_: Any, **sources: PydanticBaseSettingsSource
        ) -> tuple[Any, ...]:
            return sources["init_settings"], sources["env_settings"], lambda: file

    try:
        return Layered(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise BlamerankError("bad setting " + "; ".join(problems)) from None
