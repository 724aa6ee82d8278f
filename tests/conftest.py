"""Fixtures for every test: a real Redis, a fresh prefix, the command, the labelled incidents."""

import os
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
import redis
from hypothesis import settings

from blamerank.consumer.cli.compiling import ensure_compiled
from blamerank.consumer.engine.failures import Failures
from tests.servers import Worker, need, redis_server

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).parents[2] / "shared"
INCIDENTS = SHARED / "incidents"


def pytest_sessionstart(session):
    if not hasattr(session.config, "workerinput"):  # once, before the tests fan out
        ensure_compiled("default")
        ensure_compiled("paper")


@pytest.fixture(autouse=True)
def _own_state_folder(tmp_path, monkeypatch):
    """No test may find, or start, the user's private Redis."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture(autouse=True, scope="session")
def strict_engine():
    """An engine goes on from its own bugs, which would hide them. Yields the lenient method."""

    def reraise(self, stage, error):
        raise error

    lenient, Failures.note = Failures.note, reraise
    yield lenient
    Failures.note = lenient


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    with redis_server(tmp_path_factory.mktemp("redis")) as url:
        yield url


@pytest.fixture
def client(redis_url):
    with redis.Redis.from_url(redis_url, protocol=2) as connection:
        yield connection


@pytest.fixture
def prefix():
    return f"test-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def worker(tmp_path, redis_url, prefix):
    """Make a `blamerank run` on the test's prefix; `with` starts it."""
    return lambda *args, **settings: Worker(tmp_path, redis_url, prefix, *args, **settings)


@pytest.fixture(scope="session")
def shared():
    """The folder of sample inputs beside the checkout, which most people do not have."""
    if not SHARED.is_dir():
        pytest.skip("../shared is not beside the checkout")
    return SHARED


@pytest.fixture(scope="session")
def incidents():
    if not INCIDENTS.is_dir():
        pytest.skip("the labelled incidents are not beside the checkout")
    return INCIDENTS


@pytest.fixture(scope="session")
def cli():
    """Run `blamerank ARGS` as a user would, and return the finished process."""

    def run(*args, env=None, **options):
        return subprocess.run(
            [sys.executable, "-m", "blamerank", *map(str, args)],
            capture_output=True,
            text=True,
            env=os.environ | {"COLUMNS": "160"} | (env or {}),
            **options,
        )

    return run


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """A self-signed certificate for 127.0.0.1, and its key."""
    cert, key = (tmp_path_factory.mktemp("tls") / name for name in ("cert.pem", "key.pem"))
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1"]
    command = [need("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject]
    subprocess.run([*command, "-out", cert, "-keyout", key], check=True, capture_output=True)
    return cert, key
