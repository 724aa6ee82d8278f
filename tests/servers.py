"""Real servers for tests, on loopback."""

import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import redis


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, timeout_s=60):
    """Poll until `condition()` is truthy, and return it."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {timeout_s} s"
        time.sleep(0.02)
    return result


def answers(url):
    try:
        with redis.Redis.from_url(url) as connection:
            return connection.ping()
    except redis.RedisError:
        return False


@contextmanager
def redis_server(folder):
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    port = free_port()
    arguments = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", str(folder)]
    with subprocess.Popen([program, *arguments], stdout=subprocess.DEVNULL) as process:
        try:
            url = f"redis://127.0.0.1:{port}"
            wait_for(lambda: answers(url))
            yield url
        finally:
            process.terminate()
