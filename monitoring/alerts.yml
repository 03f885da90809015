groups:
  - name: lakesieve
    rules:
      - alert: LakesieveTableStale
        expr: >-
          time() - lakesieve_table_last_data_change_timestamp_seconds
          > lakesieve_table_stale_after_seconds
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} has had no new data for {{ $value | humanizeDuration }}."
          runbook: docs/runbooks.md#lakesievetablestale
      - alert: LakesieveTableAgeUnknown
        expr: lakesieve_table_files > 0 unless lakesieve_table_last_data_change_timestamp_seconds
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The last new data in {{ $labels.table }} is older than its log."
          runbook: docs/runbooks.md#lakesievetableageunknown
      - alert: LakesieveWriteSizeUnusual
        expr: >-
          abs(lakesieve_table_last_write_rows / lakesieve_table_mean_write_rows - 1) > 0.1000001
          and lakesieve_table_recent_writes >= 5
        labels: {severity: warning}
        annotations:
          summary: >-
            The last write to {{ $labels.table }} is {{ $value | humanizePercentage }} off its
            7-day mean.
          runbook: docs/runbooks.md#lakesievewritesizeunusual
      - alert: LakesieveDrift
        expr: lakesieve_check_status{check=~"drift|embedding_drift", status=~"warn|fail"} == 1
        labels: {severity: warning}
        annotations:
          summary: >-
            The last {{ $labels.command }} run on {{ $labels.lake }} found drift or other columns.
          runbook: docs/runbooks.md#lakesievedrift
      - alert: LakesieveGateFailed
        expr: lakesieve_run_verdict{verdict="fail", command!~"drift|leakage"} == 1
        labels: {severity: critical}
        annotations:
          summary: "The last {{ $labels.command }} run on {{ $labels.lake }} published nothing."
          runbook: docs/runbooks.md#lakesievegatefailed
      - alert: LakesieveLeakage
        expr: lakesieve_check_status{check="leakage", status="fail"} == 1
        labels: {severity: critical}
        annotations:
          summary: "Test data leaks into the rows audited in {{ $labels.lake }}."
          runbook: docs/runbooks.md#lakesieveleakage
      - alert: LakesieveJobStopped
        expr: time() - lakesieve_run_last_timestamp_seconds > lakesieve_run_overdue_after_seconds
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.command }} has not run on {{ $labels.lake }} for
            {{ $value | humanizeDuration }}.
          runbook: docs/runbooks.md#lakesievejobstopped
      - alert: LakesieveTableDown
        expr: lakesieve_table_up == 0 or lakesieve_lake_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.table }}{{ $labels.lake }} cannot be read."
          runbook: docs/runbooks.md#lakesievetabledown
      - alert: LakesieveExporterDown
        expr: up{job="lakesieve"} == 0 or absent(up{job="lakesieve"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The exporter does not answer, so no other alert on its tables can fire.
          runbook: docs/runbooks.md#lakesieveexporterdown
