"""The third party that takes payments. It has no metrics, spans or logs."""

import random
import time

import waitress
from flask import Flask

from examples.testbed.shop import runtime

app = Flask("paygate")


@app.post("/v1/charges")
def charge() -> str:
    runtime.work()
    time.sleep(random.uniform(0.02, 0.05))
    return "paid"


waitress.serve(app, host="127.0.0.1", port=runtime.own_port(80), threads=12)
