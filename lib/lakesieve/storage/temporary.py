"""Temporary folders that do not outlast their process for long, even if it is killed."""

import atexit
import fcntl
import os
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

PREFIX = "lakesieve-process-"


def new_folder() -> Path:
    return Path(tempfile.mkdtemp(dir=_own_folder(os.getpid())))


def holds(place: object) -> bool:
    return isinstance(place, Path) and any(part.startswith(PREFIX) for part in place.parts)


def sweep() -> None:
    """Remove the folders of processes that are gone, and so no longer hold their lock."""
    for folder in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder)
            finally:
                os.close(descriptor)


@cache
def _own_folder(process: int) -> Path:
    """It gets the name that `sweep` looks for only once it is locked."""
    made = Path(tempfile.mkdtemp(prefix=f"{process}-")).resolve()
    fcntl.flock(os.open(made, os.O_RDONLY), fcntl.LOCK_EX)
    folder = made.rename(made.with_name(PREFIX + made.name))
    atexit.register(_remove_own, folder, process)
    return folder


def _remove_own(folder: Path, process: int) -> None:
    """A forked child runs its parent's exit handlers too."""
    if os.getpid() == process:
        shutil.rmtree(folder, ignore_errors=True)
