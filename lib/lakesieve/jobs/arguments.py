"""The types of the jobs' arguments."""

import os
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, Literal, TypedDict

from lakesieve.jobs.inputs import Source

Sources = Source | Sequence[Source]
Folder = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """The command line's options, and any section of the config as a mapping."""

    text: str | Sequence[str] | None
    id: str | None
    label: str | None
    group: str | Sequence[str] | None
    time: str | None
    timezone: str | None
    encoding: str | None
    header: bool | None
    plain_text: Literal["lines", "files"] | None
    append: bool | None
    replace: bool | None
    engine: Literal["embedded", "spark"] | None
    remote: str | None
    catalog_schema: str | None
    threshold: float | None
    keep: Literal["earliest", "longest", "best"] | None
    keep_by: str | None
    against: Source | Sequence[Source | Mapping[str, Any]] | None
    against_text: str | Sequence[str] | None
    against_encoding: str | None
    contract: str | os.PathLike[str] | None
    table: str | None
    tolerance: float | None
    baseline: Source | None
    slice: str | Sequence[str] | None
    ignore: str | Sequence[str] | None
    push: str | None
    push_name: str | None
    cutoff: str | date | None
    test: float | None
    validation: float | None
    seed: int | None
    column: str | None
    probabilities: str | None
    item: str | None
    annotator: str | None
    gold: str | None
    seconds: str | None
    level: Literal["nominal", "ordinal", "interval"] | None
    scale: Sequence[str] | None
    window: Literal["hour", "day", "week", "month", "year"] | None
    load: int | None
    semantic: bool | None
    encoder: Folder | None
    vectors: str | None
    names: Folder | None
    image: str | None
    tokenizer: Folder | None
    chat_template: Folder | None
    max_length: int | None
    share: Sequence[float | str] | None
    by: Literal["rows", "tokens"] | None
    size: int | None
    repeat: int | None
    rebalance: str | None
    reward: str | None
    weighting: Literal["exp", "linear", "top-k"] | None
    alpha: float | None
    rounds: int | None
    top: int | None
    resample: bool | None
    layout: Literal["alpaca", "sharegpt", "openai", "source"] | None
    format: Literal["jsonl", "parquet", "hdf5"] | None
    shard_mb: float | None
    split_by: str | None
    shuffle: bool | None
    title: str | None
    licence: str | Sequence[str] | Mapping[str, str] | None
    preset: Literal["strict-prose"] | None
    html: Mapping[str, Any]
    redact: Mapping[str, Any]
    clean: Mapping[str, Any]
    decisions: Mapping[str, Any]
    signals: Mapping[str, Any]
    quality: Mapping[str, Any]
    safety: Mapping[str, Any]
    limits: Mapping[str, Any]
    doubts: Mapping[str, Any]
    outliers: Mapping[str, Any]
    formats: Mapping[str, Any]
    retention: Mapping[str, Any]
    validity: Mapping[str, Any]
    duplicates: Mapping[str, Any]
    lengths: Mapping[str, Any]
    drift: Mapping[str, Any]
    balance: Mapping[str, Any]
    leakage: Mapping[str, Any]
    split: Mapping[str, Any]
    labels: Mapping[str, Any]
    agreement: Mapping[str, Any]
    template: Mapping[str, Any]
    embeddings: Mapping[str, Any]
    paraphrases: Mapping[str, Any]
    relevance: Mapping[str, Any]
    coverage: Mapping[str, Any]
    perplexity: Mapping[str, Any]
    scores: Mapping[str, Any]
    images: Mapping[str, Any]
    embedding_drift: Mapping[str, Any]
    mix: Mapping[str, Any]
    export: Mapping[str, Any]
