"""What a run does about the rows that the lake already holds."""

from dataclasses import replace
from typing import Any

import pyarrow as pa

from lakesieve.engine import delta_log
from lakesieve.engine.base import Engine
from lakesieve.errors import InputError
from lakesieve.jobs.inputs import Inputs, TableInput, table_input
from lakesieve.jobs.settings import Settings
from lakesieve.lake.folder import Lake
from lakesieve.lake.tables import DATA
from lakesieve.records import columns
from lakesieve.records.layouts import folded

UNNAMED = "(a DataFrame or another writer)"


def sources_after(lake: Lake, inputs: Inputs, settings: Settings) -> list[str]:
    """The sources whose rows `data` will hold. Refuses a run that would lose another's rows."""
    own = [source.name or UNNAMED for source in inputs.sources]
    if settings.replace or not delta_log.exists(lake.table(DATA)):
        return own
    last = lake.last_published()
    held: list[str] = last["data"]["sources"] if last else [UNNAMED]
    if settings.append:
        if last and folded(last["settings"]["id"] or "") != folded(settings.id or ""):
            used = f"--id {last['settings']['id']}" if last["settings"]["id"] else "no --id"
            raise InputError(f"{lake.path} was written with {used}: append in the same way")
        return list(dict.fromkeys(held + own))
    named = set(own) - {UNNAMED}
    if others := [name for name in held if name not in named]:
        more = f" and {len(others) - 1:,} more" if len(others) > 1 else ""
        raise InputError(
            f"{lake.path} holds rows from {others[0]}{more}: "
            "pass --append to add to them or --replace to start over"
        )
    return own


def require_same_redaction(lake: Lake, policy: dict[str, Any] | None) -> None:
    """Even `--replace` leaves earlier rows in old versions and in quarantine."""
    last = next(lake.summaries(), None)
    if last and last["redaction"] != policy:
        held = "not redacted" if last["redaction"] is None else "redacted"
        held += " with other settings" * (None not in (policy, last["redaction"]))
        own = "" if policy else ", and this run does not redact"
        raise InputError(f"{lake.path} holds rows that are {held}{own}: give --out a new folder")


def published_rows(lake: Lake, engine: Engine, settings: Settings) -> TableInput | None:
    """On append they are read like a source, so that new rows are matched against them."""
    table = lake.table(DATA)
    if not (settings.append and delta_log.exists(table)):
        return None
    version = delta_log.load(table).version()
    rows = table_input(str(table), version, engine.read_delta(table, version), settings)
    return replace(rows, published=True)


def require_same_types(held: TableInput, schema: pa.Schema) -> None:
    for field in held.form.schema:
        if field.name not in columns.RESERVED and schema.field(field.name).type != field.type:
            raise InputError(
                f"cannot append: column {field.name!r} is {field.type} in the lake "
                f"and {schema.field(field.name).type} in the new rows; "
                "curate all the sources together with --replace"
            )
