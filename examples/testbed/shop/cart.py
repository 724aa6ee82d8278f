"""Carts in Redis: Flask, with prometheus_flask_exporter."""

import logging
import random

import waitress
from flask import Flask
from opentelemetry.instrumentation.flask import FlaskInstrumentor
from opentelemetry.instrumentation.redis import RedisInstrumentor
from prometheus_flask_exporter import PrometheusMetrics
from redis import Redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from examples.testbed.shop import runtime

runtime.start()
runtime.export_build_info()
app = Flask("cart")
PrometheusMetrics(app, group_by="url_rule")
FlaskInstrumentor().instrument_app(app, excluded_urls="metrics")
RedisInstrumentor().instrument()
redis = Redis("redis", socket_timeout=1.5, retry=Retry(NoBackoff(), 0))


@app.get("/carts/<int:user>")
def read(user: int) -> str:
    runtime.work()
    if random.random() < 0.2:  # harmless, and with something personal in it
        logging.getLogger("cart").warning("the coupon of user%d@example.com has expired", user)
    return str(redis.hgetall(f"cart:{user}"))


@app.post("/carts/<int:user>/items")
def add(user: int) -> str:
    runtime.work("/items")
    return str(redis.hincrby(f"cart:{user}", str(random.randrange(5))))


waitress.serve(app, host="127.0.0.1", port=runtime.own_port(5000), threads=12)
