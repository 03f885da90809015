"""An export around its run: what it is made from, and how it comes to appear whole."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from lakesieve.delivery import card, describing, manifest, trainer_info
from lakesieve.delivery.destination import Destination
from lakesieve.delivery.manifest import CARD, MANIFEST, TRAINER_INFO, Manifest
from lakesieve.errors import InputError
from lakesieve.jobs.inputs import Source, outlined
from lakesieve.jobs.job import Job
from lakesieve.jobs.progress import log
from lakesieve.jobs.result import Result
from lakesieve.lake import lineage
from lakesieve.lake.lineage import Lineage
from lakesieve.lake.publish import spelt
from lakesieve.storage.places import Place, place_of

Out = str | os.PathLike[str] | Place | None
Run = Callable[[Job, Sequence[Source], Out], Result]


def export(job: Job, sources: Sequence[Source], out: Out, run: Run) -> Result:
    to = Destination(place_of(job.settings.export.to or "").resolve())
    inputs = outlined(sources, to.path)
    lakes = [*filter(None, map(lineage.lake_of, inputs))]
    if lakes and len(inputs) > 1:
        raise InputError("export one lake at a time: `lakesieve mix` joins several")
    for own in (place_of(own["path"]) for own in inputs if own["path"]):
        if to.path in own.parents:
            raise InputError(f"{own} is inside {to.path}: give --to another folder")
    if lakes and out and place_of(out).resolve() != lakes[0].path:
        log.warning(
            "note: this export is recorded in %s, so `forget` on the lake will not list it", out
        )
    job = _settled(job, to, lineage.traced(inputs), bool(lakes))
    names = [own["path"] or "" for own in inputs]
    with to.reserved():
        to.require_free([*names], job.settings.replace)
        result = run(job, sources, out or (lakes[0].path if lakes else None))
        if result.summary["verdict"] != "fail":
            behind = lineage.traced(result.summary["inputs"])
            describe(to.whole, describing.described(result.summary, behind), result.summary)
            to.require_free([*names], True)
            to.publish()
    return result


def _settled(job: Job, to: Destination, behind: Lineage, is_lake: bool) -> Job:
    """Defaults that depend on the rows' past are written out, so that a rebuild has them too."""
    own, split = job.settings.export, behind.last("split")
    describing.licensed(behind.origins, own.licences)
    column = split and split["settings"]["split"]["column"]
    changes = {
        "to": str(to.path),
        "title": own.title or to.path.name,
        "shuffle": bool(behind.last("mix")) if own.shuffle is None else own.shuffle,
        "split_by": column if own.split_by is None else own.split_by,
    }
    export = own.model_copy(update=changes)
    settings = job.settings.model_copy(
        update={"export": export} | ({"id": None} if is_lake else {})
    )
    checks = [*job.checks[:-1], export]
    return replace(job, settings=settings, checks=checks, inherited_redaction=behind.own_redaction)


def describe(folder: Place, found: Manifest, summary: dict[str, Any]) -> None:
    """Write the files that stand beside the shards."""
    details = summary["checks"]["export"]["details"]
    if not details["reading"] and found["format"] != "hdf5":
        log.warning(
            "note: LLaMA-Factory cannot read these records, so %s is empty; it takes "
            "--layout sharegpt or alpaca, with pairs and other chats apart",
            TRAINER_INFO,
        )
    entries = trainer_info.entries(found["name"], details["reading"], found["splits"])
    (folder / TRAINER_INFO).write_bytes(spelt(entries))
    (folder / CARD).write_bytes(card.card(found, details["features"]).encode())
    beside = sorted(own.name for own in folder.iterdir() if own.is_file())
    files = [{"path": name, "sha256": manifest.sha256_of(folder / name)} for name in beside]
    (folder / MANIFEST).write_bytes(spelt(found | {"files": files}))
