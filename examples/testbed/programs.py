"""How each program of the lab is configured and started."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
from pathlib import Path
from string import Template

from blamerank import BlamerankError
from examples.testbed.hosts import HOSTS, SHOP, replicas, service_of

CONFIG = Path(__file__).with_name("config")
CHECKOUT = Path(__file__).parents[2]
MAX_CONNECTIONS = 40
# PostgreSQL refuses to run as root.
_UNPRIVILEGED = "--reuid=nobody --regid=nogroup --clear-groups" if os.geteuid() == 0 else ""

# `{host:port}` is the address on loopback, and `{host:port#}` its port alone.
_COMMANDS = {
    "postgres": "postgres -D postgres -p {postgres:5432#} -c listen_addresses=127.0.0.1"
    f" -c unix_socket_directories= -c max_connections={MAX_CONNECTIONS} -c fsync=off"
    " -c shared_buffers=16MB -c dynamic_shared_memory_type=mmap",
    "redis": "redis-server --bind 127.0.0.1 --port {redis:6379#} --maxmemory 32mb",
    "epmd": "epmd -address 127.0.0.1 -port {epmd:4369#}",
    "rabbitmq": "rabbitmq-server",
    "haproxy": "haproxy -db -f haproxy.cfg",
    "postgres-exporter": "prometheus-postgres-exporter"
    " --web.listen-address={postgres-exporter:9187}",
    "redis-exporter": "prometheus-redis-exporter -redis.addr={redis:6379} -connection-timeout=2s"
    " -web.listen-address={redis-exporter:9121}",
    # The other collectors would put this machine's name, disks and mounts into a saved run.
    "node-exporter": "prometheus-node-exporter --web.listen-address={node-exporter:9100}"
    " --collector.disable-defaults --collector.cpu --collector.meminfo --collector.loadavg"
    " --collector.pressure --collector.stat --collector.vmstat --collector.netstat"
    " --collector.filefd",
    "blackbox-exporter": "prometheus-blackbox-exporter --config.file=blackbox.yml"
    " --web.listen-address={blackbox-exporter:9115}",
    "prometheus": "prometheus --config.file=prometheus.yml --storage.tsdb.path=tsdb"
    " --web.listen-address={prometheus:9090} --web.external-url=http://prometheus:9090"
    " --web.enable-admin-api",
    "alertmanager": "prometheus-alertmanager --config.file=alertmanager.yml --storage.path=alerts"
    " --web.listen-address={alertmanager:9093} --web.external-url=http://alertmanager:9093"
    " --cluster.listen-address=",
    "jaeger": "jaeger-all-in-one --memory.max-traces=30000 --log-level=warn"
    " --query.http-server.host-port={jaeger:16686} --query.grpc-server.host-port={jaeger:16685}"
    " --collector.zipkin.host-port={jaeger:9411} --collector.grpc-server.host-port={jaeger:14250}"
    " --collector.http-server.host-port={jaeger:14268} --admin.http.host-port={jaeger:14269}"
    " --http-server.host-port={jaeger:5778} --reporter.grpc.host-port={jaeger:14250}"
    " --processor.zipkin-compact.server-host-port={jaeger:5775}"
    " --processor.jaeger-compact.server-host-port={jaeger:6831}"
    " --processor.jaeger-binary.server-host-port={jaeger:6832}",
}


def find(program: str) -> str:
    """Debian keeps the servers off a user's PATH, and its RabbitMQ on the PATH insists on root."""
    postgres = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = ["/usr/lib/rabbitmq/bin", os.environ["PATH"], *map(str, postgres), "/usr/sbin"]
    if found := shutil.which(program, path=os.pathsep.join(folders)):
        return found
    raise BlamerankError(f"the lab needs {program}: docs/lab.md says how to install it")


def require_programs(optional: set[str]) -> None:
    """Name a missing program before anything starts."""
    for host, command in _COMMANDS.items():
        if host != "jaeger" or host in optional:
            find(command.split()[0])


class Programs:
    """The commands, environment and files of one lab, whose working directory is `folder`."""

    def __init__(self, folder: Path, ports: dict[str, int], optional: set[str]) -> None:
        self.folder, self.ports, self.optional = folder, ports, optional
        self.password = secrets.token_hex(12)

    def address(self, name: str) -> str:
        return f"127.0.0.1:{self.ports[name]}"

    def url(self, host: str) -> str:
        return f"http://{self.address(f'{host}:{HOSTS[host][0]}')}"

    def dsn(self, user: str) -> str:
        server = self.address("postgres:5432")
        return f"postgresql://{user}:{self.password}@{server}/shop?sslmode=disable"

    def command(self, host: str) -> list[str]:
        if module := SHOP.get(service_of(host)):
            words = [sys.executable, "-m", f"examples.testbed.shop.{module}"]
        elif host == "blamerank":
            words = [sys.executable, "-m", "blamerank", "run", "--config", "blamerank.toml"]
            words += ["--listen", self.address("blamerank:8000")]
        else:
            program, *options = re.sub(r"\{(.+?)(#?)\}", self._fill, _COMMANDS[host]).split()
            words = [find(program), *options]
        user = _UNPRIVILEGED.split() if host == "postgres" else []
        # Should the lab itself be killed, its programs end with it.
        return ["setpriv", *user, "--pdeathsig=KILL", *words]

    def _fill(self, found: re.Match[str]) -> str:
        return str(self.ports[found[1]]) if found[2] else self.address(found[1])

    def environment(self, host: str, version: str) -> dict[str, str]:
        common = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "HOME": str(self.folder)}
        if host == "blamerank":
            return os.environ | {"PYTHONPATH": str(CHECKOUT), "no_proxy": "*"}
        if host == "postgres-exporter":
            return common | {"DATA_SOURCE_NAME": self.dsn("postgres")}
        if host == "jaeger":  # or it traces itself, to the usual port
            return common | {"JAEGER_DISABLED": "true"}
        if host == "rabbitmq":
            return common | self._rabbitmq_environment()
        if service_of(host) in SHOP:
            return common | self._shop_environment(host, version)
        return common

    def _shop_environment(self, host: str, version: str) -> dict[str, str]:
        ports = {address: [port] for address, port in self.ports.items()} | {
            f"{service}:{usual}": [self.ports[f"{own}:{usual}"] for own in replicas(service)]
            for service in SHOP
            for usual in HOSTS[replicas(service)[0]]
        }
        zipkin = f"http://{self.address('jaeger:9411')}/api/v2/spans"
        return {
            "PYTHONPATH": str(CHECKOUT),
            "SERVICE": service_of(host),
            "INSTANCE": host,
            "VERSION": version,
            "PORTS": json.dumps(ports),
            "PGPASSWORD": self.password,
            "OTEL_EXPORTER_OTLP_ENDPOINT": self.url("recorder"),
        } | ({"OTEL_EXPORTER_ZIPKIN_ENDPOINT": zipkin} if "jaeger" in self.optional else {})

    def _rabbitmq_environment(self) -> dict[str, str]:
        # One scheduler that never spins, and Erlang's own port on loopback.
        erlang = "+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none -start_epmd false"
        erlang += " -kernel inet_dist_use_interface {127,0,0,1}"
        return {
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(self.ports["epmd:4369"]),
            "RUNNING_UNDER_SYSTEMD": "true",  # so that the script becomes the server
            "RABBITMQ_NODENAME": "rabbit@localhost",
            "RABBITMQ_DIST_PORT": str(self.ports["rabbitmq:25672"]),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": erlang,
            "RABBITMQ_CONF_ENV_FILE": os.devnull,
            "RABBITMQ_CONFIG_FILE": str(self.folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.folder / "enabled_plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "rabbitmq"),
            "RABBITMQ_LOG_BASE": str(self.folder / "rabbitmq"),
        }

    def configure(self, polled: set[str]) -> None:
        """Write every file. `polled` are the hosts that the live blamerank reads."""
        hooks = [f"{self.url('recorder')}/alerts"]
        if "blamerank" in self.optional:
            hooks.append(f"{self.url('blamerank')}/hooks/alertmanager")
        values = {
            "dns": json.dumps(self._relabelling()),
            "site": self.address("haproxy:80"),
            "webhooks": json.dumps([{"url": hook} for hook in hooks]),
            "rabbitmq_metrics_port": self.ports["rabbitmq:15692"],
        }
        for path in CONFIG.iterdir():
            text = Template(path.read_text()).safe_substitute(values)
            if path.suffix != ".yml":
                text = re.sub(r"[\w-]+:\d+", lambda found: self.address(found[0]), text)
            (self.folder / path.name).write_text(text)
        (self.folder / "enabled_plugins").write_text("[rabbitmq_prometheus].")
        # All that blamerank is told.
        urls = [f'{host} = "{self.url(host)}"' for host in sorted(polled)]
        (self.folder / "blamerank.toml").write_text(
            "\n".join(['data_dir = "blamerank-data"', *urls])
        )
        self._create_postgres()

    def _relabelling(self) -> list[dict[str, object]]:
        named: dict[str, object] = {"source_labels": ["instance", "__address__"], "regex": ";(.+)"}
        return [named | {"target_label": "instance"}] + [
            {
                "source_labels": ["__address__"],
                "regex": name,
                "target_label": "__address__",
                "replacement": self.address(name),
            }
            for name in self.ports
        ]

    def _create_postgres(self) -> None:
        (data := self.folder / "postgres").mkdir()
        if _UNPRIVILEGED:
            self.folder.chmod(0o711)
            shutil.chown(data, "nobody")
        (secret := self.folder / "password").write_text(self.password)
        secret.chmod(0o600)
        if _UNPRIVILEGED:
            shutil.chown(secret, "nobody")
        # SCRAM would cost more than the queries do, with a connection for each request.
        options = ["-D", "postgres", "-U", "postgres", "--auth=md5", "--pwfile=password", "-N"]
        command = ["setpriv", *_UNPRIVILEGED.split(), find("initdb"), "--no-locale", "-E", "UTF8"]
        done = subprocess.run(
            [*command, *options], cwd=self.folder, capture_output=True, text=True, check=False
        )
        if done.returncode:
            raise BlamerankError(f"initdb failed: {done.stderr}")
        secret.unlink()
