"""What the user's sources name: files, Delta tables, lakes or catalog tables."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from pathlib import Path

from lakesieve.delivery.manifest import LEFT_OUT, MANIFEST, is_export
from lakesieve.engine import catalog, delta_log
from lakesieve.errors import InputError
from lakesieve.lake.folder import is_lake
from lakesieve.lake.tables import DATA
from lakesieve.records.files import FORMATS, format_of, naming_errors
from lakesieve.storage.objects import ObjectPath
from lakesieve.storage.places import Place, place_of

VERSIONED = re.compile(r"(.+)@v(\d+)")
ABOUT_DATA = re.compile(
    r"(?i)(?:readme|licen[cs]e|notice|requirements)\.txt|(?:dataset_infos?|dataset_dict|state)\.json"
)
KNOWN = f"{' '.join(FORMATS)}, also with .gz or .zst"


@dataclass(frozen=True)
class DeltaPath:
    path: Place
    version: int


@dataclass(frozen=True)
class CatalogName:
    name: str
    version: int | None


@dataclass(frozen=True)
class Ignored:
    """A file in a folder or glob whose name does not say that it is data."""

    path: Place


Location = Place | DeltaPath | CatalogName | Ignored


def locate(source: str | os.PathLike[str], out: Place) -> list[Location]:
    with naming_errors(path := place_of(source)):
        return _located(os.fspath(source), path, out)


def _located(text: str, path: Place, out: Place) -> list[Location]:
    if path.is_file():
        if not format_of(path):
            raise InputError(f"{path}: unknown file type; known are {KNOWN}")
        return [_absolute(path)]
    if text and path.is_dir():
        return _usable(text, list(_contents(path, out)))
    name, version = (own[1], int(own[2])) if (own := VERSIONED.fullmatch(text)) else (text, None)
    if version is not None and _is_table(place_of(name)):
        return [_table(place_of(name), version)]
    if matches := sorted(_globbed(path) if text else (), key=_natural):
        outside = [own for own in matches if out not in [own.resolve(), *own.resolve().parents]]
        return _usable(text, list(_matched(outside, out)))
    if catalog.NAME.fullmatch(name) and not format_of(path):
        return [CatalogName(name, version)]
    raise missing(text)


def _globbed(pattern: Place) -> Iterable[Place]:
    if not isinstance(pattern, ObjectPath):
        return map(Path, glob.glob(str(pattern), recursive=True))
    fixed = len([*takewhile(lambda part: part == glob.escape(part), pattern.parts)])
    rest = pattern.parts[fixed:]
    return pattern.parents[len(rest) - 1].glob("/".join(rest)) if fixed and rest else ()


def missing(source: str) -> InputError:
    return InputError(f"no such file, folder or table: {source}")


def _usable(source: str, found: list[Location]) -> list[Location]:
    if all(isinstance(location, Ignored) for location in found):
        raise InputError(f"{source} has no data files; known are {KNOWN}")
    return found


def _matched(paths: list[Place], out: Place) -> Iterator[Location]:
    """A table that a glob reaches is read as a table; its files hold deleted rows too."""
    is_table = cache(_is_table)
    for path in paths:
        above: Sequence[Place] = _absolute(path).parents
        owner = next(filter(is_table, reversed(above)), None)
        yield from _contents(owner or path, out)


def _contents(path: Place, out: Place) -> Iterator[Location]:
    if not path.is_dir():
        is_data = format_of(path) and not ABOUT_DATA.fullmatch(path.name)
        is_data = is_data and not (path.name in (MANIFEST, LEFT_OUT) and is_export(path.parent))
        yield _absolute(path) if is_data else Ignored(_absolute(path))
    elif _is_table(path):
        yield _table(path)
    else:
        for child in sorted(path.iterdir(), key=_natural):
            # Hidden files and Spark's markers are not data, and neither is a job's own output.
            if child.name.startswith(".") or child.name in ("_SUCCESS", "_temporary", "__MACOSX"):
                continue
            if is_lake(child) or is_export(child):
                yield from [] if child.resolve() == out else [Ignored(_absolute(child))]
            else:
                yield from _contents(child, out)


def _is_table(path: Place) -> bool:
    return is_lake(path) or (path / "_delta_log").is_dir()


def _table(path: Place, version: int | None = None) -> DeltaPath:
    table = (path / DATA.name if is_lake(path) else path).resolve()
    if not delta_log.exists(table):
        raise InputError(f"{path} has no published rows")
    loaded = delta_log.load(table, version)
    if lost := delta_log.lost_file(table, loaded):
        raise InputError(
            f"{path}: version {loaded.version()} needs {lost}, which was erased or vacuumed"
        )
    return DeltaPath(table, loaded.version())


def _absolute(path: Place) -> Place:
    """A linked file keeps its own name, which tells its format."""
    return path if isinstance(path, ObjectPath) else path.parent.resolve() / path.name


def _natural(path: Place) -> list[str]:
    """So that part-2 comes before part-10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts]
