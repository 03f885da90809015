"""The commands that work on a lake once it is there: `explain`, `review` and `publish`."""

import json as json_module
import sys
from collections.abc import Iterator
from typing import Annotated, Any

from typer import Argument, Option

import lakesieve
from lakesieve.cli.options import READING, RUNNING
from lakesieve.cli.output import show

LakePath = Annotated[str, Argument(metavar="LAKE", help="The folder that a job had as --out.")]
Config, Json = READING["config"], RUNNING["json"]
Engine, Remote = RUNNING["engine"], RUNNING["remote"]
SHOWN_CHARACTERS = 600


def explain(
    lake: LakePath,
    row: Annotated[str, Argument(metavar="ID", help="Its _id, the start of it, or FILE:LINE.")],
    json: Annotated[bool, Option("--json", help="Print it as JSON.")] = False,
) -> None:
    """Tell one row's story: its source, each edit, finding and decision, and where it is now."""
    story = lakesieve.explain(lake, row)
    if json:
        print(json_module.dumps(story, indent=2))
    else:
        print("\n".join(map(_printable, _told(story))))


def review(
    lake: LakePath,
    port: Annotated[int, Option(min=0, max=65535, help="By default, a free one.")] = 0,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    config: Config = None,  # type: ignore[valid-type]
) -> None:
    """Serve a web app in which people decide on a lake's findings, until stopped."""
    from lakesieve.review.app import serve

    print("reading the findings", file=sys.stderr, flush=True)
    server, url = serve(lake, host, port, config)
    print(url, flush=True)
    print("Open that address in a browser. Ctrl-C stops the app.", file=sys.stderr, flush=True)
    server.run()


def publish(
    lake: LakePath,
    config: Config = None,  # type: ignore[valid-type]
    engine: Engine = None,  # type: ignore[valid-type]
    remote: Remote = None,  # type: ignore[valid-type]
    json: Json = None,  # type: ignore[valid-type]
) -> int:
    """Apply reviewers' decisions now, under the lake's checks and contract."""
    result = lakesieve.publish(lake, config=config, engine=engine, remote=remote)
    show(result.summary, result.lake, bool(json))
    return 1 if result.summary["verdict"] == "fail" else 0


def _told(story: dict[str, Any]) -> Iterator[str]:
    from lakesieve.report.wording import event_in_words, moment, whereabouts

    origin, row = story["origin"], story["row"] or {"turns": [], "label": None, "fields": {}}
    yield f"row {story['id']}"
    yield f"from {origin['source'] or 'a source that the lake does not record'}"
    yield from [f"  read by run {origin['run_id']}"] * bool(origin["run_id"])
    yield from [f"  the file's {origin['hash']}"] * bool(origin["hash"])
    yield ""
    for event in story["events"]:
        yield f"{moment(event['at'])}  {event_in_words(event)}"
        yield from (
            f"    {own['field']}: {own['before']!r} -> {own['after']!r}" for own in event["changes"]
        )
    yield from ["No check or reviewer had anything to say of it."] * (not story["events"])
    if (matched := story["matched_by"])["rows"]:
        yield f"rows that match it: {matched['rows']:,} ({', '.join(matched['first'][:3])})"
    yield f"\nnow: {whereabouts(story['now'])}"
    said = [(own["role"], own["text"]) for own in row["turns"]] + [("label", row["label"])]
    for name, text in [*said, *row["fields"].items()]:
        if text is not None:
            yield f"  {name}: {text[:SHOWN_CHARACTERS]}" + "…" * (len(text) > SHOWN_CHARACTERS)


def _printable(line: str) -> str:
    """A row's control characters must not reach the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t\u3000" else ascii(c)[1:-1] for c in line)
