"""Telling the user what a long run is doing. A short one says nothing."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger("lakesieve")
QUIET_SECONDS = 3.0
REPEAT_SECONDS = 5.0


@contextmanager
def progress(share_done: Callable[[], float | None]) -> Iterator[Callable[[str], None]]:
    """Gives the function that names the current step."""
    started, steps, finished = time.monotonic(), ["starting"], threading.Event()

    def report() -> None:
        shown, shown_at = None, 0.0
        finished.wait(QUIET_SECONDS)
        while not finished.wait(0.25):
            elapsed, step, share = time.monotonic() - started, steps[-1], share_done()
            if step != shown or elapsed - shown_at >= REPEAT_SECONDS:
                percent = "" if share is None else f", {share:.0%}"
                log.info("[%4.0f s] %s%s", elapsed, step, percent)
                shown, shown_at = step, elapsed

    def announce(step: str) -> None:
        log.debug("[%.2f s] %s", time.monotonic() - started, step)
        steps.append(step)

    thread = threading.Thread(target=report, daemon=True)
    thread.start()
    try:
        yield announce
    finally:
        finished.set()
        thread.join()
