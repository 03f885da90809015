"""A key in S3, with as much of `pathlib.Path` as the jobs use."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import quote

import pyarrow as pa
from pyarrow import fs

ADDRESS = re.compile(r"(?i)s3a?://([^/]+)(.*)", re.DOTALL)
ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")


class Status(NamedTuple):
    st_size: int
    st_mtime_ns: int
    st_ino: int = 0


@dataclass(frozen=True, order=True)
class ObjectPath:
    # From the root, with the bucket first.
    key: PurePosixPath
    # What a listing said, which spares a request for each of its entries.
    listed_as_folder: bool | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"s3:/{self.key}"

    def __truediv__(self, name: str) -> "ObjectPath":
        return ObjectPath(self.key / name)

    @property
    def name(self) -> str:
        return self.key.name

    @property
    def suffix(self) -> str:
        return self.key.suffix

    @property
    def parts(self) -> tuple[str, ...]:
        return self.key.parts[1:]

    @property
    def parents(self) -> list["ObjectPath"]:
        """Up to the bucket."""
        return [ObjectPath(parent) for parent in self.key.parents[:-1]]

    @property
    def parent(self) -> "ObjectPath":
        return next(iter(self.parents), self)

    @property
    def store(self) -> fs.FileSystem:
        return _store(self.parts[0], endpoint())

    @property
    def address(self) -> str:
        """As `store` takes it."""
        return "/".join(self.parts)

    def as_uri(self) -> str:
        return f"s3://{quote(self.address)}"

    def resolve(self) -> "ObjectPath":
        return self

    def exists(self) -> bool:
        return self.listed_as_folder is not None or self._info().type != fs.FileType.NotFound

    def is_dir(self) -> bool:
        known = self.listed_as_folder
        return self._info().type == fs.FileType.Directory if known is None else known

    def is_file(self) -> bool:
        known = self.listed_as_folder
        return bool(self._info().is_file) if known is None else not known

    def stat(self) -> Status:
        if not (info := self._info()).is_file:
            raise FileNotFoundError(2, "No such file or directory", str(self))
        return Status(info.size, info.mtime_ns)

    def iterdir(self) -> Iterator["ObjectPath"]:
        for info in self.store.get_file_info(fs.FileSelector(self.address, allow_not_found=True)):
            yield ObjectPath(self.key / info.base_name, not info.is_file)

    def glob(self, pattern: str) -> Iterator["ObjectPath"]:
        first, _, rest = pattern.partition("/")
        if first == "**":
            yield from self.glob(rest or "*")
        for child in self.iterdir():
            # As in a shell, a hidden name has to be spelt out.
            if fnmatchcase(child.name, first) and (child.name[0] != "." or first[0] == "."):
                below = pattern if first == "**" else rest
                yield from [child] if not below else child.glob(below) if child.is_dir() else ()

    def mkdir(self, parents: bool = False, exist_ok: bool = False) -> None:
        """A folder is there as soon as a key starts with it."""

    def read_bytes(self) -> bytes:
        with self.reader() as file:
            return bytes(file.read())

    def write_bytes(self, content: bytes) -> None:
        with self.writer() as file:
            file.write(content)

    def unlink(self, missing_ok: bool = False) -> None:
        with suppress(*[FileNotFoundError] * missing_ok):
            self.store.delete_file(self.address)

    def reader(self) -> pa.NativeFile:
        return self.store.open_input_file(self.address)

    def writer(self) -> pa.NativeFile:
        return self.store.open_output_stream(self.address, compression=None)

    def _info(self) -> Any:
        return self.store.get_file_info(self.address)


def parsed(text: str) -> ObjectPath | None:
    found = ADDRESS.fullmatch(text)
    return ObjectPath(PurePosixPath(f"/{found[1]}{found[2]}")) if found else None


def endpoint() -> str | None:
    return next(filter(None, map(os.environ.get, ENDPOINT_VARIABLES)), None)


def rust_options() -> dict[str, str]:
    """`deltalake` and Sail need to be told what Arrow takes from the endpoint's URL."""
    url = endpoint()
    return {"AWS_ENDPOINT_URL": url, "AWS_ALLOW_HTTP": str(url.startswith("http:"))} if url else {}


@cache
def _store(bucket: str, _endpoint: str | None) -> fs.FileSystem:
    """Arrow finds the endpoint, the region and the credentials as every AWS tool does."""
    return fs.FileSystem.from_uri(f"s3://{quote(bucket)}?allow_delayed_open=true")[0]
