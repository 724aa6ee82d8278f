"""One attempt at sending, and `blamerank notify --test`."""

import asyncio
import base64
import time
from email.utils import formatdate

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from blamerank.consumer.errors import BlamerankError
from blamerank.consumer.notify import target as target_module
from blamerank.consumer.notify.notice import lead_notice
from blamerank.consumer.notify.target import DeliveryError, http_client, named
from blamerank.consumer.streams.private import free_port
from tests.notify.leads import LINK, NOW, config, lead, target
from tests.receiver import Receiver, notify_setting

KEY = b"0123456789abcdef01234567"


def send(**options):
    async def attempt():
        async with http_client() as client:
            await target(**options).send(client, lead_notice(lead(), LINK, NOW, False))

    asyncio.run(attempt())


def failure(answer, path="/hook", **options):
    with Receiver(answer) as receiver, pytest.raises(DeliveryError) as caught:
        send(**receiver.target("slack", path, **options))
    assert len(receiver.requests) == 1
    return caught.value


@pytest.mark.parametrize("secret", [KEY.decode(), f"whsec_{base64.b64encode(KEY).decode()}"])
def test_the_standard_webhooks_library_verifies_the_signature(secret):
    with Receiver() as receiver:
        send(**receiver.target("webhook", secret=secret))
    [request], verifier = receiver.accepted, Webhook(base64.b64encode(KEY).decode())
    assert verifier.verify(request.body, request.headers)["id"] == request.headers["webhook-id"]
    with pytest.raises(WebhookVerificationError):
        verifier.verify(request.body.replace(b"payment", b"cart"), request.headers)


def test_secrets_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("GRAFANA_TOKEN", "glsa_abc\n")
    with Receiver() as receiver:
        monkeypatch.setenv("GRAFANA_URL", receiver.url)
        send(type="grafana", url="${GRAFANA_URL}", token="${GRAFANA_TOKEN}")
    [request] = receiver.accepted
    assert (request.path, request.headers["authorization"]) == (
        "/api/annotations",
        "Bearer glsa_abc",
    )


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"Retry-After": "30"}, b"", 30),
        ({}, b'{"retry_after": 6.5}', 6.5),
        ({"Retry-After": "99999999"}, b"[]", 3600),
        ({"Retry-After": "nan"}, b'{"retry_after": null}', 0),
        ({"Retry-After": "-5"}, b"\xff", 0),
    ],
)
def test_the_wait_that_a_target_asks_for(headers, body, seconds):
    assert failure((429, headers, body)).retry_after_s == seconds


def test_a_wait_may_be_given_as_a_date():
    date = formatdate(time.time() + 600, usegmt=True)
    assert 500 < failure((503, {"Retry-After": date}, b"")).retry_after_s <= 600


@pytest.mark.parametrize(("status", "refused"), [(400, True), (401, False), (500, False)])
def test_only_an_objection_to_the_message_itself_is_a_refusal(status, refused):
    assert failure(status).refused == refused


def test_slacks_error_is_a_failure_although_its_status_is_200():
    assert "no_text" in str(failure((200, {}, b'{"ok":false,"error":"no_text"}')))


def test_a_redirect_is_a_failure_and_is_not_followed():
    assert "answered 302" in str(failure((302, {"Location": "/login"}, b"")))


def test_an_error_page_that_repeats_the_request_gives_no_secret_away():
    page = b"no_service: POST /services/T01/s3cr3tpath?key=qu3ry Bearer t0ken\x1b[31m" + b"." * 9999
    error = failure((404, {}, page), "/services/T01/s3cr3tpath?key=qu3ry", token="t0ken")
    assert str(error).startswith("127.0.0.1 answered 404: no_service") and len(str(error)) < 250
    assert not any(part in str(error) for part in ("T01", "s3cr3t", "qu3ry", "t0ken", "\x1b"))


def test_a_silent_target_times_out(monkeypatch):
    monkeypatch.setattr(target_module, "TIMEOUT_S", 0.2)
    with Receiver() as receiver, pytest.raises(DeliveryError, match="no answer"):
        receiver.gate.clear()
        send(**receiver.target("slack"))


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"url": "hooks.example.com/s3cr3t"}, "must be http"),
        ({"url": "http://127.0.0.1:port/s3cr3t"}, "malformed"),
        ({"url": "${NOT_SET_ANYWHERE}"}, "NOT_SET_ANYWHERE is not set"),
        ({"type": "ntfy", "url": "http://127.0.0.1:1/"}, "end in the topic"),
        ({"type": "slack", "secret": "s3cr3t"}, "only a webhook is signed"),
        ({"secret": "whsec_s3cr3tabc"}, "base64"),
        ({"token": "s3cr3t\ns3cr3t"}, "cannot be sent in a header"),
    ],
)
def test_a_target_that_could_never_work_is_refused_without_its_secret(options, problem):
    with pytest.raises(BlamerankError, match=problem) as error:
        target(**options)
    assert "s3cr3t" not in str(error.value)


def test_a_name_follows_its_url_through_a_reordering():
    one, other = config(url="http://127.0.0.1:1/a"), config(url="http://127.0.0.1:1/b")
    assert named([one, other]) == named([other, one])
    assert len(named([one, one])) == 2
    with pytest.raises(BlamerankError, match=r"two .* named ops"):
        named([config(name="ops"), config(name="ops")])


def test_the_command_tries_every_target_and_names_the_one_that_fails(cli):
    dead = {"type": "slack", "name": "gone", "url": f"http://127.0.0.1:{free_port()}/s3cr3t"}
    with Receiver() as receiver:
        alive = [receiver.target(type) for type in ("discord", "grafana", "webhook")]
        result = cli("notify", "--test", env={"BLAMERANK_NOTIFY": notify_setting(dead, *alive)})
    assert result.returncode == 1 and result.stderr == ""
    assert "problem notify gone: 127.0.0.1: connection refused" in result.stdout
    assert "s3cr3t" not in result.stdout and result.stdout.count("took a test message") == 3
    assert [b"Test message" in request.body for request in receiver.accepted] == [True] * 3
