"""The lab's hosts, named as in a Compose file, and the ports on loopback that stand for them."""

import random
import re

from blamerank.consumer.streams.private import free_port

# Each process, with the ports that it would have on a host of its own. It is ready when the
# first one is open.
HOSTS: dict[str, tuple[int, ...]] = {
    "postgres": (5432,),
    "redis": (6379,),
    "epmd": (4369,),
    "rabbitmq": (5672, 15692, 25672),
    "haproxy": (80, 8404),
    "storefront-1": (8080, 9464),
    "storefront-2": (8080, 9464),
    "catalog-1": (8000,),
    "catalog-2": (8000,),
    "cart": (5000,),
    "checkout": (8080, 9464),
    "inventory": (9102, 50051),
    "mailer": (9102,),
    "api.paygate.example": (80,),
    "visitors": (),
    "postgres-exporter": (9187,),
    "redis-exporter": (9121,),
    "node-exporter": (9100,),
    "blackbox-exporter": (9115,),
    "prometheus": (9090,),
    "alertmanager": (9093,),
    "jaeger": (16686, 16685, 9411, 14250, 14268, 14269, 5778, 5775, 6831, 6832),
    "recorder": (4318,),
    "blamerank": (8000,),
}
# The modules of `shop`, by the service that each is.
SHOP = {
    **{name: name for name in ("storefront", "catalog", "cart", "checkout", "inventory", "mailer")},
    "api.paygate.example": "paygate",
    "visitors": "visitors",
}


def service_of(host: str) -> str:
    return re.sub(r"-\d$", "", host)


def replicas(name: str) -> list[str]:
    """The hosts of a service, or the one host of that name."""
    return [host for host in HOSTS if name in (host, service_of(host))]


def assign_ports() -> dict[str, int]:
    """A free port for each `host:port`.

    They lie below those that the system hands out, so that nobody takes a killed process's port.
    """
    addresses = [f"{host}:{port}" for host, ports in HOSTS.items() for port in ports]
    while True:
        first = random.SystemRandom().randrange(20_000, 32_000, 100)
        ports = {address: first + offset for offset, address in enumerate(addresses)}
        if all(free_port(port) == port for port in ports.values()):
            return ports
