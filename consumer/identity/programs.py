"""Datastores and brokers, which alerts and log lines often name by their program alone."""

import re
from typing import NamedTuple


class Program(NamedTuple):
    names: tuple[str, ...]  # that it runs under
    ports: tuple[str, ...]  # its default one, and its exporter's
    signs: tuple[str, ...]  # in a lower-case line: its names, client libraries and own wording


def _program(names: str, ports: str, *signs: str) -> Program:
    telling = (name for name in names.split() if len(name) > 2)
    return Program(tuple(names.split()), tuple(ports.split()), (*telling, *signs))


PROGRAMS = (
    _program(
        "postgresql postgres pgbouncer pg",
        "5432 9187",
        *("psycopg", "npgsql", "psqlexception", "pq: ", "pg::", "too many clients"),
        *("connection slots", "database system is", "is the server running on that host"),
    ),
    _program("mysql mariadb", "3306 9104", "lock wait timeout exceeded"),
    _program("redis valkey", "6379 9121", "jedis", "lettuce", "when used memory >"),
    _program("rabbitmq rabbit", "5672 15692", "amqp", "pika."),
    _program("kafka", "9092 9308", "sarama"),
    _program("mongodb mongo", "27017 9216"),
    _program("elasticsearch elastic opensearch", "9200 9114"),
    _program("memcached", "11211 9150"),
)
# How a client says that the server did not serve it. A bad query or a duplicate key is not this.
_REFUSAL = re.compile(
    r"refused|unavailable|unreachable|timed? ?out|reset by peer|broken pipe|econn|too many"
    r"|connection ?(?:error|exception|fail|lost|closed|was|is|slots)|(?:not|n't|to) connect"
    r"|(?:closed|terminating|lost) (?:the )?connection|streamlost|gone away|max number of"
    r"|deadlock|obtain lock|database system is|is loading|read[- ]?only|misconf|used memory >"
    r"|out of memory|no space|disk full"
)
_WORD = re.compile("[a-z]+")


def program_named(text: str) -> Program | None:
    """The program that the name of an alert or a job begins with."""
    return next((it for it in PROGRAMS if text.lower().startswith(it.names)), None)


def is_named_after(name: str, program: Program) -> bool:
    """As `orders-postgres` is, but not `postgres-exporter`."""
    words = _WORD.findall(name.lower())
    return "exporter" not in words and any(word in program.names for word in words)


def is_refusal_by(line: str, program: Program) -> bool:
    """Whether a log line says that the program refused a call, or did not answer it."""
    line, port = line.lower(), program.ports[0]
    at_its_port = port in line and re.search(rf"(:|port[ =]){port}\b", line)
    return bool(
        (at_its_port or any(map(line.__contains__, program.signs))) and _REFUSAL.search(line)
    )
