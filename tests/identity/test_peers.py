"""From a host or an address in a log line to an entity."""

import pytest

from blamerank.consumer.engine.state import saved
from blamerank.consumer.engine.state.peers import peers_of
from blamerank.consumer.engine.state.system import System
from blamerank.consumer.events import Edge, Log, Sample, SourceStatus
from blamerank.consumer.identity.hosts import split_address, split_host
from blamerank.consumer.identity.known import Known

T0 = 1.8e9
SOURCE = SourceStatus(
    T0,
    "prometheus",
    "up",
    homes={"cart": "dev"},
    kinds={"db": "datastore"},
    addresses={"127.0.0.1:5432": "db", "10.0.1.2": "cart", "10.96.0.10": "dns", "PG-1:6432": "db"},
)


def system():
    found = System()
    for name in ("api", "cart", "db", "dns", "node/n1"):
        found.store(Sample(T0, name, {"cpu": 1.0}))
    found.store(Edge(T0, "checkout", "api.stripe.com"))
    found.store(SOURCE)
    return found


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("timeout calling api-partner.com", "api-partner.com"),
        ("timed out talking to api.partner.de", "api.partner.de"),
        ('Get "https://api-partner.com/api/v1": context deadline exceeded', "api-partner.com"),
        ("HTTPSConnectionPool(host='api.com', port=443): Read timed out", "api.com"),
        ("timeout calling https://api.stripe.com/v1", "api.stripe.com"),
        ("invalid link https://api-partner.com/x", None),
        ("dial tcp api-partner:443: i/o timeout", None),
        ("dial tcp: lookup crat on 10.96.0.10:53: no such host", None),
        ("dial tcp cart.dev:80: connection refused", "cart"),
        ("dial tcp db-primary-0:5432: connection refused", "db"),
        ("dial tcp db-0.db-headless.shop.svc.cluster.local:5432: refused", "db"),
        ("dial tcp db.service.consul:5432: connection refused", "db"),
        ("dial tcp 10.0.1.2:8080: connection refused", "cart"),
        ("dial tcp 10.0.1.3:8080: connection refused", None),
        ("no route to 10.0.1.2", "cart"),
        ("connect ECONNREFUSED [::1]:5432", "db"),
        ('connection to server at "localhost" (127.0.0.1), port 5432 failed', "db"),
        ("connect ECONNREFUSED 127.0.0.1:6379", None),
        ("psycopg.errors.QueryCanceled: canceling statement due to statement timeout", "db"),
        ("pq: sorry, too many clients already", "db"),
        ("dial tcp 10.9.9.9:5432: connection refused", "db"),
        ("psycopg.errors.UniqueViolation: duplicate key value", None),
        ("redis.exceptions.ConnectionError: Connection closed by server.", None),
        ("Connection to pg-1:6432 refused", "db"),
        ('upstream timed out, client: 1.2.3.4, upstream: "http://10.0.1.2:80/"', "cart"),
        ('upstream timed out, client: 1.2.3.4, host: "www.shop.com"', None),
    ],
)
def test_the_peer_of_a_line(line, expected):
    found = system()
    found.store(Log(T0, "checkout", line, "error"))
    [peer] = peers_of(found.cluster.logs.templates, found.known, found.layout.callees_of)
    assert peer.name == expected


def test_a_refusal_names_a_datastore_by_its_program_only_if_there_is_one():
    line = "OutOfMemoryError: command not allowed when used memory > 'maxmemory'."
    stores = dict.fromkeys(["cart-redis", "redis-sessions"], "datastore")
    assert Known({"redis", "redis-exporter"}).addressed_in(line) == ["redis"]
    assert Known({"cart-redis", "cart"}, kinds=stores).addressed_in(line) == ["cart-redis"]
    assert Known(stores, kinds=stores).addressed_in(line) == []


def test_kinds_and_addresses_outlast_a_checkpoint():
    known = saved.restore(saved.save(system())).known
    names = ("cart", "db", "node/n1", "api.stripe.com", "cart.dev")
    assert [*map(known.kind_of, names)] == ["service", "datastore", "node", "host", "service"]
    assert known.match("localhost:5432", None) == ["db"]


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("tax:8080", ("tax", None)),
        ("tax.lan:8080", ("tax", None)),
        ("stock.shop:8080", ("stock", "shop")),
        ("dns:///stock.shop.svc:8080", ("stock", "shop")),
        ("postgres://user:word@db.data.svc.cluster.local./orders", ("db", "data")),
        *((outside, None) for outside in ("10.0.0.1:80", "[::1]:80", "localhost:1", "bank.com")),
    ],
)
def test_hosts(address, expected):
    assert split_host(split_address(address).host) == expected
