# A Databricks bundle: run `databricks bundle deploy` in this folder. See docs/databricks.md.
bundle:
  name: lakesieve

variables:
  source:
    description: The catalog table of raw rows.
  baseline:
    description: A catalog table of rows that are known to be good.
  test_set:
    description: The catalog table that the training data must not repeat.
  contract:
    description: The contract's file, in a volume.
  lakes:
    description: A folder in a volume, such as /Volumes/main/training/lakes.

artifacts:
  lakesieve:
    type: whl
    path: .
    build: python3 databricks_wheel.py dist
    files:
      - source: dist/*.whl

resources:
  jobs:
    nightly:
      name: lakesieve nightly
      schedule:
        quartz_cron_expression: 0 0 2 * * ?
        timezone_id: UTC
      max_concurrent_runs: 1
      environments:
        - environment_key: lakesieve
          spec:
            environment_version: "5"
            dependencies:
              - ./dist/*.whl
      tasks:
        - task_key: drift
          environment_key: lakesieve
          python_wheel_task:
            package_name: lakesieve
            entry_point: lakesieve
            parameters:
              - drift
              - ${var.source}
              - --baseline=${var.baseline}
              - --out=${var.lakes}/drift

        - task_key: leakage
          environment_key: lakesieve
          python_wheel_task:
            package_name: lakesieve
            entry_point: lakesieve
            parameters:
              - leakage
              - ${var.source}
              - --against=${var.test_set}
              - --out=${var.lakes}/leakage

        - task_key: gate
          depends_on:
            - task_key: drift
          environment_key: lakesieve
          python_wheel_task:
            package_name: lakesieve
            entry_point: lakesieve
            parameters:
              - gate
              - ${var.source}
              - --contract=${var.contract}
              - --out=${var.lakes}/gated

        - task_key: curate
          depends_on:
            - task_key: gate
            - task_key: leakage
          environment_key: lakesieve
          python_wheel_task:
            package_name: lakesieve
            entry_point: lakesieve
            parameters:
              - curate
              - ${var.source}
              - --against=${var.test_set}
              - --contract=${var.contract}
              - --out=${var.lakes}/curated

targets:
  production:
    default: true
