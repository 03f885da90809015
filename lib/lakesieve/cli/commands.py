"""The commands."""

from typing import Any

import typer

import lakesieve
from lakesieve.cli import contract, reviewing
from lakesieve.cli.exporter import exporter
from lakesieve.cli.options import (
    BASELINE,
    CONTRACT,
    GROUPS,
    KEEPING,
    PROBABILITIES,
    REFERENCES,
    SIDES,
    THRESHOLD,
    VOTES,
    signature,
)
from lakesieve.cli.output import show

app = typer.Typer(
    help="Clean, deduplicate and decontaminate LLM training data, accounting for every row.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def add_job(name: str, text: str, example: str, *flags: dict[str, Any]) -> None:
    """A command that calls the Python function of the same name."""

    def command(sources: list[str], out: str, json: bool, no_header: bool, **given: Any) -> int:
        options = {key: value for key, value in given.items() if value not in (None, [])}
        result = getattr(lakesieve, name)(sources, out, header=no_header and False, **options)
        show(result.summary, result.lake, json)
        return 1 if result.summary["verdict"] == "fail" else 0

    command.__signature__ = signature(flags)  # type: ignore[attr-defined]
    command.__annotations__ = {}
    app.command(name, help=text, epilog=f"Example: lakesieve {name} {example}")(command)


add_job(
    "curate",
    "Redact, clean, filter, decontaminate and deduplicate: the main job.",
    "chats.jsonl --out lake --against test.jsonl",
    *(REFERENCES, CONTRACT, BASELINE, GROUPS, THRESHOLD, KEEPING, PROBABILITIES),
)
add_job(
    "dedup",
    "Remove exact and near duplicates, and edit no text.",
    "'docs/*.parquet' --out lake --threshold 0.9",
    *(THRESHOLD, KEEPING),
)
add_job(
    "leakage",
    "Report which rows repeat a test set, and which of its items are clean.",
    "train.jsonl --out audit --against test.jsonl",
    *(REFERENCES, GROUPS, THRESHOLD),
)
add_job(
    "split",
    "Split into train and test, with no group, copy or prompt on both sides.",
    "lake --out splits --group user --test 0.1",
    *(SIDES, GROUPS, THRESHOLD),
)
add_job(
    "gate",
    "Publish the rows that meet a contract, as they are, or none.",
    "orders.csv --out lake --contract orders.yaml",
    *(CONTRACT, REFERENCES, BASELINE),
)
add_job(
    "drift",
    "Compare rows with a baseline, and fail if they have drifted.",
    "today.parquet --out audit --baseline orders@v3",
    BASELINE,
)
add_job(
    "labels",
    "Report how balanced the classes are, and which labels are likely wrong.",
    "intents.csv --out audit --label intent",
    *(PROBABILITIES, THRESHOLD),
)
add_job(
    "agreement",
    "Report how far annotators agree, who is able, and what to label next.",
    "votes.csv --out audit --item item --annotator worker --label label",
    VOTES,
)
app.command(epilog="Example: lakesieve explain lake chats.jsonl:12")(reviewing.explain)
app.command(epilog="Example: lakesieve review lake")(reviewing.review)
app.command(epilog="Example: lakesieve publish lake")(reviewing.publish)
app.command(epilog="Example: lakesieve exporter --lake chats=lake --table orders=tables/orders")(
    exporter
)
app.add_typer(contract.app, name="contract")
