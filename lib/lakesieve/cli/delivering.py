"""The commands that work on exports, and `forget`."""

import json as json_module
import sys
from collections.abc import Iterator
from typing import Annotated, Any

from typer import Argument, Option

import lakesieve
from lakesieve.cli.output import show
from lakesieve.cli.reviewing import Engine, Json, LakePath, Remote
from lakesieve.errors import InputError

Folder = Annotated[str, Argument(metavar="DIR", help="An export's folder, or its manifest.")]


def verify(
    export: Folder,
    tokenizer: Annotated[
        str | None, Option(metavar="NAME", help="Also check that it still gives the same ids.")
    ] = None,
    json: Json = None,
) -> int:
    """Check an export against its manifest: no shard changed, missing or extra."""
    found = lakesieve.verify(export, tokenizer)
    for heading, key in (("failed", "faults"), ("note", "notes")):
        for line in found[key]:
            print(f"{heading}: {line}", file=sys.stderr)
    outcome = "the export is not what its manifest says"
    if not found["faults"]:
        outcome = f"{found['rows']:,} rows in {found['shards']:,} shards match the manifest"
    print(json_module.dumps(found, indent=2) if json else f"{found['verdict']}: {outcome}")
    return 1 if found["faults"] else 0


def rebuild(
    export: Folder,
    to: Annotated[str | None, Option(metavar="DIR", help="By default, in its own place.")] = None,
    engine: Engine = None,
    remote: Remote = None,
    json: Json = None,
) -> None:
    """Make the same shards again from a manifest, or name the input that has changed."""
    result = lakesieve.rebuild(export, to, engine=engine, remote=remote)
    show(result.summary, result.lake, bool(json))


def _repeatable(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=f"{text} Can repeat.", show_default=False)


def forget(
    lake: LakePath,
    id: Annotated[list[str] | None, _repeatable("ID", "A row's _id.")] = None,
    source: Annotated[list[str] | None, _repeatable("PATH", "A file, folder or table.")] = None,
    group: Annotated[list[str] | None, _repeatable("COL=VALUE", "A user, say.")] = None,
    yes: Annotated[bool, Option("--yes", help="Erase without asking.")] = False,
    json: Json = None,
) -> None:
    """Erase rows from every table, version and report of a lake, and keep them out."""
    request = {"id": id or (), "source": source or (), "group": group or ()}
    found = lakesieve.forget(lake, **request, confirm=yes)
    asks = not (yes or json) and sys.stdin.isatty()
    if asks:
        print("\n".join(_told(found)), file=sys.stderr)
        print("This cannot be undone. Type `yes` to erase: ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() != "yes":
            raise InputError("nothing was erased")
        found = lakesieve.forget(lake, **request, confirm=True)
    outcome = "erased" if found["erased"] else "nothing was erased: run it again with --yes"
    print(json_module.dumps(found, indent=2) if json else "\n".join([*_told(found), outcome]))


def _told(found: dict[str, Any]) -> Iterator[str]:
    counts = {"rows asked for": found["rows"], "anyone's removed copies": found["copies"]}
    counts |= {f"  rows of {name}": count for name, count in reversed(found["tables"].items())}
    counts |= {"files of old versions": found["old_files"], "reports": len(found["reports"])}
    yield from (f"{name:<26}{count:>12,}" for name, count in counts.items())
    yield ""
    if count := found["similar_rows_stay"]:
        ids = ", ".join(map(ascii, found["staying_ids"][:5]))
        yield f"{count:,} published rows have the same text, or nearly, and stay: {ids}"
    for own in found["exports"]:
        yield f"the export {own['path']} held {own['rows']:,} of the rows: make it again"
    yield from (f"the guarded table {own} is not touched" for own in found["other_tables"])
