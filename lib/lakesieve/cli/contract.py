"""The `contract` commands."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer(
    help="Check, suggest and compare contracts.", no_args_is_help=True, rich_markup_mode=None
)


@app.command(epilog="Example: lakesieve contract lint contracts/sft.yaml")
def lint(files: Annotated[list[Path], Argument(metavar="FILE...")]) -> None:
    """Read contracts, and name each rule that `gate` would refuse to run with."""
    from lakesieve.contracts import loading

    for file in files:
        for table, own in loading.load_all(file).items():
            name = f"{file}{f', table {table}' * bool(table)}"
            version = own.version or "not stated"
            print(f"{name}: {own.format}, version {version}, {len(own.rules)} rules")
            for rule in own.refused:
                print(f"warning: {name}: cannot enforce {rule}", file=sys.stderr)


@app.command(epilog="Example: lakesieve contract diff old.yaml new.yaml")
def diff(old: Path, new: Path) -> int:
    """List what changed; exit 1 if a change is breaking and the major version is the same."""
    from lakesieve.contracts import changes, loading

    before, after = (loading.load_all(file) for file in (old, new))
    outlines, versions = changes.comparable(before, after)
    found = [*changes.changes(*outlines), *changes.rule_changes(before, after)]
    for change in found:
        print(f"{'breaking' if change.is_breaking else 'compatible'}: {change.text}")
    if not found:
        print("no field or rule was added, removed or retyped")
    if fault := changes.unannounced(*outlines, versions):
        print(f"failed: {fault}", file=sys.stderr)
    return int(bool(fault))


@app.command(epilog="Example: lakesieve contract suggest orders.csv --out orders.yaml")
def suggest(
    sources: Annotated[list[str], Argument(metavar="SOURCE...")],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A new file; otherwise stdout.")
    ] = None,
    encoding: Annotated[str | None, Option(metavar="utf-8", help="Of text files.")] = None,
    no_header: Annotated[bool, Option("--no-header", help="CSV files start with data.")] = False,
) -> None:
    """Write an ODCS contract that these rows pass, as a start for your own."""
    from lakesieve.errors import InputError
    from lakesieve.jobs.suggesting import suggested

    if out and out.exists():
        raise InputError(f"{out} exists: give --out a new file")
    text = suggested(sources, {"encoding": encoding, "header": not no_header})
    if not out:
        print(text, end="")
        return
    try:
        out.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from None
