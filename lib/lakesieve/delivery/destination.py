"""The folder that an export goes to. It is made beside that folder, and then takes its place."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from lakesieve.delivery import manifest
from lakesieve.delivery.manifest import MANIFEST
from lakesieve.engine.surroundings import is_databricks
from lakesieve.errors import InputError
from lakesieve.lake import locks
from lakesieve.lake.folder import is_lake
from lakesieve.storage import places
from lakesieve.storage.places import Place


@dataclass(frozen=True)
class Destination:
    path: Place

    @property
    def workshop(self) -> Place:
        """S3 cannot rename a folder, and a bucket has no neighbour."""
        if isinstance(self.path, Path):
            return self.path.with_name(f".{self.path.name}.lakesieve-partial")
        return self.path / ".lakesieve-partial"

    @property
    def attempts(self) -> Place:
        return self.workshop / "attempts"

    @property
    def whole(self) -> Place:
        return self.workshop / "whole"

    @contextmanager
    def reserved(self) -> Iterator[None]:
        self._require_usable()
        with ExitStack() as held:
            try:
                self.workshop.mkdir(parents=True, exist_ok=True)
                is_leased = is_databricks() or not isinstance(self.workshop, Path)
                held.callback(_remove_if_empty, self.workshop)
                held.enter_context(locks.held(self.workshop / "lock", is_leased, self.path))
                held.callback(self._clear)
                self._clear(but="lock")
                for folder in (self.attempts, self.whole):
                    folder.mkdir()
            except OSError as error:
                raise InputError(
                    f"cannot write to {self.path}: {error.strerror or error}"
                ) from None
            yield

    def _require_usable(self) -> None:
        if self.path.is_file():
            raise InputError(f"{self.path} is a file: give --to a folder")
        if lake := next(filter(is_lake, [self.path, *self.path.parents]), None):
            raise InputError(f"{lake} is a lake: give --to a folder outside it")
        if isinstance(self.path, Path) and (os.path.ismount(self.path) or self.path == Path.cwd()):
            raise InputError(f"{self.path} cannot be replaced whole: give --to a folder inside it")

    def _clear(self, but: str = "") -> None:
        """An earlier export that was moved aside just before a crash comes back."""
        earlier = self.workshop / "earlier"
        if isinstance(earlier, Path) and earlier.exists() and not self.path.exists():
            earlier.rename(str(self.path))
        for own in [*self.workshop.iterdir()]:
            if own.is_dir():
                places.remove_tree(own)
            elif own.name != but and not locks.is_lease_file(own):
                own.unlink()

    def held_files(self) -> list[str]:
        own = manifest.files_in(self.path) if self.path.is_dir() else ()
        return [n for n in own if not n.startswith(self.workshop.name) and n != ".DS_Store"]

    def require_free(self, sources: list[str | None], may_replace: bool) -> None:
        """Only an export's own files are ever replaced, and unasked only by one of the same
        sources, if no one has changed them."""
        if not (names := self.held_files()):
            return
        if MANIFEST not in names:
            raise InputError(f"{self.path} holds {names[0]}, and no export: give --to a new folder")
        earlier = manifest.read(self.path)
        if others := sorted({*names} - {MANIFEST, *manifest.listed(earlier)}):
            raise InputError(f"{self.path} holds {others[0]}, which is not the export's: move it")
        if may_replace:
            return
        if others := [str(own["path"]) for own in earlier["inputs"] if own["path"] not in sources]:
            raise InputError(f"{self.path} holds an export of {others[0]}: pass --replace")
        for own in manifest.differences(self.path, earlier):
            if own.state == "changed":
                raise InputError(f"{self.path / own.path} was changed: pass --replace to lose that")

    def publish(self) -> None:
        if isinstance(self.path, Path):
            if self.path.exists():
                self.path.rename(str(self.workshop / "earlier"))
            Path(str(self.whole)).rename(self.path)
            return
        # The manifest goes first and comes last, so that only a whole export has one.
        for name in sorted(self.held_files(), key=MANIFEST.__ne__):
            (self.path / name).unlink()
        for name in sorted(manifest.files_in(self.whole), key=MANIFEST.__eq__):
            places.transfer(self.whole / name, self.path / name)


def _remove_if_empty(folder: Place) -> None:
    with suppress(OSError):
        if not any(folder.iterdir()):
            places.remove_tree(folder)
