"""Serving the metrics of tables and lakes, or pushing those of one job."""

import logging
import threading
from collections.abc import Callable, Iterable, Mapping
from http.client import HTTPException
from typing import Any

from prometheus_client import CollectorRegistry, Metric, push_to_gateway, start_http_server
from prometheus_client.registry import Collector

from lakesieve.errors import InputError
from lakesieve.monitor import metrics
from lakesieve.monitor.lakes import LakeState
from lakesieve.monitor.metrics import Labels, Sample
from lakesieve.monitor.tables import TableState
from lakesieve.storage.places import Place

log = logging.getLogger("lakesieve")
PUSH_SECONDS = 10


class Watcher(Collector):
    """A lake's `data` is also watched as a table of the lake's name."""

    def __init__(
        self,
        tables: Mapping[str, Place],
        lakes: Mapping[str, Place],
        stale_after: Mapping[str, float],
    ) -> None:
        if both := tables.keys() & lakes.keys():
            raise InputError(f"{min(both)} names both a table and a lake")
        if unknown := stale_after.keys() - {*tables, *lakes}:
            raise InputError(f"--stale-after names {min(unknown)}, which is not watched")
        self.tables, self.lakes, self.stale_after = tables, lakes, stale_after
        self._states: dict[tuple[str, str], Any] = {}
        self._faults: dict[tuple[str, str], str] = {}
        self._lock = threading.Lock()

    def collect(self) -> Iterable[Metric]:
        samples: list[Sample] = []
        with self._lock:
            tables = dict(self.tables)
            for name, path in self.lakes.items():
                samples += self._guarded("lake", name, path, self._of_lake)
                state = self._states.get(("lake", name))
                if state.has_data if state else ("table", name) in self._states:
                    tables[name] = path / "data"
            for name, path in tables.items():
                samples += self._guarded("table", name, path, self._of_table)
        return metrics.families(samples)

    def _guarded(
        self, kind: str, name: str, path: Place, read: Callable[[str, Place], list[Sample]]
    ) -> list[Sample]:
        """Whatever is wrong with one, the others are still reported."""
        try:
            samples = read(name, path)
            self._faults.pop((kind, name), None)
        except Exception as error:
            self._states.pop((kind, name), None)
            if self._faults.get((kind, name)) != str(error):
                log.warning("%s %s is down: %s", kind, name, error)
            samples, self._faults[kind, name] = [], str(error)
        return [Sample(f"{kind}_up", (kind, name) not in self._faults, {kind: name}), *samples]

    def _of_table(self, name: str, path: Place) -> list[Sample]:
        known = self._states.get(("table", name))
        own = self._states["table", name] = known.refreshed() if known else TableState.read(path)
        return metrics.of_table(own, self.stale_after.get(name), {"table": name})

    def _of_lake(self, name: str, path: Place) -> list[Sample]:
        own = self._states["lake", name] = self._states.get(
            ("lake", name), LakeState(path)
        ).refreshed()
        return [
            s for job, runs in own.jobs.items() for s in metrics.of_job(runs, _labels(name, job))
        ]


class _Fixed(Collector):
    def __init__(self, samples: list[Sample]) -> None:
        self.samples = samples

    def collect(self) -> Iterable[Metric]:
        return metrics.families(self.samples)


def _labels(lake: str, job: str) -> Labels:
    """Prometheus keeps the label `job` for itself."""
    return {"lake": lake, "command": job}


def _registry(collector: Collector) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(collector)
    return registry


def serve(watcher: Watcher, host: str, port: int) -> Any:
    """Returns the running server. The logs are read first, so that no scrape waits for that."""
    watcher.collect()
    try:
        return start_http_server(port, host, _registry(watcher))[0]
    except OSError as error:
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from None


def push(url: str, name: str, lake: Place, job: str) -> None:
    """The run is over by now, and a gateway that is down does not undo it."""
    labels = _labels(name, job)
    samples = metrics.of_job(LakeState(lake).refreshed().jobs[job], labels)
    # A push replaces its whole group, so the last success has a group that a failure leaves alone.
    success = [own for own in samples if "success" in own.name]
    groups = [(labels, [own for own in samples if own not in success])]
    groups += [(labels | {"outcome": "success"}, success)] * (success[0].value is not None)
    try:
        for key, own in groups:
            push_to_gateway(url, "lakesieve", _registry(_Fixed(own)), key, PUSH_SECONDS)
    except (OSError, HTTPException, ValueError) as error:
        log.warning("warning: no metrics were pushed to %s: %s", url, error)
