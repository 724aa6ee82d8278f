groups:
  - name: shop
    rules:
      - alert: HighErrorRate
        expr: >
          sum by (proxy) (rate(haproxy_backend_http_responses_total{code="5xx"}[1m]))
          / sum by (proxy) (rate(haproxy_backend_http_responses_total[1m])) > 0.05
        for: 30s
        labels: {severity: critical}
        annotations: {summary: "Over 5% of the requests to {{ $labels.proxy }} fail"}
      - alert: HighLatency
        expr: >
          histogram_quantile(0.95, sum by (job, le)
          (rate(http_server_request_duration_seconds_bucket{job="storefront"}[1m]))) > 0.75
        for: 30s
        labels: {severity: warning}
        annotations: {summary: "The 95th percentile of {{ $labels.job }} is over 750 ms"}
      - alert: ProbeFailed
        expr: probe_success == 0
        for: 30s
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} does not answer"}
      - alert: InstanceDown
        expr: up == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot be scraped"}
      - alert: PostgresDown
        expr: pg_up == 0
        for: 1m
        labels: {severity: critical}
      - alert: RedisDown
        expr: redis_up == 0
        for: 1m
        labels: {severity: critical}
      - alert: QueueBacklog
        expr: rabbitmq_queue_messages_ready > 15
        for: 30s
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} messages are waiting"}
