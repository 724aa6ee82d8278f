route:
  receiver: blamerank
  group_wait: 1s
  group_interval: 10s
receivers:
  - name: blamerank
    webhook_configs:
      - url: http://blamerank:8080/hooks/alertmanager
