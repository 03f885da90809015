route:
  receiver: on-call
  group_by: [alertname, table, lake]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 4h

receivers:
  # Alerts show in Alertmanager's page, and go nowhere else until this has a destination.
  - name: on-call
    # webhook_configs:
    #   - url: http://127.0.0.1:8080/alerts
    #     send_resolved: true
