"""Making exports in tests, and reading them with no help from lakesieve."""

import json
from functools import partial

import lakesieve

# Unless told, a job would take the Spark session that other tests have started.
export, rebuild = (partial(job, engine="embedded") for job in (lakesieve.export, lakesieve.rebuild))


def exported(lakes, source, **options):
    if isinstance(source, list) and isinstance(source[0], dict):
        source = lakes.file(source)
    to = lakes.folder / f"export-{next(lakes.numbers)}"
    engine = {} if "spark" in options else {"engine": "embedded"}
    assert lakesieve.export(source, to, **engine | options).summary["verdict"] != "fail"
    return to


def manifest_of(folder):
    return json.loads((folder / "manifest.json").read_bytes())


def records_in(folder):
    shards = (folder / own["path"] for own in manifest_of(folder)["shards"])
    return [json.loads(line) for shard in shards for line in shard.read_bytes().splitlines()]
