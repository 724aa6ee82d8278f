# Alerts on blamerank itself. For the Prometheus Operator, this is the `spec` of a PrometheusRule.
groups:
  - name: blamerank
    rules:
      - alert: BlamerankHasNoLeader
        expr: max by (prefix) (blamerank_leader) == 0 or absent(blamerank_leader)
        for: 1m
        labels: {severity: critical}
        annotations: {summary: No worker is answering alerts.}
      - alert: BlamerankIsBehind
        expr: blamerank_lag_seconds > 30
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "Events of {{ $labels.prefix }} wait over 30 s."}
      - alert: BlamerankLeadsAreSlow
        expr: histogram_quantile(0.9, sum by (prefix, le) (rate(blamerank_alert_to_lead_seconds_bucket[10m]))) > 2
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Leads of {{ $labels.prefix }} take over 2 s."}
      - alert: BlamerankRejectsEvents
        expr: sum by (prefix, cause) (increase(blamerank_rejected_total[10m])) > 0
        labels: {severity: warning}
        annotations: {summary: "See {{ $labels.prefix }}:dead for {{ $labels.cause }} events."}
      - alert: BlamerankHasABug
        expr: sum by (prefix, stage) (increase(blamerank_engine_failures_total[10m])) > 0
        labels: {severity: warning}
        annotations: {summary: "Leads of {{ $labels.prefix }} fail in {{ $labels.stage }}; the log has the trace."}
      - alert: BlamerankSourceIsDown
        expr: blamerank_source_up == 0 or blamerank_source_age_seconds{source="samples"} > 900
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Leads are made without {{ $labels.source }}; run blamerank doctor."}
      - alert: BlamerankNearsItsSeriesLimit
        expr: blamerank_series > 40000
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "New series of {{ $labels.prefix }} are refused at 50,000."}
      - alert: BlamerankCannotNotify
        expr: blamerank_notify_up == 0 and blamerank_notify_waiting > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Messages for {{ $labels.target }} are not going out; run blamerank notify."}
