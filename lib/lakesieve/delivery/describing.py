"""An export's manifest, from the summary of its run and of the runs behind its rows."""

from collections import Counter
from fnmatch import fnmatch
from importlib.metadata import version
from typing import Any

from lakesieve.delivery.card import UNKNOWN
from lakesieve.delivery.manifest import VERSION, Manifest
from lakesieve.engine import delta_log
from lakesieve.errors import InputError
from lakesieve.lake.lineage import Input, Lineage
from lakesieve.lake.runs import Summary
from lakesieve.records.options import Reading
from lakesieve.stages.checks import ran
from lakesieve.storage.places import place_of

LIBRARIES = {"jsonl": ["msgspec"], "parquet": ["pyarrow"], "hdf5": ["h5py"]}


def described(run: Summary, lineage: Lineage) -> Manifest:
    own, check = run["settings"]["export"], run["checks"]["export"]
    shards, splits = check["details"]["shards"], Counter[str]()
    for shard in shards:
        splits[shard["split"]] += shard["rows"]
    counts = {name: check["metrics"][name] for name in ("exported", "left_out")}
    mixed = lineage.last("mix")
    return {
        "lakesieve_manifest": VERSION,
        "name": own["title"],
        **{name: own[name] for name in ("layout", "format")},
        "run_id": run["run_id"],
        "created_at": run["judged_at"],
        "rows": {"input": run["rows"]["input"], **counts, "forgotten": run["forgotten"]},
        "splits": dict(splits),
        "inputs": [source | _identity(source) for source in run["inputs"]],
        "sources": licensed(lineage.origins, own["licences"]),
        "redaction": (lineage.redacting or {}).get("redaction"),
        "hold_out": _hold_out(lineage, check["details"]["split_column"]),
        "mix": mixed and {key: mixed["checks"]["mix"]["details"][key] for key in ("by", "parts")},
        "steps": [*map(_step, lineage.runs)],
        "template": run["checks"]["template"] if ran("template", run["checks"]) else None,
        "settings": _settings(run),
        "versions": versions(own["format"]),
        "shards": shards,
    }


def versions(format: str) -> dict[str, str]:
    """Of what decides a shard's bytes."""
    return {name: version(name) for name in ("lakesieve", *LIBRARIES[format])}


def _identity(source: Input) -> dict[str, str]:
    """A table that is made anew has the old one's path and version numbers."""
    is_table = source["path"] and source.get("version") is not None
    found = is_table and delta_log.exists(table := place_of(source["path"]))
    return {"table_id": str(delta_log.load(table).metadata().id)} if found else {}


def licensed(origins: list[Input], licences: dict[str, str]) -> list[Input]:
    """The longest pattern that fits a source gives its licence."""

    def fitting(source: Input) -> list[str]:
        path = source["path"] or ""
        return [
            p for p in licences if fnmatch(path, p) or fnmatch(f"{path}/", f"*/{p.strip('/')}/*")
        ]

    found = [fitting(source) for source in origins]
    if unused := licences.keys() - {pattern for own in found for pattern in own}:
        names = ", ".join(str(source["path"]) for source in origins[:5])
        raise InputError(f"--licence: {min(unused)!r} fits no source; there are {names}")
    return [
        source | {"licence": licences[max(own, key=len)] if own else UNKNOWN}
        for source, own in zip(origins, found, strict=True)
    ]


def _hold_out(lineage: Lineage, column: str | None) -> dict[str, Any]:
    guarded = (own for own in lineage.runs if ran("leakage", own["checks"]))
    baselines = {own["settings"].get("drift", {}).get("baseline") for own in lineage.runs}
    test_sets = {repr(own): own for run in guarded for own in run.get("references", ())}
    policy = None
    if run := lineage.last("split"):
        policy = run["settings"]["split"] | {n: run["settings"][n] for n in ("group", "time")}
        policy |= {key: run["checks"]["split"]["details"][key] for key in ("shares", "cutoffs")}
    return {
        "column": column or None,
        "split": policy,
        "test_sets": [own for own in test_sets.values() if not _is_among(own, baselines)],
    }


def _is_among(reference: Input, given: set[str | None]) -> bool:
    return any(own and str(reference["path"]).endswith(own.partition("@v")[0]) for own in given)


def _step(run: Summary) -> dict[str, Any]:
    checks = {
        name: own["status"] for name, own in run["checks"].items() if ran(name, run["checks"])
    }
    contract = run["checks"].get("contract", {}).get("details")
    return {
        **{
            key: run[key]
            for key in ("lake", "run_id", "job", "verdict", "rows", "lakesieve_version")
        },
        "checks": checks,
        "contract": contract and {key: contract[key] for key in ("id", "version", "hash")},
        "settings": _settings(run),
    }


def _settings(run: Summary) -> dict[str, Any]:
    """How the rows were read, and the rules that ran."""
    own = run["settings"]
    return {n: v for n, v in own.items() if n in Reading.model_fields or ran(n, run["checks"])}
