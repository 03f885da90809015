"""What the user's sources name: files, Delta tables, lakes or catalog tables."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from lakesieve.engine import delta_log
from lakesieve.errors import InputError
from lakesieve.lake.folder import is_lake
from lakesieve.lake.tables import DATA
from lakesieve.records.files import FORMATS, format_of

VERSIONED = re.compile(r"(.+)@v(\d+)")
CATALOG_NAME = re.compile(r"\w+(\.\w+){0,2}", re.ASCII)
ABOUT_DATA = re.compile(
    r"(?i)(?:readme|licen[cs]e|notice|requirements)\.txt|(?:dataset_infos?|dataset_dict|state)\.json"
)
KNOWN = f"{' '.join(FORMATS)}, also with .gz or .zst"


@dataclass(frozen=True)
class DeltaPath:
    path: Path
    version: int


@dataclass(frozen=True)
class CatalogName:
    name: str


@dataclass(frozen=True)
class Ignored:
    """A file in a folder or glob whose name does not say that it is data."""

    path: Path


Location = Path | DeltaPath | CatalogName | Ignored


def locate(source: str | os.PathLike[str], out: Path) -> list[Location]:
    text = os.path.expanduser(source)
    if "://" in text:
        raise InputError(f"{text}: a source must be on a local or mounted file system")
    path = Path(text)
    if path.is_file():
        if not format_of(path):
            raise InputError(f"{path}: unknown file type; known are {KNOWN}")
        return [_absolute(path)]
    if text and path.is_dir():
        return _usable(text, list(_contents(path, out)))
    if (versioned := VERSIONED.fullmatch(text)) and _is_table(Path(versioned[1])):
        return [_table(Path(versioned[1]), int(versioned[2]))]
    if matches := sorted(map(Path, glob.glob(text, recursive=True)), key=_natural):
        outside = [match for match in matches if not match.resolve().is_relative_to(out)]
        return _usable(text, list(_matched(outside, out)))
    if CATALOG_NAME.fullmatch(text) and not format_of(path):
        return [CatalogName(text)]
    raise missing(text)


def missing(source: str) -> InputError:
    return InputError(f"no such file, folder or table: {source}")


def _usable(source: str, found: list[Location]) -> list[Location]:
    if all(isinstance(location, Ignored) for location in found):
        raise InputError(f"{source} has no data files; known are {KNOWN}")
    return found


def _matched(paths: list[Path], out: Path) -> Iterator[Location]:
    """A table that a glob reaches is read as a table; its files hold deleted rows too."""
    for path in paths:
        owner = next((p for p in reversed(_absolute(path).parents) if _is_table(p)), None)
        yield from _contents(owner or path, out)


def _contents(path: Path, out: Path) -> Iterator[Location]:
    if not path.is_dir():
        is_data = format_of(path) and not ABOUT_DATA.fullmatch(path.name)
        yield _absolute(path) if is_data else Ignored(_absolute(path))
    elif _is_table(path):
        yield _table(path)
    else:
        for child in sorted(path.iterdir(), key=_natural):
            # Hidden files and Spark's markers are not data, and neither is a job's own output.
            if child.name.startswith(".") or child.name in ("_SUCCESS", "_temporary", "__MACOSX"):
                continue
            if is_lake(child):
                yield from [] if child.resolve() == out else [Ignored(_absolute(child))]
            else:
                yield from _contents(child, out)


def _is_table(path: Path) -> bool:
    return is_lake(path) or (path / "_delta_log").is_dir()


def _table(path: Path, version: int | None = None) -> DeltaPath:
    table = (path / DATA.name if is_lake(path) else path).resolve()
    if not delta_log.exists(table):
        raise InputError(f"{path} has no published rows")
    loaded = delta_log.load(table, version)
    if lost := delta_log.lost_file(table, loaded):
        raise InputError(f"{path}: version {loaded.version()} needs {lost}, which is gone")
    return DeltaPath(table, loaded.version())


def _absolute(path: Path) -> Path:
    """A linked file keeps its own name, which tells its format."""
    return path.parent.resolve() / path.name


def _natural(path: Path) -> list[str]:
    """So that part-2 comes before part-10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts]
