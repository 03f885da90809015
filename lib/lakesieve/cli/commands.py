"""The commands and their options."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import lakesieve
from lakesieve.cli.output import show

app = typer.Typer(
    help="Clean and deduplicate LLM training data into a Delta lake, accounting for every row.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class EngineName(StrEnum):
    EMBEDDED = "embedded"
    SPARK = "spark"


class Keep(StrEnum):
    EARLIEST = "earliest"
    LONGEST = "longest"
    BEST = "best"


def column(name: str, text: str) -> Any:
    return Option(name, metavar="COL", help=text)


def job(
    context: typer.Context,
    sources: Annotated[
        list[str],
        Argument(metavar="SOURCE...", help="Files, folders, globs, Delta tables or lakes."),
    ],
    out: Annotated[str, Option(metavar="LAKE", help="The lake's folder.")],
    config: Annotated[Path | None, Option(metavar="FILE", help="YAML settings; flags win.")] = None,
    text: Annotated[
        list[str] | None, column("--text", "The text, if the layout is unknown. Can repeat.")
    ] = None,
    id_: Annotated[str | None, column("--id", "Unique ids; otherwise they are hashes.")] = None,
    label: Annotated[str | None, column("--label", "The label.")] = None,
    threshold: Annotated[
        float | None, Option(metavar="0.8", help="The similarity at which rows are duplicates.")
    ] = None,
    keep: Annotated[Keep | None, Option(help="Which duplicate stays (default: earliest).")] = None,
    keep_by: Annotated[str | None, column("--keep-by", "Keep the highest in this column.")] = None,
    preset: Annotated[
        str | None, Option(metavar="strict-prose", help="Cut-offs for curate.")
    ] = None,
    append: Annotated[bool, Option("--append", help="Add to the lake's rows.")] = False,
    replace: Annotated[bool, Option("--replace", help="Replace rows of other sources.")] = False,
    encoding: Annotated[str | None, Option(metavar="utf-8", help="Of text files.")] = None,
    no_header: Annotated[bool, Option("--no-header", help="CSV files start with data.")] = False,
    engine: Annotated[EngineName | None, Option(help="Where to compute.")] = None,
    remote: Annotated[str | None, Option(metavar="URL", help="A Spark Connect server.")] = None,
    json: Annotated[bool, Option("--json", help="Print only the summary, as JSON.")] = False,
) -> int:
    result = getattr(lakesieve, context.command.name or "")(
        sources,
        out,
        config=config,
        text=text or None,
        id=id_,
        label=label,
        threshold=threshold,
        keep=keep and keep.value,
        keep_by=keep_by,
        preset=preset,
        append=append or None,
        replace=replace or None,
        encoding=encoding,
        header=False if no_header else None,
        engine=engine and engine.value,
        remote=remote,
    )
    show(result.summary, result.lake, json)
    return 1 if result.summary["verdict"] == "fail" else 0


app.command(
    "curate",
    help="Redact, clean, filter and deduplicate: the main job.",
    epilog="Example: lakesieve curate chats.jsonl --out lake",
)(job)
app.command(
    "dedup",
    help="Remove exact and near duplicates, and edit no text.",
    epilog="Example: lakesieve dedup 'docs/*.parquet' --out lake --threshold 0.9",
)(job)
