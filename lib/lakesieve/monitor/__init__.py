"""Tables and lakes as Prometheus metrics. Nothing here starts an engine."""
