# Merge the route and the receiver into your own configuration.
route:
  receiver: yours
  routes:
    - receiver: blamerank
      continue: true
      group_wait: 1s
      group_interval: 10s
    - receiver: yours # once a child route matches, the top-level receiver is not used
receivers:
  - name: yours
  - name: blamerank
    webhook_configs:
      - url: http://blamerank.blamerank:8080/hooks/alertmanager
        send_resolved: true
        http_config:
          authorization:
            credentials_file: /etc/alertmanager/secrets/blamerank/token
