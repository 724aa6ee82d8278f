"""The web pages: Flask, with OpenTelemetry's metrics under the stable HTTP conventions."""

import os
import random
import threading
import time

import requests
import waitress
from flask import Flask
from opentelemetry.instrumentation.flask import FlaskInstrumentor
from opentelemetry.instrumentation.requests import RequestsInstrumentor

from examples.testbed.shop import runtime

os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "http"
runtime.start()
runtime.serve_otel_metrics()
app = Flask("storefront")
FlaskInstrumentor().instrument_app(app, excluded_urls="healthz")
RequestsInstrumentor().instrument()
_renderer = threading.Lock()


def page(method: str, url: str) -> str:
    runtime.work()
    response = requests.request(method, url, timeout=3)
    response.raise_for_status()
    # One page at a time, as if bound by one core. So a surge saturates it, but not the machine.
    with _renderer:
        time.sleep(random.uniform(0.07, 0.13))
    return response.text


@app.get("/")
def home() -> str:
    return page("GET", "http://catalog:8000/products")


@app.get("/product/<int:product>")
def show_product(product: int) -> str:
    return page("GET", f"http://catalog:8000/products/{product}")


@app.get("/search")
def search() -> str:
    return page("GET", "http://catalog:8000/search?q=7")


@app.post("/cart/<int:user>")
def add_to_cart(user: int) -> str:
    return page("POST", f"http://cart:5000/carts/{user}/items")


@app.post("/checkout/<int:user>")
def check_out(user: int) -> str:
    return page("POST", f"http://checkout:8080/orders/{user}")


@app.get("/healthz")
def health() -> str:
    return "ok"


waitress.serve(app, host="127.0.0.1", port=runtime.own_port(8080), threads=20)
