global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [/etc/prometheus/rules/*.yml]
alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]
scrape_configs: # add your own services, or remote-write Tempo's metrics here
  - job_name: blamerank
    static_configs:
      - targets: ["blamerank:8080"]
