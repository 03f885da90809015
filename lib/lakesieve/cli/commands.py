"""The commands."""

from typing import Any

import typer

import lakesieve
from lakesieve.cli import contract, delivering, reviewing
from lakesieve.cli.exporter import exporter
from lakesieve.cli.options import (
    BASELINE,
    CONTRACT,
    GROUPS,
    KEEPING,
    MEANING,
    MIXING,
    MODELS,
    PROBABILITIES,
    REFERENCES,
    SHARDS,
    SIDES,
    THRESHOLD,
    TOKENIZER,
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

    def command(sources: list[str], json: bool, no_header: bool, **given: Any) -> int:
        options = {key: value for key, value in given.items() if value not in (None, [])}
        result = getattr(lakesieve, name)(sources, header=no_header and False, **options)
        show(result.summary, result.lake, json)
        return 1 if result.summary["verdict"] == "fail" else 0

    command.__signature__ = signature(flags)  # type: ignore[attr-defined]
    command.__annotations__ = {}
    app.command(name, help=text, epilog=f"Example: lakesieve {name} {example}")(command)


add_job(
    "curate",
    "Redact, clean, filter, decontaminate and deduplicate: the main job.",
    "chats.jsonl --out lake --against test.jsonl",
    *(REFERENCES, CONTRACT, BASELINE, GROUPS, THRESHOLD, KEEPING, PROBABILITIES, TOKENIZER),
    *(MEANING, MODELS),
)
add_job(
    "dedup",
    "Remove exact and near duplicates, and edit no text.",
    "'docs/*.parquet' --out lake --threshold 0.9",
    *(THRESHOLD, KEEPING, MEANING),
)
add_job(
    "leakage",
    "Report which rows repeat a test set, and which of its items are clean.",
    "train.jsonl --out audit --against test.jsonl",
    *(REFERENCES, GROUPS, THRESHOLD, MEANING),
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
    *(BASELINE, MEANING),
)
add_job(
    "labels",
    "Report how balanced the classes are, and which labels are likely wrong.",
    "intents.csv --out audit --label intent",
    *(PROBABILITIES, THRESHOLD, MEANING),
)
add_job(
    "agreement",
    "Report how far annotators agree, who is able, and what to label next.",
    "votes.csv --out audit --item item --annotator worker --label label",
    VOTES,
)
add_job(
    "mix",
    "Combine sources to target shares, deduplicated, and weight rows by a reward.",
    "english chinese --out mixed --share 0.7 --share 0.3 --by tokens",
    *(MIXING, THRESHOLD, TOKENIZER, MEANING, {"append": None}),
)
add_job(
    "template",
    "Report what a model's chat template and tokenizer make of the rows.",
    "lake --out lake --tokenizer HuggingFaceTB/SmolLM2-135M-Instruct --max-length 2048",
    TOKENIZER,
)
add_job(
    "export",
    "Write a lake or a file as shards for a trainer, with a card and a manifest.",
    "lake --to dataset --layout sharegpt --licence Apache-2.0",
    *(SHARDS, TOKENIZER),
)
app.command(epilog="Example: lakesieve verify dataset")(delivering.verify)
app.command(epilog="Example: lakesieve rebuild dataset --to again")(delivering.rebuild)
app.command(epilog="Example: lakesieve forget lake --group user=1234")(delivering.forget)
app.command(epilog="Example: lakesieve explain lake chats.jsonl:12")(reviewing.explain)
app.command(epilog="Example: lakesieve review lake")(reviewing.review)
app.command(epilog="Example: lakesieve publish lake")(reviewing.publish)
app.command(epilog="Example: lakesieve exporter --lake chats=lake --table orders=tables/orders")(
    exporter
)
app.add_typer(contract.app, name="contract")
