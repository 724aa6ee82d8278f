"""Settings, loaded once: flags over `BLAMERANK_*` variables over one TOML file."""

import os
import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote, urlsplit

from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsError

from blamerank.consumer.engine.settings import EngineSettings, Lane, Profile
from blamerank.consumer.errors import BlamerankError
from blamerank.consumer.notify.config import NotifyConfig
from blamerank.consumer.sources.config import SourcesConfig
from blamerank.consumer.validation import shaped, validate

_ENV_PREFIX = "BLAMERANK_"
_Prefixes = Annotated[
    str, shaped(r"[^\s,/]+(,[^\s,/]+)*", "names without spaces or slashes, separated by commas")
]


def _data_dir() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser() / "blamerank"


class Settings(SourcesConfig):
    redis: SecretStr | None = None
    prefix: _Prefixes = "blamerank"
    prefixes: dict[str, SourcesConfig] = Field(default_factory=dict)
    listen: str | None = None  # HOST:PORT; a port alone is on loopback
    public_url: str | None = None  # where people reach the pages; it has no slash at its end
    notify: tuple[NotifyConfig, ...] = ()
    token: SecretStr | None = None
    webhook_secret: SecretStr | None = None
    allow_insecure: bool = False
    allow_verdicts: bool = False
    profile: Profile = "default"
    candidates: int = Field(default=5, ge=1, le=50)
    shadow: tuple[Lane, ...] = ()
    lease_s: float = Field(default=5.0, ge=0.3)
    retention_mb: float = Field(default=32.0, gt=0)
    max_leads: int = Field(default=10_000, ge=1)
    data_dir: Path = Field(default_factory=_data_dir)
    private_port: int = Field(default=6379, ge=0, le=65535)

    @field_validator("token", "webhook_secret", "redis", mode="before")
    @classmethod
    def _blank_is_unset(cls, value: Any) -> Any:
        """A secret from a file ends in a newline, and an empty one must not match anything."""
        return (value.strip() or None) if isinstance(value, str) else value

    @field_validator("prefix", mode="before")
    @classmethod
    def _join_prefixes(cls, value: Any) -> Any:
        return ",".join(map(str, value)) if isinstance(value, list) else value

    @field_validator("public_url")
    @classmethod
    def _base_of_links(cls, value: str | None) -> str | None:
        if value is None or not (url := value.strip().rstrip("/")):
            return None
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("expected an address such as https://blamerank.example.com")
        if "@" in parts.netloc or any(c in '?#<>"' or c.isspace() for c in url):
            raise ValueError("it goes into every link, so it cannot have a login, query or space")
        return url.removesuffix("/incidents") if parts.path else url

    @property
    def engine(self) -> EngineSettings:
        return EngineSettings(self.profile, self.candidates, self.shadow)

    @property
    def served(self) -> list[str]:
        """The prefixes to serve. Commands that read use the first."""
        if self.prefixes and "prefix" not in self.model_fields_set:
            return list(self.prefixes)
        return list(dict.fromkeys(self.prefix.split(",")))

    def page_url(self, prefix: str, incident_id: str) -> str | None:
        """The link to an incident's page, if `public_url` is set."""
        if self.public_url is None:
            return None
        where = "" if prefix == self.served[0] else f"/p/{quote(re.sub('[{}]', '', prefix))}"
        return f"{self.public_url}{where}/incidents/{quote(incident_id, safe='')}"

    def sources_for(self, prefix: str) -> SourcesConfig:
        return self.prefixes.get(prefix, self)


class _Variables(BaseSettings, Settings):  # type: ignore[misc]
    """The same fields, as pydantic-settings reads them from the environment."""


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """Merge the three sources. A flag that is None was not given."""
    try:
        file = tomllib.loads(config.read_text("utf-8-sig")) if config else {}
    except (OSError, ValueError) as error:
        raise BlamerankError(f"cannot read {config}: {getattr(error, 'strerror', error)}") from None
    given = {name: value for name, value in flags.items() if value is not None}
    return validate(Settings, _merge(_merge(file, _environment()), given))


def _environment() -> dict[str, Any]:
    known = [_ENV_PREFIX + name.upper() for name in (*Settings.model_fields, "config")]
    for variable in os.environ:
        # Only near misses are errors: Kubernetes sets BLAMERANK_PORT and the like for a Service.
        name = variable.split("__")[0]
        if name.startswith(_ENV_PREFIX) and name not in known:
            stems = [option.removeprefix(_ENV_PREFIX) for option in known]
            for meant in get_close_matches(name.removeprefix(_ENV_PREFIX), stems, 1, 0.75):
                raise BlamerankError(
                    f"unknown variable {variable}; did you mean {_ENV_PREFIX}{meant}?"
                )
    try:
        return EnvSettingsSource(
            _Variables, env_prefix=_ENV_PREFIX, env_nested_delimiter="__", env_ignore_empty=True
        )()
    except SettingsError as error:
        raise BlamerankError(f"{error}; lists and tables are written as JSON") from None


def _merge(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    both = [k for k in over if isinstance(over[k], dict) and isinstance(under.get(k), dict)]
    return under | over | {key: _merge(under[key], over[key]) for key in both}
