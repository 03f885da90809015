"""What is done to a file or folder differently on a disk and in S3."""

import os
import shutil
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote, urlsplit

import pyarrow as pa

from lakesieve.errors import InputError
from lakesieve.storage import objects
from lakesieve.storage.objects import ObjectPath

Place = Path | ObjectPath
Answer = TypeVar("Answer")
REQUESTS_AT_ONCE = 16
COPIED_BYTES = 8 << 20
# The most that S3 copies in one request.
SERVER_COPY_BYTES = 5 << 30


def place_of(given: "str | os.PathLike[str] | ObjectPath") -> Place:
    if isinstance(given, ObjectPath):
        return given
    if stored := objects.parsed(text := os.fspath(given)):
        return stored
    if text.startswith("file:/"):
        return Path(unquote(urlsplit(text).path))
    if "://" in text:
        scheme = text.partition(":")[0]
        raise InputError(f"{scheme}:// is not supported: give a path, or s3://BUCKET/KEY")
    return Path(os.path.expanduser(text))


def is_link(place: Place) -> bool:
    return isinstance(place, Path) and place.is_symlink()


def reader(file: Place) -> pa.NativeFile:
    return file.reader() if isinstance(file, ObjectPath) else pa.OSFile(str(file))


def mapped(file: Place) -> pa.NativeFile:
    """Like `reader`, with no copy where that can be. Only for files that nothing else changes."""
    return file.reader() if isinstance(file, ObjectPath) else pa.memory_map(str(file))


def writer(file: Place) -> pa.NativeFile:
    return file.writer() if isinstance(file, ObjectPath) else pa.OSFile(str(file), "wb")


def write_whole(file: Place, content: bytes) -> None:
    """No reader sees a part of it, even after a crash."""
    if isinstance(file, ObjectPath):
        file.write_bytes(content)
        return
    with (partial := file.with_name(f".{file.name}.partial")).open("wb") as opened:
        opened.write(content)
        opened.flush()
        os.fsync(opened.fileno())
    partial.rename(file)


def remove_tree(folder: Place) -> None:
    if isinstance(folder, ObjectPath):
        with suppress(FileNotFoundError):
            folder.store.delete_dir(folder.address)
    elif not folder.is_symlink():
        # Freeing a large file's pages is work for a core, so they share it.
        each(_remove_file, [Path(own, name) for own, _, names in os.walk(folder) for name in names])
        shutil.rmtree(folder, ignore_errors=True)


def _remove_file(file: Place) -> None:
    with suppress(OSError):
        file.unlink()


def transfer(file: Place, to: Place) -> None:
    """A move where that is cheap. Otherwise the file stays until its folder is removed."""
    if isinstance(file, Path) and isinstance(to, Path):
        shutil.move(file, to)
    elif (
        isinstance(file, ObjectPath)
        and isinstance(to, ObjectPath)
        and file.stat().st_size < SERVER_COPY_BYTES
    ):
        file.store.copy_file(file.address, to.address)
    else:
        with reader(file) as source, writer(to) as copy:
            shutil.copyfileobj(source, copy, COPIED_BYTES)


def move_folder(folder: Place, to: Place, last: str) -> None:
    """At once on a disk. In S3, the file that is named `last` tells that all have arrived."""
    if isinstance(folder, Path) and isinstance(to, Path):
        folder.rename(to)
        return
    for name in [*{own.name for own in folder.iterdir() if own.is_file()} - {last}, last]:
        transfer(folder / name, to / name)
    remove_tree(folder)


def each(function: Callable[[Place], Answer], files: Iterable[Place]) -> list[Answer]:
    """Many requests at a time, since each one mostly waits."""
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        return list(pool.map(function, files))
