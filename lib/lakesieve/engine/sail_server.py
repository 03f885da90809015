"""Starting Sail in this process, with its port closed to everyone else."""

import os
import signal
import socket
import stat
import threading
from collections.abc import Iterator
from typing import Any

from pysail.spark import SparkConnectServer
from pyspark.sql.connect.client import DefaultChannelBuilder
from pyspark.sql.connect.session import SparkSession

# Once the port is closed, a session or channel that timed out could never come back.
NEVER_IDLE = [("grpc.client_idle_timeout_ms", 2**31 - 1)]
SETTINGS = {
    "RUST_LOG": "off",
    "SAIL_SPARK__SESSION_TIMEOUT_SECS": str(365 * 24 * 3600),
    # Kernels take and give plain strings, so string views would cost two copies.
    "SAIL_PARQUET__SCHEMA_FORCE_VIEW_TYPES": "false",
    "SAIL_EXECUTION__BATCH_SIZE": "4096",
    # A swapped join would hold the side with the text in memory.
    "SAIL_OPTIMIZER__ENABLE_JOIN_SWAP": "false",
}


def start(cores: int) -> tuple[SparkConnectServer, Any]:
    for name, value in {**SETTINGS, "SAIL_EXECUTION__DEFAULT_PARALLELISM": str(cores)}.items():
        os.environ.setdefault(name, value)
    on_interrupt = signal.getsignal(signal.SIGINT)
    server = SparkConnectServer("127.0.0.1", 0)
    server.start()
    assert server.listening_address
    port = server.listening_address[1]
    # A proxy named in the environment must not see the rows.
    options = [*NEVER_IDLE, ("grpc.enable_http_proxy", 0)]
    spark = SparkSession(DefaultChannelBuilder(f"sc://127.0.0.1:{port}", options))
    spark.conf.set("spark.sql.session.timeZone", "UTC")
    _close_port(port)
    # Sail takes over Ctrl-C, after which its client would hang.
    if threading.current_thread() is threading.main_thread() and on_interrupt is not None:
        signal.signal(signal.SIGINT, on_interrupt)
    return server, spark


def _close_port(port: int) -> None:
    """Sail has no authentication, so any local user who connected could run code as this one."""
    for descriptor, local, peer in _sockets():
        if local == port and peer is None:
            with socket.socket() as blank:
                os.dup2(blank.fileno(), descriptor, inheritable=False)
    open_now = list(_sockets())
    ours = {local for _, local, peer in open_now if peer == port}
    if any(local == port and peer not in ours for _, local, peer in open_now):
        os._exit(_refuse())


def _refuse() -> int:
    """The stranger keeps its connection for as long as the process lives."""
    os.write(2, b"error: another process connected to the embedded engine as it started\n")
    return 3


def _sockets() -> Iterator[tuple[int, int, int | None]]:
    """This process's IP sockets: descriptor, local port, and the peer's port if connected."""
    for descriptor in map(int, os.listdir("/dev/fd")):
        try:
            if not stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                continue
            held = socket.socket(fileno=descriptor)
        except OSError:
            continue
        try:
            if held.family in (socket.AF_INET, socket.AF_INET6):
                yield descriptor, held.getsockname()[1], _peer_port(held)
        finally:
            held.detach()


def _peer_port(held: socket.socket) -> int | None:
    try:
        return int(held.getpeername()[1])
    except OSError:
        return None
