"""The `exporter` command."""

import math
import sys
import threading
from typing import Annotated

from typer import Option

from lakesieve.errors import InputError

Pairs = list[str] | None


def exporter(
    table: Annotated[Pairs, Option(metavar="NAME=PATH", help="A Delta table. Can repeat.")] = None,
    lake: Annotated[Pairs, Option(metavar="NAME=PATH", help="A lake. Can repeat.")] = None,
    stale_after: Annotated[
        Pairs, Option(metavar="NAME=SECONDS", help="How long it may go unchanged. Can repeat.")
    ] = None,
    port: Annotated[
        int, Option(min=0, max=65535, metavar="9464", help="0 picks a free one.")
    ] = 9464,
    host: Annotated[
        str, Option(metavar="127.0.0.1", help="The address to listen on.")
    ] = "127.0.0.1",
) -> None:
    """Serve the metrics of Delta tables and lakes to Prometheus, until stopped."""
    from lakesieve.monitor.exporter import Watcher, serve
    from lakesieve.storage.places import place_of

    if not (table or lake):
        raise InputError("give --table NAME=PATH or --lake NAME=PATH")
    tables, lakes = (
        {n: place_of(path) for n, path in _by_name(own).items()} for own in (table, lake)
    )
    limits = {name: _seconds(text) for name, text in _by_name(stale_after).items()}
    server = serve(Watcher(tables, lakes, limits), host, port)
    print(f"serving http://{host}:{server.server_port}/metrics", file=sys.stderr, flush=True)
    threading.Event().wait()


def _by_name(pairs: Pairs) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, _, value in (pair.partition("=") for pair in pairs or ()):
        if not (name and value) or name in found:
            raise InputError(
                f"{name}: --table, --lake and --stale-after take NAME=VALUE, each name once"
            )
        found[name] = value
    return found


def _seconds(text: str) -> float:
    try:
        if 0 < (seconds := float(text)) < math.inf:
            return seconds
    except ValueError:
        pass
    raise InputError(f"--stale-after: {text!r} is not a number of seconds")
