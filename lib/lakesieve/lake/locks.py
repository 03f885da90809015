"""Being a lake's only writer."""

import fcntl
import os
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from lakesieve.errors import InputError
from lakesieve.storage.places import Place

# Raises unless the lake is still this run's, and stays so for long enough to commit.
Confirm = Callable[[], None]
CLAIM, BEAT = ".claim", ".beat"
BEAT_SECONDS, LEASE_SECONDS = 2.0, 30.0
ATTEMPTS = 3


def busy(lake: Place) -> InputError:
    return InputError(f"another run is writing to {lake}")


def held(marker: Place, is_leased: bool, name: Place) -> AbstractContextManager[Confirm]:
    """On the marker's folder. `name` is what the user knows it by."""
    return (
        file_lock(marker, name)
        if isinstance(marker, Path) and not is_leased
        else lease(marker.parent)
    )


@contextmanager
def file_lock(marker: Path, name: Place) -> Iterator[Confirm]:
    """The system lets go of it however this process ends."""
    with marker.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise busy(name) from None
        if not os.fstat(file.fileno()).st_nlink:
            raise busy(name)
        yield lambda: None


@contextmanager
def lease(lake: Place) -> Iterator[Confirm]:
    """For stores with no locks. It needs only that a write is seen at once, as it is in S3."""
    own, ended = _Lease(lake), threading.Event()

    def keep() -> None:
        while not ended.wait(BEAT_SECONDS):
            # `confirm` finds out if failures have cost the lease.
            with suppress(OSError):
                own.beat()

    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        own.take()
        yield own.confirm
    finally:
        ended.set()
        keeper.join()
        with suppress(OSError):
            _remove(lake, own.name)


def is_lease_file(file: Place) -> bool:
    return file.suffix in (CLAIM, BEAT) and file.name.startswith("writer-")


class _Lease:
    """Each side writes before it reads the other's file, so at most one of two goes on: a new run
    claims and then looks for claims; a run that takes over removes a claim and then looks at its
    beat; the holder beats and then looks for its claim."""

    def __init__(self, lake: Place) -> None:
        self.lake, self.name = lake, f"writer-{secrets.token_hex(8)}"
        self.claim = lake / f"{self.name}{CLAIM}"

    def beat(self) -> None:
        (self.lake / f"{self.name}{BEAT}").write_bytes(b"")

    def take(self) -> None:
        for _ in range(ATTEMPTS):
            for other in self._others(CLAIM, BEAT):
                self._outlast(other)
            self.beat()
            self.claim.write_bytes(b"")
            if not self._others(CLAIM):
                return
            # Two runs came at the same moment. Both step back, and one returns first.
            self.claim.unlink()
            time.sleep(secrets.randbelow(1000) / 1000)
        raise busy(self.lake)

    def confirm(self) -> None:
        self.beat()
        if not self.claim.exists():
            raise InputError(f"another run took over {self.lake} while this one was stalled")

    def _others(self, *kinds: str) -> set[str]:
        files = (file for file in self.lake.iterdir() if is_lease_file(file))
        return {file.name.partition(".")[0] for file in files if file.suffix in kinds} - {self.name}

    def _outlast(self, other: str) -> None:
        """Wait until it beats again, or has been silent for too long by the store's own clock."""
        claim, last = self.lake / f"{other}{CLAIM}", self._beaten_at(other)
        while True:
            self.beat()
            is_stale = self._beaten_at(self.name) - last > LEASE_SECONDS
            if not claim.exists() and not is_stale:
                return
            if is_stale:
                claim.unlink(missing_ok=True)
            if self._beaten_at(other) > last:
                raise busy(self.lake)
            if is_stale:
                _remove(self.lake, other)
                return
            time.sleep(BEAT_SECONDS / 4)

    def _beaten_at(self, name: str) -> float:
        try:
            return (self.lake / f"{name}{BEAT}").stat().st_mtime_ns / 1e9
        except FileNotFoundError:
            return 0.0


def _remove(lake: Place, name: str) -> None:
    for kind in (CLAIM, BEAT):
        (lake / f"{name}{kind}").unlink(missing_ok=True)
