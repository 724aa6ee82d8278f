"""Orders: Flask, with OpenTelemetry's older HTTP metrics (Python's default) and a gRPC client."""

import grpc
import pika
import requests
import waitress
from flask import Flask
from opentelemetry import propagate, trace
from opentelemetry.instrumentation.flask import FlaskInstrumentor
from opentelemetry.instrumentation.grpc import GrpcInstrumentorClient
from opentelemetry.instrumentation.psycopg import PsycopgInstrumentor
from opentelemetry.instrumentation.requests import RequestsInstrumentor
from py_grpc_prometheus.prometheus_client_interceptor import PromClientInterceptor

from examples.testbed.shop import runtime

runtime.start()
runtime.serve_otel_metrics()
app = Flask("checkout")
FlaskInstrumentor().instrument_app(app)
for instrumentor in (RequestsInstrumentor, PsycopgInstrumentor, GrpcInstrumentorClient):
    instrumentor().instrument()

_channel = grpc.insecure_channel(
    f"127.0.0.1:{runtime.real_port('inventory:50051')}", [("grpc.max_reconnect_backoff_ms", 2000)]
)
_measured = PromClientInterceptor(enable_client_handling_time_histogram=True)
reserve = grpc.intercept_channel(_channel, _measured).unary_unary("/shop.Inventory/Reserve")


def publish(order: bytes) -> None:
    attributes = {"messaging.system": "rabbitmq", "messaging.destination.name": "orders"}
    with trace.get_tracer("checkout").start_as_current_span(
        "send orders", kind=trace.SpanKind.PRODUCER, attributes=attributes
    ):
        headers: dict[str, str] = {}
        propagate.inject(headers)
        with pika.BlockingConnection(pika.ConnectionParameters("rabbitmq")) as broker:
            broker.channel().basic_publish(
                "", "orders", order, pika.BasicProperties(headers=headers)
            )


@app.post("/orders/<int:user>")
def place_order(user: int) -> str:
    runtime.work()
    requests.get(f"http://cart:5000/carts/{user}", timeout=2).raise_for_status()
    reserve(b"%d" % user, timeout=2.5)
    requests.post("http://api.paygate.example/v1/charges", timeout=2.5).raise_for_status()
    with runtime.connect_to_postgres() as database:
        database.cursor().execute("INSERT INTO orders (customer) VALUES (%s)", [user])
    publish(b"%d" % user)
    return "ordered"


waitress.serve(app, host="127.0.0.1", port=runtime.own_port(8080), threads=12)
