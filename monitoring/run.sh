#!/usr/bin/env bash
# Starts the exporter with the given arguments, Prometheus and Alertmanager on loopback, and Grafana
# if it is installed. Ctrl-C stops them all.
set -euo pipefail
here="$(cd "$(dirname "$0")" && pwd)"
state="$here/../build/monitor"

alertmanager="$(command -v prometheus-alertmanager || command -v alertmanager || true)"
if ! command -v prometheus >/dev/null || [ -z "$alertmanager" ]; then
  echo "Install Prometheus and Alertmanager: apt install prometheus prometheus-alertmanager" >&2
  exit 2
fi
mkdir -p "$state"
trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT

lakesieve exporter "$@" &
prometheus --config.file="$here/prometheus.yml" --storage.tsdb.path="$state/prometheus" \
  --web.listen-address=127.0.0.1:9090 --log.level=warn &
"$alertmanager" --config.file="$here/alertmanager.yml" --storage.path="$state/alertmanager" \
  --web.listen-address=127.0.0.1:9093 --cluster.listen-address= --log.level=warn &
echo "Prometheus: http://127.0.0.1:9090  Alertmanager: http://127.0.0.1:9093"

if command -v grafana >/dev/null; then
  GF_SERVER_HTTP_ADDR=127.0.0.1 GF_PATHS_DATA="$state/grafana" GF_PATHS_LOGS="$state/grafana" \
    GF_PATHS_PROVISIONING="$here/grafana/provisioning" GF_LOG_LEVEL=warn \
    GF_ANALYTICS_REPORTING_ENABLED=false GF_ANALYTICS_CHECK_FOR_UPDATES=false \
    LAKESIEVE_DASHBOARDS="$here/grafana/dashboards" \
    grafana server --homepath "${GRAFANA_HOME:-/usr/share/grafana}" &
  echo "Grafana: http://127.0.0.1:3000"
fi

# One that stops, as when its port is taken, stops the others.
started="$(jobs -rp | wc -l)"
while [ "$(jobs -rp | wc -l)" = "$started" ]; do sleep 1; done
exit 1
