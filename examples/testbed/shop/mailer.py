"""The worker of the queue `orders`, with a counter and a histogram of its own."""

import logging
import time
from typing import Any

import pika
from opentelemetry import propagate, trace
from prometheus_client import Counter, Histogram, start_http_server

from examples.testbed.shop import runtime

runtime.start()
runtime.export_build_info()
sent = Counter("mailer_emails_sent", "Confirmations sent.")
took = Histogram("mailer_job_duration_seconds", "Time for one order.")
_SPAN = {"messaging.system": "rabbitmq", "messaging.destination.name": "orders"}


def confirm(channel: Any, delivery: Any, properties: Any, _: bytes) -> None:
    parent, tracer = propagate.extract(properties.headers or {}), trace.get_tracer("mailer")
    with (
        tracer.start_as_current_span("process orders", parent, trace.SpanKind.CONSUMER, _SPAN),
        took.time(),
    ):
        while runtime.switch() == "stuck":
            time.sleep(0.5)
        time.sleep(0.03)
    sent.inc()
    channel.basic_ack(delivery.delivery_tag)


start_http_server(runtime.own_port(9102), "127.0.0.1")
while True:
    try:
        with pika.BlockingConnection(pika.ConnectionParameters("rabbitmq", heartbeat=0)) as broker:
            orders = broker.channel()
            orders.queue_declare("orders", durable=True)
            orders.basic_qos(prefetch_count=1)
            orders.basic_consume("orders", confirm)
            orders.start_consuming()
    except pika.exceptions.AMQPError as error:
        logging.getLogger("mailer").error("lost rabbitmq:5672, trying again: %r", error)
        time.sleep(2)
