"""Runs in a process of their own, which can be stopped at any point."""

import multiprocessing
import os
import signal
import tempfile
import time
from itertools import count

import lakesieve
from deltalake import DeltaTable
from lakesieve.engine import delta_log
from lakesieve.storage import places

# Forked from one process that has done the imports, and has started no engine.
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["lakesieve.jobs.api", "lakesieve.engine.embedded"])
# Each is a moment at which a lake changes.
STEPS = [
    (places, "write_whole"),
    (delta_log, "commit_files"),
    (delta_log, "delete_run"),
    (places, "move_folder"),
]


def started(job, *arguments, step=None, stop=signal.SIGKILL, **options):
    """It gets the signal `stop` right after its n-th `step`, or `before_data` is committed."""
    ready = CONTEXT.Event()
    process = CONTEXT.Process(
        target=_run, args=(job, arguments, options, step, stop, dict(os.environ), ready)
    )
    process.start()
    assert ready.wait(120)
    return process


def status(process):
    process.join(180)
    return process.exitcode


def timed(job, *arguments, **options):
    process, start = started(job, *arguments, **options), time.monotonic()
    assert status(process) == 0
    return time.monotonic() - start


def _run(job, arguments, options, step, stop, environment, ready):
    os.environ.update(environment)
    tempfile.tempdir, steps = None, count(1)

    def counted(function):
        def run(*given, **named):
            function(*given, **named)
            if next(steps) == step:
                os.kill(os.getpid(), stop)

        return run

    for module, name in STEPS:
        setattr(module, name, counted(getattr(module, name)))
    if options.pop("before_data", False):
        commit = DeltaTable.create_write_transaction

        def stopping(table, *given, **named):
            if table.table_uri.rstrip("/").endswith("/data"):
                os.kill(os.getpid(), stop)
            commit(table, *given, **named)

        DeltaTable.create_write_transaction = stopping
    ready.set()
    try:
        getattr(lakesieve, job)(*arguments, engine="embedded", **options)
    except lakesieve.InputError:
        os._exit(2)
