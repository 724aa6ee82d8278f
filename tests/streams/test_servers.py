"""Cluster, Sentinel, TLS, ACL users and Valkey."""

import subprocess
from contextlib import ExitStack, suppress

import pytest
import redis

from blamerank.consumer.events import dump_events
from blamerank.consumer.simulation.shop import bad_deploy
from blamerank.consumer.streams.private import free_port
from tests.helpers import drained, lead_bytes, send, troubled_day
from tests.servers import RedisServer, Worker, need, wait_for

EVENTS = troubled_day(4)
HALF = len(EVENTS) // 2
CHUNKS = [
    [part[n : n + 100] for n in range(0, len(part), 100)] for part in (EVENTS[:HALF], EVENTS[HALF:])
]


def replicated(primary, replica):
    wanted = primary.client.info("replication")["master_repl_offset"]
    state = replica.client.info("replication")
    return state.get("master_link_status") == "up" and state["slave_repl_offset"] >= wanted


@pytest.mark.extended
def test_prefixes_spread_over_workers_and_a_cluster_and_survive_the_loss_of_a_primary(tmp_path):
    with ExitStack() as stack:
        nodes = []
        for n in range(6):
            options = [
                "--cluster-enabled",
                "yes",
                "--cluster-node-timeout",
                1500,
                "--cluster-port",
                bus := free_port(),
            ]
            options += ["--save", "", "--repl-diskless-sync-delay", 0]
            nodes.append(stack.enter_context(RedisServer(tmp_path / f"node{n}", *options)))
            nodes[0].client.execute_command("CLUSTER MEET", "127.0.0.1", nodes[-1].port, bus)
        primaries, replicas = nodes[:3], nodes[3:]
        for n, node in enumerate(primaries):
            node.client.execute_command(
                "CLUSTER ADDSLOTSRANGE", n * 16384 // 3, (n + 1) * 16384 // 3 - 1
            )

        def settled(node):
            info = node.client.execute_command("CLUSTER INFO")
            return (
                info["cluster_state"] == "ok"
                and len(node.client.execute_command("CLUSTER NODES")) == 6
            )

        wait_for(lambda: all(map(settled, nodes)))
        for primary, replica in zip(primaries, replicas, strict=True):
            name = primary.client.execute_command("CLUSTER MYID")
            wait_for(lambda: name in replica.client.execute_command("cluster", "nodes"))  # noqa: B023
            replica.client.execute_command("CLUSTER REPLICATE", name)
        prefixes = ["a", "b", "c", "d"]
        workers = [
            stack.enter_context(Worker(tmp_path, nodes[0].url, ",".join(prefixes)))
            for _ in range(2)
        ]
        wait_for(lambda: [len(worker.leads()) for worker in workers] == [2, 2])

        def publish(chunks, through):
            with redis.RedisCluster("127.0.0.1", through.port, protocol=2) as cluster:
                assert len({cluster.get_node_from_key(f"{{{p}}}").port for p in prefixes}) == 3
                for prefix in prefixes:
                    for chunk in chunks:
                        cluster.xadd(f"{{{prefix}}}:events", {"data": dump_events(chunk)})
                return [drained(cluster, f"{{{prefix}}}") for prefix in prefixes]

        publish(CHUNKS[0], nodes[1])
        wait_for(lambda: replicated(primaries[0], replicas[0]))
        primaries[0].kill()
        wait_for(lambda: replicas[0].client.info("replication")["role"] == "master")
        wait_for(
            lambda: all(
                settled(node)
                and replicas[0].port
                in [s[2][1] for s in node.client.execute_command("cluster", "slots")]
                for node in nodes[1:]
            )
        )
        assert publish(CHUNKS[1], nodes[1]) == [lead_bytes(EVENTS)] * 4
        assert workers[0].get("/p/d/incidents").text.count("First suspect:") == 4


def test_sentinel_failover(tmp_path):
    with ExitStack() as stack:
        options = ("--save", "", "--repl-diskless-sync-delay", 0)
        primary = stack.enter_context(RedisServer(tmp_path / "primary", *options))
        replica = stack.enter_context(
            RedisServer(tmp_path / "replica", *options, "--replicaof", "127.0.0.1", primary.port)
        )
        wait_for(lambda: replicated(primary, replica))
        (config := tmp_path / "sentinel.conf").write_text(
            f"sentinel monitor main 127.0.0.1 {primary.port} 1\n"
            "sentinel down-after-milliseconds main 1000\n"
            "user watcher on >s3cret allchannels +@all\n"
        )
        sentinel = stack.enter_context(RedisServer(tmp_path / "sentinel", config, "--sentinel"))
        wait_for(lambda: sentinel.client.sentinel_slaves("main"))
        login = "sentinel_username=watcher&sentinel_password=s3cret"
        url = f"redis+sentinel://127.0.0.1:{sentinel.port}/main?{login}"
        stack.enter_context(Worker(tmp_path, url, "p"))
        send(primary.client, "p", CHUNKS[0])
        drained(primary.client, "p")
        wait_for(lambda: replicated(primary, replica))
        primary.kill()

        def sent():
            with suppress(
                redis.ConnectionError
            ):  # Sentinel drops the clients of a promoted replica
                return (
                    replica.client.ping()
                    and sentinel.client.sentinel_master("main")["port"] == replica.port
                )

        wait_for(sent)
        send(replica.client, "p", CHUNKS[1])
        assert drained(replica.client, "p") == lead_bytes(EVENTS)


def test_tls_with_an_acl_user_confined_to_its_prefix(tmp_path, certificate, cli):
    cert, key = certificate
    port = free_port()
    tls = [
        "--tls-port",
        port,
        "--tls-cert-file",
        cert,
        "--tls-key-file",
        key,
        "--tls-auth-clients",
        "no",
    ]
    with RedisServer(tmp_path / "redis", "--save", "", *tls) as server:
        server.client.execute_command("ACL SETUSER blamerank on >s3cret ~p:* +@all -@dangerous")
        url = f"rediss://blamerank:s3cret@127.0.0.1:{port}?ssl_ca_certs={cert}"
        with Worker(tmp_path, url, "p") as running:
            send(server.client, "p", bad_deploy().events())
            assert drained(server.client, "p") == lead_bytes(bad_deploy().events())
            assert (
                "may not read the settings" in cli("doctor", "--redis", url, "--prefix", "p").stdout
            )
        wrong = cli("run", "--redis", url.replace("s3cret", "wr0ng"))
        untrusted = cli("run", "--redis", url.partition("?")[0])
    assert (wrong.returncode, untrusted.returncode) == (1, 1)
    assert "s3cret" not in running.output() + untrusted.stderr
    assert "wr0ng" not in wrong.stderr


def test_valkey(tmp_path):
    program = need("valkey-server")
    assert b"Valkey" in subprocess.run([program, "--version"], capture_output=True).stdout
    with (
        RedisServer(tmp_path / "valkey", "--save", "", program=program) as server,
        Worker(tmp_path, server.url, "p"),
    ):
        send(server.client, "p", EVENTS)
        assert drained(server.client, "p") == lead_bytes(EVENTS)
