apiVersion: 1
providers:
  - name: lakesieve
    folder: lakesieve
    type: file
    options:
      path: $LAKESIEVE_DASHBOARDS
