"""Making an export again from its manifest, and checking one against it."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from lakesieve.delivery import describing, manifest
from lakesieve.delivery.destination import Destination
from lakesieve.delivery.manifest import CARD, MANIFEST, Manifest
from lakesieve.engine import catalog, delta_log
from lakesieve.errors import InputError
from lakesieve.jobs import definitions, exporting
from lakesieve.jobs.result import Result
from lakesieve.lake import lineage
from lakesieve.lake.lineage import Input
from lakesieve.records import files
from lakesieve.storage import places
from lakesieve.storage.places import Place, place_of


def rebuild(
    given: str | os.PathLike[str], to: Any, options: definitions.Given, run: exporting.Run
) -> Result:
    folder = manifest.folder_of(given)
    held, target = manifest.read(folder), Destination(place_of(to or folder).resolve())
    if changes := [own for source in held["inputs"] for own in _changes(source)]:
        more = f", and {len(changes) - 1:,} more inputs differ" * (len(changes) > 1)
        raise InputError(f"cannot rebuild {folder}: {changes[0]}{more}")
    settings = {name: own for name, own in held["settings"].items() if name != "template"}
    job = definitions.export(settings, {**options, "to": str(target.path)})
    sources = [
        own["path"] if own.get("version") is None else f"{own['path']}@v{own['version']}"
        for own in held["inputs"]
    ]
    lake, names = lineage.lake_of(held["inputs"][0]), [own["path"] for own in held["inputs"]]
    job = replace(job, inherited_redaction=lineage.traced(held["inputs"]).own_redaction)
    with target.reserved():
        target.require_free(names, target.path == folder or job.settings.replace)
        result = run(job, sources, lake.path if lake else None)
        _require_same(held, result.summary, folder)
        _complete(target.whole, folder, held, result.summary)
        target.require_free(names, True)
        target.publish()
    return result


def _changes(source: Input) -> Iterator[str]:
    if not (name := source["path"]):
        yield "it was made from a DataFrame"
    elif "hash" in source:
        if not (file := place_of(name)).is_file():
            yield f"{name} is gone"
        elif files.hash_of(file) != source["hash"]:
            yield f"{name} has changed"
    elif source["version"] is None:
        yield f"{name} has no versions"
    elif "table_id" in source or not catalog.NAME.fullmatch(name):
        yield from _table_changes(place_of(name), source)


def _table_changes(table: Place, source: Input) -> Iterator[str]:
    if not delta_log.exists(table):
        yield f"{table} is gone"
    elif delta_log.load(table).metadata().id != source.get("table_id"):
        yield f"{table} has been made anew"
    elif delta_log.lost_file(table, delta_log.load(table, source["version"])):
        yield f"rows of version {source['version']} of {table} have been erased or vacuumed"


def _require_same(held: Manifest, summary: dict[str, Any], folder: Place) -> None:
    made = summary["checks"]["export"]["details"]["shards"]
    if made == held["shards"]:
        return
    now = describing.versions(held["format"])
    causes = [f"{n} was {v} and is {now[n]}" for n, v in held["versions"].items() if now[n] != v]
    if summary["forgotten"] != held["rows"]["forgotten"]:
        causes = ["some of its rows have been forgotten"]
    first = next((own["path"] for own in held["shards"] if own not in made), made[-1]["path"])
    cause = "; ".join(causes) or "the manifest was edited, or an input changed while it was read"
    raise InputError(f"cannot rebuild {folder}: {first} comes out otherwise, since {cause}")


def _complete(whole: Place, folder: Place, held: Manifest, summary: dict[str, Any]) -> None:
    """The manifest stays what it was, and so does a card that someone has filled in."""
    exporting.describe(whole, held, summary)
    for name in (CARD, MANIFEST):
        if (folder / name).is_file():
            places.write_whole(whole / name, (folder / name).read_bytes())
