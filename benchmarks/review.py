"""How long the review app's pages take with a million findings, and what the report costs."""

import json
import logging
import re
import shutil
import statistics
import subprocess
import time
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import lakesieve
from cases import corpus
from commands import BIN, OUT, elsewhere

CARD = re.compile(r'data-id="([^"]*)" data-content="([^"]*)"')
PAGES = ["", "?page=25000", "?reason=duplicates:near_duplicate", "?words=ta{}e", "decisions"]


def fetched(url: str, body: Any = None) -> tuple[float, str]:
    request = Request(url, body and json.dumps(body).encode(), {"Content-Type": "application/json"})
    started = time.perf_counter()
    text = build_opener(ProxyHandler({})).open(request).read().decode()
    return time.perf_counter() - started, text


def make_lake() -> None:
    """The debug log has the time at which each step starts, the report's among them."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("lakesieve").setLevel(logging.DEBUG)
    shutil.rmtree(OUT, ignore_errors=True)
    summary = lakesieve.dedup(corpus("review/copies.parquet", 380, 40)(), OUT).summary
    size = next(OUT.glob("runs/*/report.html")).stat().st_size
    print(f"{sum(own['rows'] for own in summary['findings']):,} findings; report {size:,} bytes")


def main() -> None:
    elsewhere(make_lake)
    started, times = time.perf_counter(), dict[str, list[float]]()
    with subprocess.Popen([BIN / "lakesieve", "review", OUT], stdout=subprocess.PIPE) as server:
        try:
            url = server.stdout.readline().decode().strip()
            print(f"the app starts in {time.perf_counter() - started:.1f} s")
            for letter in "nrsio":
                name, content = CARD.findall(fetched(url)[1])[0]
                body = {"reviewer": "bench", "action": "keep", "rows": {name: content}}
                times.setdefault("a decision", []).append(fetched(f"{url}decide", body)[0])
                times.setdefault("row", []).append(fetched(f"{url}row?id={name}")[0])
                for page in PAGES:
                    times.setdefault(page, []).append(fetched(url + page.format(letter))[0])
        finally:
            server.kill()
    for page, own in times.items():
        print(f"/{page}: median {statistics.median(own) * 1000:.0f} ms, most {max(own) * 1000:.0f}")


if __name__ == "__main__":
    main()
