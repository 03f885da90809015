"""Every flag, once. A command lists those that it takes, by the name of the job's argument."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option


def _value(kind: Any, metavar: str | None, text: str) -> Any:
    return Annotated[kind | None, Option(metavar=metavar, help=text, show_default=False)]


def _switch(flag: str, text: str) -> Any:
    return Annotated[bool | None, Option(flag, help=text)]


REQUIRED = {
    "sources": Annotated[
        list[str],
        Argument(metavar="SOURCE...", help="Files, folders, globs, Delta tables or lakes."),
    ],
    "out": Annotated[str, Option(metavar="LAKE", help="The lake's folder, or s3://BUCKET/FOLDER.")],
}
READING = {
    "config": _value(Path, "FILE", "YAML settings; flags win."),
    "text": _value(list[str], "COL", "The text, if the layout is unknown. Can repeat."),
    "id": _value(str, "COL", "Unique ids; otherwise they are hashes."),
    "label": _value(str, "COL", "The label."),
    "encoding": _value(str, "utf-8", "Of text files."),
    "no_header": _switch("--no-header", "CSV files start with data."),
}
RUNNING = {
    "append": _switch("--append", "Add to the lake's rows."),
    "replace": _switch("--replace", "Replace rows of other sources."),
    "engine": _value(Literal["embedded", "spark"], None, "Where to compute."),
    "remote": _value(str, "URL", "A Spark Connect server."),
    "catalog_schema": _value(str, "NAME", "On Spark, name the lake's tables in this schema."),
    "push": _value(str, "URL", "A Pushgateway to send the run's metrics to."),
    "json": _switch("--json", "Print only the summary, as JSON."),
}
THRESHOLD = {"threshold": _value(float, "0.8", "The similarity at which rows are near copies.")}
KEEPING = {
    "keep": _value(
        Literal["earliest", "longest", "best"], None, "Which duplicate stays (default: earliest)."
    ),
    "keep_by": _value(str, "COL", "Keep the highest in this column."),
    "preset": _value(str, "strict-prose", "Cut-offs for curate."),
}
REFERENCES = {
    "against": _value(list[str], "REF", "A test set: a file, folder, glob or table. Can repeat."),
    "against_text": _value(list[str], "COL", "A reference's question, if its layout is unknown."),
    "against_encoding": _value(str, "utf-8", "Of the references."),
}
GROUPS = {
    "group": _value(list[str], "COL", "A user, session or document of several rows. Can repeat."),
    "time": _value(str, "COL", "Each row's time."),
    "cutoff": _value(str, "TIME", "Later rows leak, or in a split are for testing."),
    "timezone": _value(str, "ZONE", "Of times that state none, such as UTC or Asia/Shanghai."),
}
CONTRACT = {
    "contract": _value(Path, "FILE", "ODCS, JSON Schema or a Great Expectations suite."),
    "table": _value(str, "NAME", "Which table, if the contract describes several."),
    "tolerance": _value(float, "0", "The share of rows that may break a rule which states none."),
}
BASELINE = {
    "baseline": _value(
        str, "REF", "A file, a table, TABLE@v3 or LAKE/runs/RUN_ID to compare with."
    ),
    "slice": _value(list[str], "COL", "Also compare within each of its values. Can repeat."),
    "ignore": _value(list[str], "COL", "A column or feature that may drift. Can repeat."),
}
PROBABILITIES = {
    "probabilities": _value(
        str, "COL", "Your own, as one column or the start of one for each class."
    ),
}
VOTES = {
    "item": _value(str, "COL", "What was voted on."),
    "annotator": _value(str, "COL", "Who voted."),
    "gold": _value(str, "COL", "The right label, where it is known."),
    "seconds": _value(str, "COL", "How long each vote took."),
    "level": _value(Literal["nominal", "ordinal", "interval"], None, "The labels' scale."),
    "scale": _value(list[str], "LABEL", "Labels that are not numbers, lowest first. Can repeat."),
    "window": _value(str, "day", "Of time: hour, day, week, month or year."),
    "load": _value(int, "50", "The most items to give one person."),
    **{name: GROUPS[name] for name in ("time", "timezone")},
}
SIDES = {
    "test": _value(float, "0.1", "The share of the rows to test on."),
    "validation": _value(float, "0", "The share to validate on."),
    "seed": _value(int, "0", "Another number gives another split."),
    "column": _value(str, "split", "The column to write."),
}
TOKENIZER = {
    "tokenizer": _value(str, "NAME", "A model's folder or Hub name, to check its chat template."),
    "chat_template": _value(Path, "FILE", "A Jinja file in place of the model's template."),
    "max_length": _value(int, "N", "The tokens at which the trainer cuts rows off."),
}
MEANING = {
    "semantic": _switch("--semantic", "Also go by meaning, with a local model."),
    "encoder": _value(str, "MODEL", "Another sentence-transformers model, or its folder."),
    "vectors": _value(str, "COL", "Your own embeddings, in place of a model."),
}
MODELS = {
    "names": _value(str, "MODEL", "Redact names and addresses too, as with dslim/bert-base-NER."),
    "image": _value(str, "COL", "Check the pictures that this column names or holds."),
}
MIXING = {
    "share": _value(list[str], "0.7", "Give one for each source, in their order."),
    "by": _value(Literal["rows", "tokens"], None, "What is shared (default: rows)."),
    "size": _value(int, "N", "The total; by default the most that the shares allow."),
    "repeat": _value(int, "1", "How often a small source's rows may appear."),
    "seed": _value(int, "0", "Another number draws other rows."),
    "rebalance": _value(str, "COL", "Give its values even shares."),
    "reward": _value(str, "COL", "Weight rows by this number."),
    "weighting": _value(Literal["exp", "linear", "top-k"], None, "How (default: exp)."),
    "alpha": _value(float, "1", "How much the reward counts."),
    "rounds": _value(int, "1", "How often the weights are multiplied."),
    "top": _value(int, "K", "Keep only the best rows."),
    "resample": _switch("--resample", "Repeat and leave out rows by weight."),
}
SHARDS = {
    "to": _value(str, "DIR", "The export's folder."),
    "layout": _value(
        Literal["alpaca", "sharegpt", "openai", "source"], None, "Of records (default: source)."
    ),
    "format": _value(Literal["jsonl", "parquet", "hdf5"], None, "Of shards (default: jsonl)."),
    "shard_mb": _value(float, "64", "The text in a shard."),
    "split_by": _value(str, "split", "The column that names each row's split; '' for none."),
    "shuffle": _switch("--shuffle/--no-shuffle", "By default, only a mix is shuffled."),
    "seed": _value(int, "0", "Another number gives another shuffle."),
    "title": _value(str, "NAME", "The dataset's name; by default the folder's."),
    "licence": Annotated[
        list[str] | None,
        Option(
            "--licence", "--license", metavar="[SOURCE=]MIT", help="Of the sources. Can repeat."
        ),
    ],
    "out": _value(str, "LAKE", "Where to record the run; by default the lake that is exported."),
    "replace": _switch("--replace", "Replace an export of other sources, or one that was changed."),
    "append": None,
}


def signature(groups: Sequence[dict[str, Any]]) -> inspect.Signature:
    """A command's own flags come first, and win. None takes a common flag away."""
    own = {name: kind for group in groups for name, kind in group.items()}
    flags = {name: kind for name, kind in (own | READING | RUNNING | own).items() if kind}
    required = {name: kind for name, kind in REQUIRED.items() if name not in own}
    keyword = inspect.Parameter.KEYWORD_ONLY
    return inspect.Signature(
        [inspect.Parameter(name, keyword, annotation=kind) for name, kind in required.items()]
        + [inspect.Parameter(n, keyword, default=None, annotation=k) for n, k in flags.items()]
    )
