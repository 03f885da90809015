# promtool test rules alerts_test.yml
rule_files: [alerts.yml]

tests:
  - name: TableStale
    interval: 1m
    input_series:
      - series: 'lakesieve_table_last_data_change_timestamp_seconds{table="t"}'
        values: 0x10
      - series: 'lakesieve_table_stale_after_seconds{table="t"}'
        values: 300x10
    alert_rule_test:
      - {alertname: LakesieveTableStale, eval_time: 5m}
      - alertname: LakesieveTableStale
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, table: t}
            exp_annotations:
              summary: t has had no new data for 8m 0s.
              runbook: docs/runbooks.md#lakesievetablestale
  - name: TableAgeUnknown
    interval: 1m
    input_series:
      - series: 'lakesieve_table_files{table="t"}'
        values: 1x5
      - series: 'lakesieve_table_last_data_change_timestamp_seconds{table="t"}'
        values: 0 0 stale
    alert_rule_test:
      - {alertname: LakesieveTableAgeUnknown, eval_time: 1m}
      - alertname: LakesieveTableAgeUnknown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, table: t}
            exp_annotations:
              summary: The last new data in t is older than its log.
              runbook: docs/runbooks.md#lakesievetableageunknown
  - name: WriteSizeUnusual
    interval: 1m
    input_series:
      - series: 'lakesieve_table_last_write_rows{table="t"}'
        values: 110 80
      - series: 'lakesieve_table_mean_write_rows{table="t"}'
        values: 100x1
      - series: 'lakesieve_table_recent_writes{table="t"}'
        values: 5x1
      - series: 'lakesieve_table_last_write_rows{table="young"}'
        values: 1x1
      - series: 'lakesieve_table_mean_write_rows{table="young"}'
        values: 100x1
      - series: 'lakesieve_table_recent_writes{table="young"}'
        values: 4x1
    alert_rule_test:
      - {alertname: LakesieveWriteSizeUnusual, eval_time: 0m}
      - alertname: LakesieveWriteSizeUnusual
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, table: t}
            exp_annotations:
              summary: The last write to t is 20% off its 7-day mean.
              runbook: docs/runbooks.md#lakesievewritesizeunusual
  - name: Drift
    interval: 1m
    input_series:
      - series: 'lakesieve_check_status{lake="l", command="gate", check="drift", status="warn"}'
        values: 0 1
    alert_rule_test:
      - {alertname: LakesieveDrift, eval_time: 0m}
      - alertname: LakesieveDrift
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, lake: l, command: gate, check: drift, status: warn}
            exp_annotations:
              summary: The last gate run on l found drift or other columns.
              runbook: docs/runbooks.md#lakesievedrift
  - name: GateFailed
    interval: 1m
    input_series:
      - series: 'lakesieve_run_verdict{lake="l", command="gate", verdict="fail"}'
        values: 0 1
      - series: 'lakesieve_run_verdict{lake="l", command="drift", verdict="fail"}'
        values: 1 1
    alert_rule_test:
      - {alertname: LakesieveGateFailed, eval_time: 0m}
      - alertname: LakesieveGateFailed
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, lake: l, command: gate, verdict: fail}
            exp_annotations:
              summary: The last gate run on l published nothing.
              runbook: docs/runbooks.md#lakesievegatefailed
  - name: Leakage
    interval: 1m
    input_series:
      - series: 'lakesieve_check_status{lake="l", command="leakage", check="leakage", status="fail"}'
        values: 0 1
    alert_rule_test:
      - {alertname: LakesieveLeakage, eval_time: 0m}
      - alertname: LakesieveLeakage
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, lake: l, command: leakage, check: leakage, status: fail}
            exp_annotations:
              summary: Test data leaks into the rows audited in l.
              runbook: docs/runbooks.md#lakesieveleakage
  - name: JobStopped
    interval: 1m
    input_series:
      - series: 'lakesieve_run_last_timestamp_seconds{lake="l", command="curate"}'
        values: 0x20
      - series: 'lakesieve_run_overdue_after_seconds{lake="l", command="curate"}'
        values: 600x20
    alert_rule_test:
      - {alertname: LakesieveJobStopped, eval_time: 10m}
      - alertname: LakesieveJobStopped
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, lake: l, command: curate}
            exp_annotations:
              summary: curate has not run on l for 15m 0s.
              runbook: docs/runbooks.md#lakesievejobstopped
  - name: TableDown
    interval: 1m
    input_series:
      - series: 'lakesieve_table_up{table="t"}'
        values: 1 0x5
    alert_rule_test:
      - {alertname: LakesieveTableDown, eval_time: 2m}
      - alertname: LakesieveTableDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, table: t}
            exp_annotations:
              summary: t cannot be read.
              runbook: docs/runbooks.md#lakesievetabledown
  - name: ExporterDown
    interval: 1m
    input_series:
      - series: 'up{job="lakesieve"}'
        values: 1 0x5
    alert_rule_test:
      - {alertname: LakesieveExporterDown, eval_time: 2m}
      - alertname: LakesieveExporterDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: lakesieve}
            exp_annotations:
              summary: The exporter does not answer, so no other alert on its tables can fire.
              runbook: docs/runbooks.md#lakesieveexporterdown
