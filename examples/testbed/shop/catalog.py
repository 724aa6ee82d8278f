"""Products from PostgreSQL: FastAPI, with prometheus-fastapi-instrumentator's defaults."""

from typing import Any

import uvicorn
from fastapi import FastAPI
from opentelemetry.instrumentation.fastapi import FastAPIInstrumentor
from opentelemetry.instrumentation.psycopg import PsycopgInstrumentor
from prometheus_fastapi_instrumentator import Instrumentator

from examples.testbed.shop import runtime

runtime.start()
runtime.export_build_info()
app = FastAPI()
Instrumentator().instrument(app).expose(app)
FastAPIInstrumentor.instrument_app(
    app, excluded_urls="healthz,metrics", exclude_spans=["receive", "send"]
)
PsycopgInstrumentor().instrument()


def rows(statement: str, *values: object) -> list[Any]:
    with runtime.connect_to_postgres() as database:
        return database.cursor().execute(statement, values).fetchall()


@app.get("/products")
def products() -> list[Any]:
    runtime.work()
    return rows("SELECT id, name FROM products ORDER BY id LIMIT 10")


@app.get("/products/{product}")
def one_product(product: int) -> list[Any]:
    runtime.work()
    return rows("SELECT id, name FROM products WHERE id = %s", product)


@app.get("/search")
def search(q: str) -> list[Any]:
    runtime.work("/search")
    return rows("SELECT id, name FROM products WHERE name LIKE %s LIMIT 10", f"%{q}%")


@app.get("/healthz")
async def health() -> str:
    return "ok"


uvicorn.run(app, host="127.0.0.1", port=runtime.own_port(8000), log_config=None)
