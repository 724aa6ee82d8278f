route:
  receiver: blamerank
  group_by: [alertname]
  group_wait: 5s
  group_interval: 15s
receivers:
  - name: blamerank
    webhook_configs: $webhooks
