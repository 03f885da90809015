"""What an export is made of, and whether a folder still holds just that."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from lakesieve.errors import InputError
from lakesieve.records.files import format_of, naming_errors
from lakesieve.storage import places
from lakesieve.storage.places import Place, place_of

MANIFEST, CARD, TRAINER_INFO, LEFT_OUT = (
    *("manifest.json", "README.md", "dataset_info.json", "left_out.csv"),
)
VERSION = 1
NEEDED = ("inputs", "settings", "versions", "format", "template")
READ_BYTES = 8 << 20
Manifest = dict[str, Any]


class Difference(NamedTuple):
    path: str
    # `changed`, `missing` or `extra`.
    state: str
    is_shard: bool


def sha256_of(file: Place) -> str:
    digest = hashlib.sha256()
    with naming_errors(file), places.reader(file) as opened:
        while block := opened.read_buffer(READ_BYTES):
            digest.update(block)
    return digest.hexdigest()


def folder_of(given: Any) -> Place:
    """Of an export, or of its manifest."""
    place = place_of(given).resolve()
    return place.parent if place.name == MANIFEST else place


def is_export(folder: Place) -> bool:
    if not (folder.is_dir() and (folder / MANIFEST).is_file()):
        return False
    with places.reader(folder / MANIFEST) as file:
        return b'"lakesieve_manifest"' in file.read(40)


def read(folder: Place) -> Manifest:
    if not (file := folder / MANIFEST).is_file():
        raise InputError(f"{folder} is not an export: it has no {MANIFEST}")
    try:
        manifest: Manifest = json.loads(file.read_bytes())
        version, paths = manifest["lakesieve_manifest"], [*map(PurePosixPath, listed(manifest))]
        rows = sum(own["rows"] for own in manifest["shards"])
        if rows != manifest["rows"]["exported"] or not all(key in manifest for key in NEEDED):
            raise ValueError
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{file} is damaged, or is not one that lakesieve wrote") from None
    if version != VERSION:
        raise InputError(f"{file} was written by a newer lakesieve: upgrade this one")
    if any(path.is_absolute() or ".." in path.parts for path in paths):
        raise InputError(f"{file} lists a file outside its folder")
    return manifest


def listed(manifest: Manifest) -> dict[str, str]:
    return {own["path"]: own["sha256"] for own in manifest["shards"] + manifest["files"]}


def files_in(folder: Place, above: str = "") -> Iterator[str]:
    """A link to a folder counts as a file."""
    children: list[Place] = [*folder.iterdir()]
    for child in sorted(children, key=str):
        if child.is_dir() and not places.is_link(child):
            yield from files_in(child, f"{above}{child.name}/")
        else:
            yield above + child.name


def differences(folder: Place, manifest: Manifest) -> list[Difference]:
    hashes, shards = listed(manifest), {own["path"] for own in manifest["shards"]}
    present = [name for name in hashes if (folder / name).is_file()]
    found = dict(zip(present, places.each(sha256_of, (folder / n for n in present)), strict=True))
    own = [
        Difference(name, "changed" if name in found else "missing", name in shards)
        for name in hashes
        if found.get(name) != hashes[name]
    ]
    extra = (name for name in files_in(folder) if name not in hashes and name != MANIFEST)
    return own + [Difference(name, "extra", _may_be_loaded(folder, name)) for name in extra]


def _may_be_loaded(folder: Place, name: str) -> bool:
    """Trainers read all that is in a split's folder. A licence or `.git` beside it is harmless."""
    if name.startswith(".") or name.endswith("/.DS_Store"):
        return False
    file = folder / name
    return "/" in name or format_of(file) not in (None, "text") or file.suffix in (".h5", ".hdf5")
