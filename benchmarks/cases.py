"""What is timed: each case is a source, and the tools that take turns on it."""

import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from commands import (
    OUT,
    PEERS,
    ROOT,
    WORK,
    Command,
    cli,
    elsewhere,
    peer,
    python_api,
    spark_job,
    spark_peer,
    timed,
)
from corpus import write_corpus
from lakesieve.models.encoder import MULTILINGUAL
from tables import write_features, write_orders, write_vectors, write_votes

TEST_SETS = Path(os.environ.get("TEST_SETS", ROOT.parent / "shared" / "data" / "leakage"))
REFERENCES = [str(TEST_SETS / name) for name in ("gsm8k_test.jsonl", "HumanEval.jsonl.gz")]
INTENTS = TEST_SETS.parent / "labels" / "banking77_uniform10.csv"
SAMPLE = str(ROOT / "jobs" / "examples" / "test.csv")
ORDERS = str(ROOT / "benchmarks" / "orders.yaml")
DROPPING = str(ROOT / "benchmarks" / "dropping.yaml")
Source = Callable[[], Path]


@dataclass(frozen=True)
class Case:
    source: Source
    # The last tool is the one that the others are compared with.
    tools: dict[str, Command]
    # For tools that get another source, such as a slice for a slow peer. Speeds are compared.
    others: dict[str, Source] = field(default_factory=dict)


def corpus(name: str, megabytes: float, words: int = 400) -> Source:
    return partial(write_corpus, WORK / name, megabytes, words)


def features(rows: int) -> Path:
    """And beside it a baseline of as many rows."""
    write_features(WORK / f"features-{rows}.baseline.parquet", rows, seed=2)
    return write_features(WORK / f"features-{rows}.parquet", rows, seed=1)


def drift(source: Path) -> list[object]:
    return cli("drift", baseline=source.with_suffix(".baseline.parquet"))(source)


def evidently(source: Path) -> list[object]:
    return peer("evidently_drift.py", source.with_suffix(".baseline.parquet"))(source)


def appending(job: str) -> Command:
    """The source's last hundredth, to a lake of the rest."""

    def command(source: Path) -> list[object]:
        lake, head, tail = (WORK / "append" / name for name in (job, "head.jsonl", "tail.jsonl"))
        if not lake.exists():
            elsewhere(cut_tail, source, head, tail)
            timed(cli(job), head)
            OUT.rename(lake)
        shutil.copytree(lake, OUT, copy_function=os.link)
        return [*cli(job)(tail), "--append"]

    return command


def lake_of(source: Source) -> Path:
    if not (lake := WORK / f"{source().stem}-lake").exists():
        timed(cli("dedup"), source())
        OUT.rename(lake)
    return lake


def cut_tail(source: Path, head: Path, tail: Path) -> None:
    lines = source.read_bytes().splitlines(keepends=True)
    head.parent.mkdir(exist_ok=True)
    head.write_bytes(b"".join(lines[: -len(lines) // 100]))
    tail.write_bytes(b"".join(lines[-len(lines) // 100 :]))


def _ways(job: str, **options: object) -> dict[str, Command]:
    interfaces = {"CLI": cli, "Python": python_api, "spark-submit": spark_job}
    return {name: way(job, **options) for name, way in interfaces.items()}


DOCUMENTS, PARQUET = corpus("documents.jsonl", 1000), corpus("documents.parquet", 1000)
CHATS = corpus("1gb/chats.jsonl", 1000)
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL = corpus("small.jsonl", 0.96, 150)
OPTIONS = {
    **{job: {} for job in ("curate", "dedup", "split", "mix", "export")},
    "leakage": {"against": SAMPLE},
    "gate": {"contract": str(ROOT / "contracts" / "documents.yaml")},
    "drift": {"baseline": str(WORK / "small.jsonl")},
}
DAFT = {"dedup": cli("dedup"), "copy": peer("delta_copy.py"), "Daft": peer("daft_minhash.py")}
RENSA = {"rensa": peer("rensa_minhash.py")}

BESIDE_PEERS = {
    "parquet": Case(PARQUET, DAFT),
    "jsonl": Case(DOCUMENTS, DAFT),
    "4gb": Case(corpus("4gb.parquet", 4000), DAFT),
    "short": Case(corpus("short.parquet", 590, 40), DAFT),
    "short-jsonl": Case(corpus("short.jsonl", 590, 40), DAFT),
    "rensa": Case(PARQUET, {"dedup": cli("dedup")} | RENSA),
    "rensa-short": Case(corpus("short.parquet", 590, 40), {"dedup": cli("dedup")} | RENSA),
    "spark": Case(
        DOCUMENTS, {"dedup": spark_job("dedup"), "MinHashLSH": spark_peer("spark_minhash.py")}
    ),
    "curate": Case(
        DOCUMENTS,
        {"curate": cli("curate"), "datatrove": peer("datatrove_curate.py")},
        {"datatrove": corpus("15mb.jsonl", 15)},
    ),
    "leakage": Case(
        DOCUMENTS,
        {
            "leakage": cli("leakage", against=REFERENCES),
            "datatrove": peer("datatrove_leakage.py", *REFERENCES),
        },
        {"datatrove": corpus("30mb.jsonl", 30)},
    ),
    "gate": Case(
        partial(write_orders, WORK / "orders.parquet"),
        {
            "gate": cli("gate", contract=ORDERS),
            "gate on Spark": spark_job("gate", contract=ORDERS),
            "Great Expectations": spark_peer("gx_gate.py"),
        },
    ),
    "drift": Case(partial(features, 1_000_000), {"drift": drift, "Evidently": evidently}),
    "labels": Case(
        partial(Path, INTENTS),
        _ways("labels", label="label") | {"cleanlab": peer("cleanlab_labels.py")},
    ),
    "agreement": Case(
        partial(write_votes, WORK / "votes.csv"),
        _ways("agreement", item="item", annotator="annotator", label="label")
        | {"crowd-kit": peer("crowdkit_votes.py")},
    ),
    **{
        name: Case(
            source, _ways("export", layout="sharegpt") | {"datasets": peer("datasets_export.py")}
        )
        for name, source in {"export": partial(lake_of, CHATS), "convert": CHATS}.items()
    },
    "paraphrases": Case(
        partial(write_vectors, WORK / "vectors.parquet"),
        {"dedup": cli("dedup", vectors="e", config=DROPPING), "SemHash": peer("semhash_dedup.py")},
    ),
    "encoding": Case(
        corpus("sentences.jsonl", 1.0, 8),
        {
            "dedup": cli("dedup", encoder=MULTILINGUAL),
            "sentence-transformers": lambda source: [
                sys.executable,
                PEERS / "plain_encoding.py",
                source,
                OUT,
                MULTILINGUAL,
            ],
        },
    ),
    "template": Case(
        corpus("100mb/chats.jsonl", 100),
        _ways("template", tokenizer=SMOL)
        | {"Transformers": peer("transformers_template.py", SMOL)},
    ),
}
ALONE = {
    **{
        f"append-{job}": Case(DOCUMENTS, {"1%": appending(job), job: cli(job)})
        for job in ("dedup", "curate")
    },
    **{
        f"{size}-{job}": Case(source, _ways(job, **own))
        for size, source in {"small": SMALL, "large": corpus("quarter.jsonl", 250)}.items()
        for job, own in OPTIONS.items()
    },
    **{
        kind: Case(corpus(f"{kind}.jsonl", 250), {job: cli(job) for job in ("dedup", "curate")})
        for kind in ("chats", "chinese", "copies", "boilerplate")
    },
    **{
        f"tenfold-{job}": Case(
            corpus("10gb.parquet", 10_000),
            dict.fromkeys(["10 GB", "1 GB"], cli(job, **own)),
            {"1 GB": PARQUET},
        )
        for job, own in OPTIONS.items()
    },
}
CASES = BESIDE_PEERS | ALONE
