"""One place that messages go to, and one attempt at sending there."""

import asyncio
import base64
import binascii
import hashlib
import hmac
import math
import os
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from importlib.metadata import version

import httpx
import orjson
from pydantic import SecretStr

from blamerank.consumer.errors import BlamerankError
from blamerank.consumer.notify.channels import CHANNELS
from blamerank.consumer.notify.config import NotifyConfig
from blamerank.consumer.notify.notice import Notice
from blamerank.consumer.text import flatten

TIMEOUT_S = 10.0  # for a whole attempt
_LONGEST_RETRY_AFTER_S = 3600.0
_ANSWER_BYTES = 2048
_BAD_MESSAGE = (400, 413, 415, 422)
_SLACK_ERROR = re.compile(rb'\s*\{\s*"ok"\s*:\s*false')  # its Web API sends this with a 200
_VARIABLE = re.compile(r"\$\{(\w+)\}")


class DeliveryError(Exception):
    """An attempt failed. The text holds no secret.

    `refused`: the target objects to this very message, so others may still get through.
    """

    def __init__(self, problem: str, retry_after_s: float = 0.0, refused: bool = False) -> None:
        super().__init__(problem)
        self.retry_after_s, self.refused = retry_after_s, refused


class Target:
    """Raises `BlamerankError` for settings that could never work."""

    def __init__(self, name: str, config: NotifyConfig) -> None:
        self.name, self.config, self.channel = name, config, CHANNELS[config.type]
        self._url = self._checked_url(self._expand(config.url))
        self._token, secret = self._expand(config.token), self._expand(config.secret)
        if not (self._token.isascii() and self._token.isprintable()):
            raise self._mistake("its token has a character that cannot be sent in a header")
        if secret and config.type != "webhook":
            raise self._mistake("only a webhook is signed with `secret`; did you mean `token`?")
        self._key = secret.encode()
        if secret.startswith("whsec_"):
            try:
                self._key = base64.b64decode(secret.removeprefix("whsec_") + "==")
            except (binascii.Error, ValueError):
                raise self._mistake("a secret that begins `whsec_` must go on in base64") from None

    async def send(self, client: httpx.AsyncClient, notice: Notice) -> None:
        """Returns once the target has taken it; else raises `DeliveryError`."""
        post = self.channel.build(self._url, notice)
        body = orjson.dumps(post.body)
        headers, answer, response = self._headers(notice, body), b"", None
        try:
            async with (
                asyncio.timeout(TIMEOUT_S),
                client.stream("POST", post.url, content=body, headers=headers) as response,
            ):
                if response.is_success and self.config.type != "slack":
                    return
                async for chunk in response.aiter_raw():
                    if len(answer := answer + chunk) >= _ANSWER_BYTES:
                        break
        except (TimeoutError, httpx.HTTPError, OSError) as error:
            if response is None:  # with a status in hand, the rest of the answer does not matter
                silent = isinstance(error, TimeoutError)
                problem = f"no answer in {TIMEOUT_S:.0f} s" if silent else _cause(error)
                raise DeliveryError(f"{self._url.host}: {self._redacted(problem)}") from None
        if not response.is_success or _SLACK_ERROR.match(answer):
            said = self._redacted(answer[:_ANSWER_BYTES].decode(errors="replace"))
            raise DeliveryError(
                f"{self._url.host} answered {response.status_code}" + (f": {said}" if said else ""),
                _retry_after_s(response.headers, answer),
                refused=response.status_code in _BAD_MESSAGE,
            )

    def _headers(self, notice: Notice, body: bytes) -> dict[str, str]:
        headers = {"content-type": "application/json"}
        if self._token:
            headers["authorization"] = f"Bearer {self._token}"
        if self.config.type == "webhook":  # as the Standard Webhooks specification has it
            now = str(int(time.time()))
            headers |= {"webhook-id": notice.id, "webhook-timestamp": now}
            if self._key:
                mac = hmac.digest(self._key, f"{notice.id}.{now}.".encode() + body, "sha256")
                headers["webhook-signature"] = f"v1,{base64.b64encode(mac).decode()}"
        return headers

    def _redacted(self, text: str) -> str:
        """The text without our secrets: error pages often repeat the URL and the headers."""
        url = self._url
        login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
        parts = {self._token, url.password, login if url.userinfo else ""}
        parts |= {*re.split(r"[/?&=]", url.raw_path.decode()), *url.path.split("/")}
        parts |= {value for _, value in url.params.multi_items()}
        for part in sorted(parts - {""}, key=len, reverse=True):
            # A short part, such as `api`, is only hidden where it stands as a word.
            pattern = re.escape(part) if len(part) > 7 else rf"(?<!\w){re.escape(part)}(?!\w)"
            text = re.sub(pattern, "…", text)
        return flatten(text, 200)

    def _expand(self, setting: SecretStr | None) -> str:
        def value(match: re.Match[str]) -> str:
            if not os.environ.get(match[1]):
                raise self._mistake(f"the environment variable {match[1]} is not set")
            return os.environ[match[1]].strip()

        return _VARIABLE.sub(value, setting.get_secret_value().strip()) if setting else ""

    def _checked_url(self, text: str) -> httpx.URL:
        try:
            url = httpx.URL(text)
        except (httpx.InvalidURL, ValueError):
            raise self._mistake("its url is malformed") from None
        if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
            raise self._mistake("its url must be http://HOST/… or https://HOST/…")
        if self.config.type == "ntfy" and not url.path.strip("/"):
            raise self._mistake("its url must end in the topic, as in https://HOST/TOPIC")
        return url

    def _mistake(self, problem: str) -> BlamerankError:
        return BlamerankError(f"bad [[notify]] target {self.name}: {problem}")


def named(configs: Sequence[NotifyConfig]) -> dict[str, NotifyConfig]:
    """A name stands for a queue in Redis.

    So a target without one is named after its URL, and not its place in the file: after a
    reordering, one channel must not get what was waiting for another.
    """
    found: dict[str, NotifyConfig] = {}
    for config in configs:
        digest = hashlib.sha256(config.url.get_secret_value().encode()).hexdigest()
        name = stem = config.name or f"{config.type}-{digest[:6]}"
        if config.name in found:
            raise BlamerankError(f"two [[notify]] targets are named {name}")
        copy = 1
        while name in found:
            name = f"{stem}-{(copy := copy + 1)}"
        found[name] = config
    return found


def http_client() -> httpx.AsyncClient:
    """It follows no redirect, which would turn the POST into a GET or hand a token on."""
    headers = {"user-agent": f"blamerank/{version('blamerank')}", "accept-encoding": "identity"}
    try:
        return httpx.AsyncClient(headers=headers, timeout=None)
    except (ImportError, ValueError, OSError, httpx.InvalidURL):  # its text may hold a password
        raise BlamerankError(
            "cannot notify: SSL_CERT_FILE or a proxy variable, such as HTTPS_PROXY, is not usable"
        ) from None


def _cause(error: BaseException) -> str:
    """The innermost error says "connection refused", where the outermost says "all failed"."""
    while inner := error.__cause__ or error.__context__:
        if not isinstance(inner, Exception) or not str(inner):
            break
        error = inner
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno).lower()
    return str(error) or type(error).__name__


def _retry_after_s(headers: httpx.Headers, answer: bytes) -> float:
    """The header, in seconds or as a date; or Discord's field in the body."""
    header, asked = headers.get("retry-after", ""), [0.0]
    with suppress(ValueError):
        asked.append(float(header))
    with suppress(ValueError, OverflowError):
        asked.append(parsedate_to_datetime(header).timestamp() - time.time())
    with suppress(ValueError, LookupError, TypeError):
        asked.append(float(orjson.loads(answer)["retry_after"]))
    return min(max(filter(math.isfinite, asked)), _LONGEST_RETRY_AFTER_S)
