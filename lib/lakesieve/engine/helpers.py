"""More Python processes, for tasks that hold the GIL and so gain nothing from threads.

`multiprocessing` would run the user's script again in each one, or fork the engine's threads.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from queue import SimpleQueue
from typing import IO, Any

from pyspark import cloudpickle

from lakesieve.memory import rarely_collecting

Child = subprocess.Popen[bytes]


@contextmanager
def shared_out(
    kernel: Callable[[Any], Any], here: int, count: int
) -> Iterator[Callable[[Any], Any]]:
    """A kernel whose calls run wherever there is room: some `here`, and one in each helper."""
    free: SimpleQueue[Callable[[Any], Any]] = SimpleQueue()
    for _ in range(here):
        free.put(kernel)

    def run(task: Any) -> Any:
        own = free.get()
        try:
            return own(task)
        finally:
            free.put(own)

    def enlist(child: Child) -> None:
        # One that cannot start leaves its share to the others.
        with suppress(RuntimeError):
            _call(child, kernel)
            free.put(partial(_call, child))

    children = [_started() for _ in range(count)]
    try:
        for child in children:
            threading.Thread(target=enlist, args=[child], daemon=True).start()
        yield run
    finally:
        for child in children:
            child.kill()
            child.wait()


def _started() -> Child:
    """In a session of its own, since Ctrl-C is for this process. It ends when its pipes close."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        start_new_session=True,
    )


def _call(child: Child, argument: Any) -> Any:
    assert child.stdin and child.stdout
    try:
        _send(argument, child.stdin)
        answer, error = pickle.load(child.stdout)
    except (EOFError, BrokenPipeError, pickle.UnpicklingError):
        raise RuntimeError(f"a worker process ended with status {child.wait()}") from None
    if error:
        raise error
    return answer


def _send(value: Any, pipe: IO[bytes]) -> None:
    pipe.write(cloudpickle.dumps(value))  # type: ignore[no-untyped-call]
    pipe.flush()


def _serve(asked: IO[bytes], answers: IO[bytes]) -> None:
    kernel = pickle.load(asked)
    _send((None, None), answers)
    while True:
        task = pickle.load(asked)
        outcome: tuple[Any, Exception | None]
        try:
            outcome = kernel(task), None
        except Exception as error:
            outcome = None, error
        _send(outcome, answers)


if __name__ == "__main__":
    own = os.fdopen(os.dup(1), "wb")
    # What a library prints must not be taken for an answer.
    os.dup2(2, 1)
    with rarely_collecting(), suppress(EOFError, BrokenPipeError):
        _serve(sys.stdin.buffer, own)
    os._exit(0)
