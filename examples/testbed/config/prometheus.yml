# The lab has no DNS. It fills in `dns` with rules that turn each target's name into its port on
# loopback, and leave `instance` as it is written here.
global:
  scrape_interval: 5s
  scrape_timeout: 4s
  evaluation_interval: 5s
rule_files: [rules.yml]
alerting:
  alertmanagers:
    - static_configs: [{targets: ["alertmanager:9093"]}]
      relabel_configs: $dns
scrape_configs:
  - job_name: haproxy
    static_configs: [{targets: ["haproxy:8404"]}]
    relabel_configs: $dns
  - job_name: storefront
    static_configs: [{targets: ["storefront-1:9464", "storefront-2:9464"]}]
    relabel_configs: $dns
  - job_name: catalog
    static_configs: [{targets: ["catalog-1:8000", "catalog-2:8000"]}]
    relabel_configs: $dns
  - job_name: cart
    static_configs: [{targets: ["cart:5000"]}]
    relabel_configs: $dns
  - job_name: checkout
    static_configs: [{targets: ["checkout:9464"]}]
    relabel_configs: $dns
  - job_name: inventory
    static_configs: [{targets: ["inventory:9102"]}]
    relabel_configs: $dns
  - job_name: mailer
    static_configs: [{targets: ["mailer:9102"]}]
    relabel_configs: $dns
  - job_name: postgres-exporter
    static_configs: [{targets: ["postgres-exporter:9187"]}]
    relabel_configs: $dns
    # The exporter was given the address on loopback, and not the name.
    metric_relabel_configs:
      - {source_labels: [server], regex: .+, target_label: server, replacement: "postgres:5432"}
  - job_name: redis
    static_configs: [{targets: ["redis-exporter:9121"]}]
    relabel_configs: $dns
    metric_relabel_configs: [{action: labeldrop, regex: os}]  # it names this machine's kernel
  - job_name: rabbitmq
    static_configs: [{targets: ["rabbitmq:15692"]}]
    relabel_configs: $dns
  - job_name: node
    static_configs: [{targets: ["node-exporter:9100"]}]
    relabel_configs: $dns
  - job_name: prometheus
    static_configs: [{targets: ["prometheus:9090"]}]
    relabel_configs: $dns
  - job_name: alertmanager
    static_configs: [{targets: ["alertmanager:9093"]}]
    relabel_configs: $dns
  - job_name: blackbox
    metrics_path: /probe
    params: {module: [http_2xx], target: ["http://$site/"]}
    static_configs:
      - targets: ["blackbox-exporter:9115"]
        labels: {instance: "http://shop.example.com/"}
    relabel_configs: $dns
