"""A contract in front of any Delta table."""

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from pyspark.sql import DataFrame

from lakesieve.engine import catalog, delta_log
from lakesieve.errors import GateError, InputError
from lakesieve.jobs import api, definitions
from lakesieve.jobs.job import Target
from lakesieve.jobs.result import Result
from lakesieve.jobs.settings import Config
from lakesieve.storage.places import Place, place_of


class Guard:
    """Writes DataFrames to `table`, a path or the name of a catalog table, if they meet the
    contract. Rejected rows, findings and summaries go to `lake`, by default `TABLE.gate`. Other
    arguments are those of `gate`."""

    def __init__(
        self,
        contract: str | os.PathLike[str],
        table: str | os.PathLike[str],
        lake: str | os.PathLike[str] | None = None,
        *,
        config: Config = None,
        **options: Any,
    ) -> None:
        self.table, self.lake, self.config = table, lake, config
        self.options = options | {"contract": contract}

    def write(self, frame: DataFrame, mode: Literal["append", "overwrite"] = "append") -> Result:
        """Raises `GateError`, and leaves the table as it was, if the contract does not hold."""
        if mode not in ("append", "overwrite"):
            raise InputError(f"the mode {mode!r} is not append or overwrite")
        path, lake = self._places(frame)
        # Delta skips a write whose number it has seen, so each lake counts for itself.
        writer = f"lakesieve-{hashlib.sha256(os.fsencode(str(lake))).hexdigest()[:16]}"
        return self._run(frame, Target(path, mode == "append", writer), lake)

    def batches(self, checkpoint: str | os.PathLike[str]) -> Callable[[DataFrame, int], None]:
        """For `foreachBatch` of the query with this `checkpointLocation`. A batch that comes again
        after a restart is skipped, and one that fails the contract stops the query."""

        def append(frame: DataFrame, number: int) -> None:
            (path, lake), writer = (
                self._places(frame),
                f"lakesieve-{_query_id(place_of(checkpoint))}",
            )
            if delta_log.serial_of(path, writer) <= number and not frame.isEmpty():
                self._run(frame, Target(path, True, writer, number + 1), lake)

        return append

    def _run(self, frame: DataFrame, target: Target, lake: Place) -> Result:
        result = api.run(definitions.gate(self.config, self.options, target), frame, lake, None)
        if result.summary["verdict"] == "fail":
            raise GateError("; ".join(result.summary["messages"]), result)
        return result

    def _places(self, frame: DataFrame) -> tuple[Place, Place]:
        place, spark = os.fspath(self.table), frame.sparkSession
        if (
            isinstance(self.table, str)
            and catalog.NAME.fullmatch(place)
            and not Path(place).exists()
        ):
            if not (path := catalog.location(spark, place)):
                raise InputError(f"there is no table {place}; for a new folder, write ./{place}")
        else:
            path = place_of(place).resolve()
        return path, place_of(self.lake or f"{path}.gate").resolve()


def _query_id(checkpoint: Place) -> str:
    """A new checkpoint numbers its batches from zero again, and has a new id."""
    try:
        return str(json.loads((checkpoint / "metadata").read_bytes())["id"])
    except OSError as error:
        raise InputError(
            f"{checkpoint} is not the query's checkpoint: {error.strerror or error}"
        ) from None
