"""The whole lab, from a fault through Prometheus and Alertmanager to the lead."""

import gzip
import time
from importlib.util import find_spec

import orjson
import pytest
from redis import Redis

from blamerank import BlamerankError
from examples.testbed import score
from tests.servers import missing

pytestmark = pytest.mark.extended


def test_a_bad_deploy_that_nobody_announced_is_named_live_and_from_the_saved_run(tmp_path, cli):
    if not find_spec("psycopg"):
        missing("the extra `lab`")
    from examples.testbed.experiment import Experiment
    from examples.testbed.faults import Fault
    from examples.testbed.lab import running
    from examples.testbed.programs import require_programs

    try:
        require_programs({"blamerank"})
    except BlamerankError as error:
        missing(error)

    saved, recording = tmp_path / "run", tmp_path / "events.jsonl"
    with running(saved, otel=True) as lab:
        experiment = Experiment(lab, saved, seed=0)
        time.sleep(60)  # the baseline
        experiment.inject(Fault("deploy", "checkout"))
        experiment.save()
        assert cli("record", recording, "--redis", lab.redis_url()).returncode == 0
        with Redis.from_url(lab.redis_url()) as redis:
            events = b"".join(fields[b"data"] for _, fields in redis.xrange("blamerank:events"))

    [live], [asked] = score.given_live(saved), score.asked(saved)
    for outcome in (live, asked):
        assert outcome.right, str(outcome)
        assert outcome.lead["candidates"][0]["changes"][0]["revision"] == "1.5.0"
    assert live.lead["candidates"][0]["path"][:2] == ["checkout", "storefront"]
    assert live.lead in map(orjson.loads, cli("replay", recording, "--json").stdout.splitlines())
    # The SDK's logs have come, masked.
    assert b"KeyError" in events
    assert b"coupon of *** has expired" in events and b"@example.com" not in events
    spans = b"".join(gzip.decompress(path.read_bytes()) for path in saved.glob("spans/*"))
    assert b'File \\"/app/examples/testbed/shop/checkout.py' in spans
