"""Servers that tests start on loopback."""

import socket
import subprocess
import time
from contextlib import ExitStack, suppress

import psutil
import pytest


def until(condition, seconds=180, pause=0.2):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if found := condition():
                return found
        time.sleep(pause)
    pytest.fail("it never happened")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Servers(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.processes = folder, []

    def start(self, *command, env=None):
        """With `{address}` and `{port}` filled in. Returns the address once it listens."""
        port = free_port()
        own = [str(part).format(address=f"127.0.0.1:{port}", port=port) for part in command]
        log = self.enter_context((self.folder / f"server-{port}.log").open("wb"))
        process = psutil.Popen(own, cwd=self.folder, env=env, stdout=log, stderr=subprocess.STDOUT)
        self.processes.append(process)
        self.callback(kill_all, process)
        until(lambda: socket.create_connection(("127.0.0.1", port)).close() is None)
        return f"127.0.0.1:{port}"


def kill_all(process):
    with suppress(psutil.NoSuchProcess):
        for own in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                own.kill()
    process.wait()
