"""The KPIs of everything but requests. A new program is one entry of `PROGRAMS`."""

from blamerank.consumer.events import EntityKind
from blamerank.consumer.sources.metrics.dialect import spelt
from blamerank.consumer.sources.metrics.gauges import ADDRESS, BY, STARTED, Program
from blamerank.consumer.sources.metrics.shapes import IGNORED

CADVISOR, NODE_EXPORTER, KUBE_STATE = "cAdvisor", "node-exporter", "kube-state-metrics"


def _max(expression: str) -> str:
    return f"max $by ({expression})"


def _sum(expression: str) -> str:
    return f"sum $by ({expression})"


def _rate(*counters: str) -> str:
    total = " + ".join(_sum(f"rate({counter}[$w])") for counter in counters)
    return f"({total})" if counters[1:] else total


def _started(uptime: str) -> tuple[str, str]:
    return STARTED, f"{_max(f'timestamp({uptime})')} - {_max(uptime)}"


def _per_pod(expression: str) -> str:
    """The inner `max` is for a container that two jobs scrape."""
    return _sum(f"max by ({BY['pod']}, {spelt('container')}) ({expression})")


_TRANSACTIONS = _rate("pg_stat_database_xact_commit", "pg_stat_database_xact_rollback")
_POSTGRES = "postgres postgresql pg db database sql 5432"
_DATASTORES = (
    Program("PostgreSQL", (
        (ADDRESS, "group by (job, instance, server) (pg_settings_max_connections)"),
        ("call_rate", _TRANSACTIONS),
        ("latency_mean",
         f"{_rate('pg_stat_database_active_time_seconds_total')} / {_TRANSACTIONS}"),
        ("latency_mean", f"{_rate('pg_stat_database_active_time')} / 1000 / {_TRANSACTIONS}"),
        ("connections", _sum("pg_stat_database_numbackends")),
        ("connections_limit", "pg_settings_max_connections"),
        ("active_queries", _sum('pg_stat_activity_count{state="active"}')),
        # Only newer exporters say what a backend waits for.
        ("blocked_queries", _sum('pg_stat_activity_count{wait_event_type="Lock"}')
         + " or 0 * " + _sum('pg_stat_activity_count{wait_event_type!=""}')),
        ("oldest_transaction", "pg_stat_activity_max_tx_duration"),
        ("deadlocks", _rate("pg_stat_database_deadlocks")),
        ("replication_lag", "pg_replication_lag_seconds"),
        (STARTED, "pg_postmaster_start_time_seconds"),
    ), marker="pg_up", exporter=True, kind="datastore", called=_POSTGRES),
    Program("CloudNativePG", (
        ("call_rate", _rate("cnpg_pg_stat_database_xact_commit")),
        ("connections", _sum("cnpg_backends_total")),
        ("connections_limit", 'cnpg_pg_settings_setting{name="max_connections"}'),
        ("blocked_queries", "cnpg_backends_waiting_total"),
        ("oldest_transaction", "cnpg_backends_max_tx_duration_seconds"),
        ("replication_lag", "cnpg_pg_replication_lag"),
        ("pool_waiting", _sum("cnpg_pgbouncer_pools_cl_waiting")),
    ), marker="cnpg_collector_up", exporter=True, kind="datastore", called=_POSTGRES),
    Program("MySQL", (
        (ADDRESS, 'count_values by (job, instance) ("tcp_port", mysql_global_variables_port)'),
        ("call_rate", _rate("mysql_global_status_questions")),
        ("connections", "mysql_global_status_threads_connected"),
        ("connections_limit", "mysql_global_variables_max_connections"),
        ("connections_refused", _rate("mysql_global_status_connection_errors_total")),
        ("active_queries", "mysql_global_status_threads_running"),
        ("blocked_queries", "mysql_global_status_innodb_row_lock_current_waits"),
        ("slow_queries", _rate("mysql_global_status_slow_queries")),
        ("replication_lag", "mysql_slave_status_seconds_behind_master"),
        _started("mysql_global_status_uptime"),
    ), marker="mysql_up", exporter=True, kind="datastore",
        called="mysql mysqld mariadb db database sql 3306"),
    Program("Redis", (
        (ADDRESS, "group by (job, instance, tcp_port) (redis_instance_info)"),
        ("call_rate", _rate("redis_commands_processed_total")),
        ("error_ratio", _rate("redis_commands_rejected_calls_total")
         + " / " + _rate("redis_commands_rejected_calls_total", "redis_commands_total")),
        ("latency_mean",
         _rate("redis_commands_duration_seconds_total") + " / " + _rate("redis_commands_total")),
        ("cpu", _rate("redis_cpu_user_seconds_total", "redis_cpu_sys_seconds_total")),
        ("memory", "redis_memory_used_bytes"),
        ("memory_limit", "redis_memory_max_bytes > 0"),
        ("connections", "redis_connected_clients"),
        ("connections_limit", "redis_config_maxclients"),
        ("connections_refused", _rate("redis_rejected_connections_total")),
        ("evictions", _rate("redis_evicted_keys_total")),
        ("healthy", "redis_master_link_up"),
        (STARTED, "redis_start_time_seconds"),
    ), marker="redis_up", exporter=True, kind="datastore", called="redis valkey cache 6379"),
)  # fmt: skip

# A backlog goes to its consumer. Dead letters have none.
_LIVE = '{queue!~"(?i).*(dlq|dead|error|failed).*"}'
_OWN_BACKLOG = (
    '{__name__=~"(.*_)?(queue_(depth|length|size|lag)|backlog|(jobs|tasks)_(waiting|pending))",'
    f' __name__!~"{IGNORED}|.*(pool|executor|thread|request|_log_|max|tcp).*"}}'
)
_QUEUES = (
    Program("RabbitMQ", (
        ("memory", "rabbitmq_process_resident_memory_bytes"),
        ("memory_limit", "rabbitmq_resident_memory_limit_bytes"),
        ("connections", "rabbitmq_connections"),
        ("blocking_publishers", f"{_max('rabbitmq_alarms_memory_used_watermark')} > 0"
         f" or {_max('rabbitmq_alarms_free_disk_space_watermark')}"),
        _started("rabbitmq_erlang_uptime_seconds"),
    ), marker="rabbitmq_connections", kind="queue", called="rabbitmq rabbit amqp broker mq 5672"),
    Program("RabbitMQ's queues", (
        ("queue_lag", _sum(f"rabbitmq_queue_messages{_LIVE}")),
        ("consumers", _sum(f"rabbitmq_queue_consumers{_LIVE}")),
    ), "queue"),
    Program("Kafka", (
        ("under_replicated", "avg $by (kafka_topic_partition_under_replicated_partition)"),
    ), marker="kafka_brokers", exporter=True, kind="queue", called="kafka broker 9092"),
    Program("Kafka's consumer groups", (
        ("queue_lag", _sum("kafka_consumergroup_lag >= 0")),
        ("consumers", "kafka_consumergroup_members"),
    ), "queue"),
    Program("Redis's queues", (
        ("queue_lag", "redis_stream_group_lag"),
        ("queue_lag", "redis_key_size"),
    ), "queue"),
    Program("other backlogs", (("queue_lag", _OWN_BACKLOG),), "queue"),
)  # fmt: skip

_NETWORK = (
    Program("nginx", (
        ("call_rate", _rate("nginx_http_requests_total")),
        ("connections", "nginx_connections_active"),
    ), marker="nginx_up", exporter=True, called="nginx"),
    Program("HAProxy's health checks", (
        # Servers that are in maintenance, or empty slots, are not expected to pass.
        ("healthy", 'max $by (haproxy_server_status{state="UP"})'
         ' unless max $by (haproxy_server_status{state=~"MAINT|DRAIN|NOLB"} == 1)'),
        ("healthy", "haproxy_server_up"),
    ), "backend"),
    Program("Traefik's health checks", (("healthy", "traefik_service_server_up"),), "backend"),
    Program("Caddy's upstreams", (
        ("healthy", "caddy_reverse_proxy_upstreams_healthy"),
    ), "backend"),
    Program("blackbox-exporter", (
        ("error_ratio", "1 - avg_over_time(probe_success[$w])"),
        ("latency_mean", "avg_over_time(probe_duration_seconds[$w])"),
    ), "probe", "probe_success", exporter=True),
)  # fmt: skip

# The pod's own total, and its pause container, would count everything twice.
_IN_POD = '{container!="", container!="POD"}'
IN_DOCKER = '{name!="", image!="", pod="", container_label_io_kubernetes_pod_name=""}'
_CPU, _MEMORY = "container_cpu_usage_seconds_total", "container_memory_working_set_bytes"
_THROTTLED, _PERIODS = (f"container_cpu_cfs_{it}periods_total" for it in ("throttled_", ""))
_DISKS = '{fstype!~"tmpfs|overlay|squashfs|ramfs|erofs|iso9660|nfs.*|fuse.*"}'
_MACHINES = (
    Program(CADVISOR, (
        ("cpu", _per_pod(f"rate({_CPU}{_IN_POD}[$w])")),
        ("memory", _per_pod(_MEMORY + _IN_POD)),
        ("cpu_throttled", _per_pod(f"rate({_THROTTLED}{_IN_POD}[$w])")
         + " / " + _per_pod(f"rate({_PERIODS}{_IN_POD}[$w])")),
    ), "pod"),
    Program(KUBE_STATE, (
        # A native sidecar is an init container that keeps running.
        ("restarts", _per_pod("kube_pod_container_status_restarts_total"
                              " or kube_pod_init_container_status_restarts_total")),
        ("ready", 'kube_pod_status_ready{condition="true"}'),
    ), "pod"),
    Program(CADVISOR, (
        ("cpu", _rate(_CPU + IN_DOCKER)),
        ("memory", _MEMORY + IN_DOCKER),
        ("memory_limit", f"container_spec_memory_limit_bytes{IN_DOCKER} > 0"),
        ("cpu_throttled", f"{_rate(_THROTTLED + IN_DOCKER)} / {_rate(_PERIODS + IN_DOCKER)}"),
        ("healthy", f"container_health_state{IN_DOCKER} >= 0"),
        (STARTED, f"container_start_time_seconds{IN_DOCKER}"),
    ), "container"),
    Program(NODE_EXPORTER, (
        # By what is not idle, so that it needs no other mode. Steal and waiting for I/O count.
        ("cpu", _sum('1 - clamp_max(rate(node_cpu_seconds_total{mode="idle"}[$w]), 1)')),
        ("cpu_limit", 'count $by (node_cpu_seconds_total{mode="idle"})'),
        ("cpu_steal", 'avg $by (rate(node_cpu_seconds_total{mode="steal"}[$w]))'),
        ("memory", "node_memory_MemTotal_bytes - node_memory_MemAvailable_bytes"),
        ("memory_limit", "node_memory_MemTotal_bytes"),
        *((f"{it}_pressure", f"rate(node_pressure_{it}_waiting_seconds_total[$w])")
          for it in ("cpu", "memory", "io")),
        ("disk_busy", "rate(node_disk_io_time_seconds_total[$w])"),
        ("disk_used",
         f"1 - node_filesystem_avail_bytes{_DISKS} / node_filesystem_size_bytes{_DISKS}"),
    ), "node", "node_memory_MemTotal_bytes", exporter=True, kind="node"),
)  # fmt: skip

_HEAP = '{area="heap"}'
_PROCESSES = (
    Program("JVM", (
        ("heap", _sum(f"jvm_memory_used_bytes{_HEAP}")),
        ("heap_limit", _sum(f"jvm_memory_max_bytes{_HEAP} > 0")),
        ("heap", _sum(f"jvm_memory_bytes_used{_HEAP}")),
        ("heap_limit", _sum(f"jvm_memory_bytes_max{_HEAP} > 0")),
        ("gc_time", _rate("jvm_gc_pause_seconds_sum")),
        ("gc_time", _rate("jvm_gc_collection_seconds_sum")),
        ("threads", "jvm_threads_live_threads"),
        ("threads", "jvm_threads_current"),
        ("cpu", f"{_max('process_cpu_usage')} * {_max('system_cpu_count')}"),
        ("descriptors_used", "process_files_open_files / process_files_max_files"),
        ("pool_in_use", _sum("hikaricp_connections_active")),
        ("pool_in_use_limit", _sum("hikaricp_connections_max")),
        ("pool_waiting", _sum("hikaricp_connections_pending")),
    ), "process"),
    Program("Go runtime", (
        ("threads", "go_goroutines"),
        ("gc_time", _rate("go_gc_duration_seconds_sum")),
        ("pool_in_use", _sum("go_sql_in_use_connections")),
        ("pool_in_use_limit", _sum("go_sql_max_open_connections > 0")),
        ("pool_waiting", _rate("go_sql_wait_duration_seconds_total")),
    ), "process"),
    Program("Node.js", (
        ("heap", "nodejs_heap_size_used_bytes"),
        ("event_loop_lag", "nodejs_eventloop_lag_p99_seconds"),
    ), "process"),
    Program("process metrics", (
        ("cpu", _rate("process_cpu_seconds_total")),
        ("memory", "process_resident_memory_bytes"),
        ("descriptors_used", "process_open_fds / process_max_fds"),
        (STARTED, "process_start_time_seconds"),
        (STARTED, "haproxy_process_start_time_seconds"),
    ), "process"),
)  # fmt: skip


def _only_up(kind: EntityKind, called: str) -> Program:
    name = called.partition(" ")[0]
    return Program(name, (), marker=f"{name}_up", exporter=True, kind=kind, called=called)


_ONLY_UP = (
    _only_up("datastore", "mongodb mongo 27017"),
    _only_up("datastore", "memcached 11211"),
    _only_up("datastore", "pgbouncer 6432"),
    _only_up("queue", "rabbitmq rabbit 5672"),
    *(_only_up("service", name) for name in ("haproxy", "apache", "phpfpm")),
)
_OTHERS = (*_DATASTORES, *_QUEUES, *_NETWORK, *_ONLY_UP, *_MACHINES, *_PROCESSES)
MARKED = {program.marker: program for program in _OTHERS if program.marker}
# An exporter stays up when its program dies, and times out when its program hangs.
_UP = "|".join(["up", *(marker for marker in MARKED if marker.endswith("_up"))])
TARGETS = Program("scrape targets", (("up", f'min $by ({{__name__=~"{_UP}"}})'),))

# An entity's KPI comes from the first of these that has it, and its limit from the same.
PROGRAMS = (TARGETS, *_OTHERS)
GAUGES = tuple(gauge for program in PROGRAMS for gauge in program.gauges)
