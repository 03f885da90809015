"""The process around a command: logging, errors and the exit status."""

import gc
import io
import logging
import os
import sys
import traceback
from collections.abc import Sequence

import typer

from lakesieve.cli.commands import app
from lakesieve.errors import InputError

DEBUG_VARIABLE = "LAKESIEVE_DEBUG"


def main(arguments: Sequence[str] | None = None) -> None:
    """Return on success and raise otherwise: Databricks can take `sys.exit(0)` for a failure."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Under spark-submit, each import would first search every jar.
    sys.path[:] = [entry for entry in sys.path if not entry.endswith(".jar")]
    # Tasks already use every core, and idle BLAS threads would spin beside them.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    status = status_of(arguments)
    # Otherwise the interpreter spends a third of a second collecting on its way out. PyTorch
    # would report what is then left as leaks.
    if "torch" not in sys.modules:
        gc.freeze()
    if status:
        raise SystemExit(status)


def status_of(arguments: Sequence[str] | None) -> int:
    log = logging.getLogger("lakesieve")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.DEBUG if os.environ.get(DEBUG_VARIABLE) else logging.INFO)
    try:
        status = app(arguments, "lakesieve", standalone_mode=False) or 0
    except typer.TyperException as error:
        print(
            error.format_message() if _is_help(error) else f"error: {error.format_message()}",
            file=sys.stderr,
        )
        return 2
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except Exception as error:
        if os.environ.get(DEBUG_VARIABLE):
            traceback.print_exc()
        print(f"error: {_redacted(_cause(error))} ({DEBUG_VARIABLE}=1 shows more)", file=sys.stderr)
        return 3
    if status == 130:
        # The embedded engine's threads cannot be stopped, and a normal exit would wait for them.
        print("interrupted", file=sys.stderr, flush=True)
        os._exit(130)
    return int(status)


def _redacted(message: str) -> str:
    """A library's error may quote the value that it failed on."""
    from lakesieve.privacy.finder import Finder
    from lakesieve.privacy.redaction import redacted

    return redacted(message, Finder())


def _is_help(error: Exception) -> bool:
    return type(error).__name__ == "NoArgsIsHelpError"


def _cause(error: Exception) -> str:
    """A worker's error comes wrapped in its traceback, where the cause is the last plain line."""
    text = str(error).split("JVM stacktrace")[0].strip()
    plain = [line for line in text.splitlines() if line.strip() and not line[0].isspace()] or [""]
    return plain[-1] if "Traceback" in text else f"{type(error).__name__}: {plain[0]}"
