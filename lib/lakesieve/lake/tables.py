"""The one list of a lake's tables. Publishing and recovery walk it."""

from dataclasses import dataclass

import pyarrow as pa

from lakesieve.records.layouts import folded

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Table:
    name: str
    # Its own columns. A table that holds rows also has the source's columns.
    schema: pa.Schema
    # The columns that name a row, by which all trace of the row can be found.
    erasure_keys: tuple[str, ...]


def _text(*names: str) -> dict[str, pa.DataType]:
    return dict.fromkeys(names, pa.string())


def _floats(*names: str) -> dict[str, pa.DataType]:
    return dict.fromkeys(names, pa.float64())


DATA = Table("data", pa.schema(_text("_id", "_source", "_shape")), ("_id",))
QUARANTINE = Table(
    "quarantine", pa.schema(_text("run_id", "_id", "_source", "reason", "_raw", "_shape")), ("_id",)
)
FINDINGS = Table(
    "findings",
    pa.schema(
        _text("run_id", "_id", "check", "reason", "action")
        | {"score": pa.float64()}
        | _text("related_id", "detail")
    ),
    ("_id", "related_id"),
)
METRICS = Table(
    "metrics", pa.schema(_text("run_id", "check", "metric", "slice") | {"value": pa.float64()}), ()
)

# The keys of these names, where a run computed them.
SIGNAL_COLUMNS = pa.schema(
    dict.fromkeys(["tokens", "sentences"], pa.int64())
    | dict.fromkeys(["type_token_ratio", "special_share"], pa.float64())
    | dict.fromkeys(["repeated_lines", "repeated_4grams"], pa.float64())
    | {"language": pa.string(), "language_confidence": pa.float64()}
    | {"personal_data_density": pa.float64(), "content_kind": pa.string()}
)
SIGNALS = Table("signals", pa.schema([*_text("run_id", "_id").items(), *SIGNAL_COLUMNS]), ("_id",))

REFERENCE_ITEMS = Table(
    "reference_items",
    pa.schema(
        _text("run_id", "reference", "_id", "_source", "status", "question") | {"rows": pa.int64()}
    ),
    ("_id",),
)
# Of all the rows that `data` has after the run, or that an audit read, as JSON.
PROFILES = Table("profiles", pa.schema(_text("run_id", "profile")), ())
# Of the rows in `data`, and replaced with them. A table that a crash left stale is rebuilt.
SKETCHES = Table(
    "sketches", pa.schema(_text("run_id", "_id") | {"keys": pa.list_(pa.int64())}), ("_id",)
)
# Of `agreement`. They name no row, but may name people.
CONSENSUS = Table(
    "consensus",
    pa.schema(
        _text("run_id", "item", "label")
        | _floats("confidence")
        | {"votes": pa.int64()}
        | _floats("entropy")
        | _text("drift", "gold")
    ),
    ("item",),
)
ANNOTATORS = Table(
    "annotators",
    pa.schema(
        _text("run_id", "annotator")
        | {"votes": pa.int64()}
        | _floats("ability", "low", "high", "alpha", "beta")
        | {"history": pa.list_(pa.float64()), "repeats": pa.int64()}
        | _floats("self_agreement", "seconds")
    ),
    ("annotator",),
)
ANNOTATOR_PAIRS = Table(
    "annotator_pairs",
    pa.schema(
        _text("run_id", "annotator", "other")
        | {"items": pa.int64()}
        | _floats("agreement", "kappa", "low", "high")
        | _text("reading")
    ),
    ("annotator", "other"),
)
ASSIGNMENTS = Table(
    "assignments",
    pa.schema(
        _text("run_id") | {"rank": pa.int64()} | _text("item", "annotator") | _floats("confidence")
    ),
    ("item", "annotator"),
)
OF_VOTES = (CONSENSUS, ANNOTATORS, ANNOTATOR_PAIRS, ASSIGNMENTS)

# Written by reviewers, at any time. See `decisions.Decision`.
DECISIONS = Table(
    "decisions",
    pa.schema(
        _text("decision_id", "batch")
        | {"at": pa.timestamp("us", "UTC")}
        | _text("reviewer", "run_id", "_id", "action", "note")
        | {"was_kept": pa.bool_()}
        | _text("content", "result", "value", "before", "undoes")
    ),
    ("_id",),
)

# What a model said of an input, under the id of one row that had it.
ANSWERS = Table(
    "answers",
    pa.schema(
        _text("run_id", "_id", "model")
        | {"hash": pa.int64(), "vector": pa.list_(pa.float32()), "text": pa.string()}
    ),
    ("_id",),
)
COVERAGE = Table(
    "coverage",
    pa.schema(
        _text("run_id", "_id")
        | {"cluster": pa.int64()}
        | _floats("centroid_distance", "cluster_distance")
    ),
    ("_id",),
)
# The rows that each export held.
EXPORTS = Table("exports", pa.schema(_text("run_id", "_id")), ("_id",))
# Written by `forget`. See `tombstones`.
TOMBSTONES = Table(
    "tombstones",
    pa.schema(
        _text("erasure_id")
        | {"at": pa.timestamp("us", "UTC")}
        | _text("kind", "name")
        | {"hash": pa.int64()}
    ),
    (),
)

# These are written one run's rows at a time. `data` is committed after them.
BY_RUN = (
    QUARANTINE,
    FINDINGS,
    SIGNALS,
    REFERENCE_ITEMS,
    *OF_VOTES,
    ANSWERS,
    COVERAGE,
    EXPORTS,
    SKETCHES,
    PROFILES,
    METRICS,
)
TABLES = (*BY_RUN, DATA, DECISIONS, TOMBSTONES)


def quarantine_names(source: list[pa.Field], earlier: pa.Schema) -> list[str]:
    """Where the source's columns go in `quarantine`, which holds the rows of many runs.

    A column named like one of the table's own gets the prefix `source_`, and one that an earlier
    run stored with another type gets a number.
    """
    held = {folded(field.name): field for field in earlier}
    used = {folded(field.name) for field in source} | set(QUARANTINE.schema.names)
    names = []
    for field in source:
        name = stem = field.name
        if folded(name) in QUARANTINE.schema.names:
            name = stem = f"source_{name}"
        number = 1
        while (name != field.name and folded(name) in used) or (
            held.get(folded(name), field).type != field.type
        ):
            number += 1
            name = f"{stem}_{number}"
        used.add(folded(name))
        names.append(held[folded(name)].name if folded(name) in held else name)
    return names
