global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  - job_name: lakesieve
    static_configs:
      - targets: ["127.0.0.1:9464"]
  # For jobs that run with --push, add:
  # - job_name: pushgateway
  #   honor_labels: true
  #   static_configs:
  #     - targets: ["127.0.0.1:9091"]
