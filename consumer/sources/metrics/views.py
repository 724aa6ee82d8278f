"""How a family of request metrics is described, and the descriptions that families share."""

from typing import Literal, NamedTuple

# How a label's value names a service:
#   name      the service's own name, or `namespace/name`
#   pod       one of its pods
#   target    with `instance`, a scrape target
#   peer      an address that it is called at: a host, an IP or a Kubernetes Service
#   database  a peer that goes by its database system when the address is a bare IP
#   backend   a proxy's name for it
#   operation a span's name, which only one service serves
#   rpc       a gRPC service, which is a name of its own if nobody is seen to serve it
#   constant  no label is read; `label` is the name itself
#   store     no label is read; `label` is a word, such as `db`, that means just one datastore
Form = Literal[
    "name", "pod", "target", "peer", "database", "backend", "operation", "rpc", "constant", "store"
]


class By(NamedTuple):
    """A label that may name a service, and the labels that may hold its namespace."""

    label: str
    namespace: tuple[str, ...] = ()
    form: Form = "name"

    @property
    def is_label(self) -> bool:
        return self.form not in ("constant", "store")


class View(NamedTuple):
    """One set of measurements: of services, or with `caller`, of edges.

    Of the labels in `service`, `caller`, `pod` and `route`, the first that a series has is used.
    Views of different protocols add up; of those with the same protocol only the first with data
    counts.
    """

    service: tuple[By, ...]
    caller: tuple[By, ...] = ()
    pod: tuple[str, ...] = ()
    route: tuple[str, ...] = ()  # the labels for a service's operations
    counter: str = ""  # without one, each histogram counts its own calls
    seconds: tuple[str, ...] = ()  # the names that its histogram may have, by unit
    millis: tuple[str, ...] = ()
    mean: tuple[str, ...] = ()  # or HAProxy's running average of the duration, in seconds
    where: str = ""  # label matchers
    failed: tuple[str, ...] = ()  # a call has failed if it matches any of these
    failed_in: tuple[str, ...] = ()  # the counters of failures, if they are not among the calls
    split_by: tuple[str, ...] = ()  # more labels to keep
    serves: str = ""  # the label for what the service serves, which callers may go by
    protocol: str = ""
    requests: bool = True  # false if it counts connections or bytes, which show only the edge
    jobs: bool = False  # it counts a worker's jobs


class Family(NamedTuple):
    name: str
    views: tuple[View, ...]
    unnamed_hint: str = ""  # what to do when its series name no service


K8S = ("k8s_namespace_name", "service_namespace")
POD, TARGET = By("pod", ("namespace",), "pod"), By("job", K8S, "target")
# Whoever was scraped. A push gateway or a Collector passes the real job on.
SCRAPED = (By("exported_job", K8S), POD, TARGET)
INSTANCE = ("exported_instance", "pod", "instance")
# Labels that people add to tell the services of one job apart.
SERVICE_LABELS = ("service", "app", "application")
QUEUE_LABELS = ("consumergroup", "group", "queue", "queue_name", "topic", "stream", "key")
LISTENING = ("server_port", "net_host_port")  # the port on which a server took a request
DATABASE_SYSTEM = ("db_system_name", "db_system")

# The gRPC codes that are the server's fault, and the caller's. Names come in either case.
GRPC_FAULT = (
    "2|4|8|12|13|14|15"
    "|(?i:unknown|deadline_?exceeded|resource_?exhausted|unimplemented|internal|unavailable"
    "|data_?loss)"
)
GRPC_NO_FAULT = (
    "0|1|3|5|6|7|9|10|11|16|OK|CANCELLED|INVALID_ARGUMENT|NOT_FOUND|ALREADY_EXISTS"
    "|PERMISSION_DENIED|FAILED_PRECONDITION|ABORTED|OUT_OF_RANGE|UNAUTHENTICATED"
)


def without_probes(*routes: str) -> str:
    """Health checks and scrapes go on succeeding while every real request fails."""
    probes = ".*(metrics|healthz?|healthcheck|readyz|livez)/?|/(ready|live|ping|actuator.*)"
    return ", ".join(f'{route}!~"{probes}"' for route in routes)
