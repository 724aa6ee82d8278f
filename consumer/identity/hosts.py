"""Addresses and host names: what they consist of, and whether they are ours or on the internet."""

import re
from collections.abc import Container
from typing import NamedTuple

from blamerank.consumer.identity.names import Workload

# A path needs a scheme, a dot or a port before it, since `shop/cart` is a name.
_ADDRESS = re.compile(
    r"(?:[\w+:]+:///?(?:[^/@]*@)?|(?![\w-]+/.))(\[[0-9a-f:]+\]|[\w.-]+?)\.?(?::(\d+))?(?:[/?].*)?",
    re.I,
)
_IP = re.compile(r"\d+(\.\d+){3}|[0-9a-f]*:[0-9a-f]*:[0-9a-f:]*", re.I)
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|0\.0\.0\.0|::1?")
_PRIVATE = re.compile(r"\.(svc|local|localdomain|internal|lan|consul|home\.arpa)$")
# `db:5432`, `host='db', port=5432` and `"10.0.0.5", port 5432`; or a bare IP address after a cue.
_ADDRESS_IN_TEXT = re.compile(
    r"""(?<![\w.-])([\w.-]++|\[[0-9a-f:]++\])["')]*+(?::|,? port[= ])(\d{2,5})\b"""
    r"""|\b(?:to|at|host|reach)[ ='"]++(\d++(?:\.\d++){3})(?!["']?(?::\d|,? port))"""
)
_DNS_PORT = "53"  # a failed look-up names the resolver, which did its job
# Not every top-level domain: `cart.shop` and `web.eu` are likelier to end in a namespace.
_PUBLIC = re.compile(
    r"([a-z0-9-]+\.)+(com|net|org|edu|gov|biz|io|co|ai|dev|app|cloud|tech|xyz|example"
    r"|at|au|be|br|ca|ch|cn|de|dk|es|fi|fr|ie|in|it|jp|kr|nl|no|nz|pl|ru|se|uk)"
    r"|([a-z0-9-]+\.){2,}(eu|us)"
)


class Address(NamedTuple):
    host: str
    port: str  # empty if there is none


def split_address(text: str) -> Address:
    """Of `host`, `host:port` or a URL. Any other text is returned whole, as the host."""
    found = _ADDRESS.fullmatch(text)
    return Address(found[1].strip("[]"), found[2] or "") if found else Address(text, "")


def normal_address(text: str) -> str:
    """One spelling for look-ups: `host` or `host:port`, in lower case, with `localhost`."""
    host, port = split_address(text.lower())
    host = "localhost" if is_loopback(host) else f"[{host}]" if ":" in host else host
    return f"{host}:{port}" if port else host


def addresses_in(line: str) -> list[str]:
    """Each `host:port`, and each IP address that was to be reached, in a line of text."""
    found = _ADDRESS_IN_TEXT.findall(line)
    return [ip or f"{host}:{port}" for host, port, ip in found if port != _DNS_PORT]


def is_private(host: str) -> bool:
    """Whether its domain is one that only a cluster or a local network has."""
    return bool(_PRIVATE.search(host))


def is_loopback(host: str) -> bool:
    return bool(_LOOPBACK.fullmatch(host))


def is_anonymous(host: str) -> bool:
    """Whether the host says nothing of what runs there."""
    return bool(_IP.fullmatch(host)) or is_loopback(host)


def is_outside(host: str, namespaces: Container[str | None] = ()) -> bool:
    """Whether it is a name on the internet. `cart.dev` is not, if `dev` is one of `namespaces`."""
    return bool(_PUBLIC.fullmatch(host)) and split_host(host, namespaces) is None


def split_host(host: str, namespaces: Container[str | None] = ()) -> Workload | None:
    """The service in `cart`, `cart.shop`, `cart-0.cart.shop.svc.cluster.local` or `cart.lan`.

    None for an IP address, `localhost` and a name on the internet.
    """
    labels = host.split(".")
    if is_anonymous(host) or not all(labels):
        return None
    if "svc" in labels[1:4]:  # a StatefulSet's pod stands before its service
        return Workload(*labels[: labels.index("svc", 1)][-2:])
    if len(labels) <= 3 and labels[-1] in namespaces:
        return Workload(*labels[-2:])
    if is_private(host):
        return Workload(labels[0])
    return Workload(*labels) if len(labels) <= 2 and not _PUBLIC.fullmatch(host) else None


def machine_of(host: str) -> str:
    """A machine's name without its domain. The cloud's `ip-10-0-1-7` gives the address."""
    name = host.lower().partition(".")[0]
    address = name.removeprefix("ip-").replace("-", ".")
    return next(filter(_IP.fullmatch, (host, address)), name)
