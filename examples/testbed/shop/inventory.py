"""Stock in PostgreSQL: a gRPC server, with py-grpc-prometheus's interceptor."""

import logging
from concurrent.futures import ThreadPoolExecutor

import grpc
import psycopg
from opentelemetry.instrumentation.grpc import server_interceptor
from opentelemetry.instrumentation.psycopg import PsycopgInstrumentor
from prometheus_client import start_http_server
from py_grpc_prometheus.prometheus_server_interceptor import PromServerInterceptor

from examples.testbed.shop import runtime

runtime.start()
runtime.export_build_info()
PsycopgInstrumentor().instrument()


def reserve(request: bytes, context: grpc.ServicerContext) -> bytes:
    try:
        runtime.work()
        with runtime.connect_to_postgres() as database:
            statement = "UPDATE stock SET reserved = reserved + 1 WHERE product = %s"
            database.cursor().execute(statement, [int(request)])
    except (psycopg.Error, KeyError) as error:
        logging.getLogger("inventory").exception("cannot reserve product %d", int(request))
        context.set_code(grpc.StatusCode.INTERNAL)
        context.set_details(str(error))
    return b""


methods = {"Reserve": grpc.unary_unary_rpc_method_handler(reserve)}
server = grpc.server(
    ThreadPoolExecutor(12),
    [grpc.method_handlers_generic_handler("shop.Inventory", methods)],
    [server_interceptor(), PromServerInterceptor(enable_handling_time_histogram=True)],
)
server.add_insecure_port(f"127.0.0.1:{runtime.own_port(50051)}")
server.start()
start_http_server(runtime.own_port(9102), "127.0.0.1")
server.wait_for_termination()
