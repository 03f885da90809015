"""Times scrapes of 100 tables, one of which has 10,000 commits and takes another before each."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pyarrow as pa
from deltalake import write_deltalake

TABLES, COMMITS, SCRAPES = 100, 10_000, 20


def commit(table: Path, version: int) -> None:
    """Only the log is written, since that is all that a scrape reads."""
    now = int(time.time() * 1000)
    add = {"path": f"{version}.parquet", "size": 1000, "dataChange": True, "modificationTime": now}
    add |= {"partitionValues": {}, "stats": '{"numRecords": 10}'}
    actions = [{"commitInfo": {"timestamp": now, "operation": "WRITE"}}, {"add": add}]
    (table / "_delta_log" / f"{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def main(folder: Path) -> None:
    for number in range(TABLES):
        write_deltalake(folder / str(number), pa.table({"n": range(10)}))
        for version in range(1, 10 if number else COMMITS):
            commit(folder / str(number), version)
    flags = [f"--table=t{number}={folder / str(number)}" for number in range(TABLES)]
    command = [sys.executable, "-m", "lakesieve", "exporter", "--port=0", *flags]
    started, seconds = time.perf_counter(), []
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as exporter:
        assert exporter.stderr
        address, ready = exporter.stderr.readline().split()[-1], time.perf_counter() - started
        for version in range(COMMITS, COMMITS + SCRAPES):
            commit(folder / "0", version)
            started = time.perf_counter()
            page = build_opener(ProxyHandler({})).open(address).read().decode()
            seconds.append(time.perf_counter() - started)
        exporter.kill()
    assert f'lakesieve_table_rows{{table="t0"}} {10.0 * (COMMITS + SCRAPES)}' in page
    usual, most = statistics.median(seconds), max(seconds)
    print(f"scrape: {usual:.3f} s, at most {most:.3f}; start: {ready:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
