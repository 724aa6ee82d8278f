"""The load: requests that arrive at random, whether or not the earlier ones were answered."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

from examples.testbed.shop import runtime

REQUESTS_PER_S = 5
SURGE = 5
_SHARES = {
    "GET /": 18,
    "GET /product/{}": 18,
    "GET /search": 16,
    "POST /cart/{}": 18,
    "POST /checkout/{}": 20,
    "GET /api/products/{}": 9,
    "GET /favicon.ico": 1,  # a 404, as every site has
}


def visit(request: str) -> None:
    method, path = request.format(random.randrange(1, 200)).split()
    with closing(HTTPConnection("127.0.0.1", runtime.real_port("haproxy:80"), timeout=8)) as site:
        site.request(method, path)
        site.getresponse().read()


with ThreadPoolExecutor(200) as pool:
    while True:
        pool.submit(visit, *random.choices(list(_SHARES), list(_SHARES.values())))
        rate = REQUESTS_PER_S * (SURGE if runtime.switch() == "surge" else 1)
        time.sleep(random.expovariate(rate))
