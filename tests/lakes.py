"""Running jobs in tests, and reading their lakes with `deltalake` alone."""

import json
import subprocess
import sys
from itertools import count
from pathlib import Path

import lakesieve
import pyarrow as pa
from deltalake import DeltaTable
from lakesieve.lake.tables import TABLES
from lakesieve.records.json_rows import original

ROOT = Path(__file__).resolve().parents[1]
SAMPLE = ROOT / "jobs" / "examples" / "sample.jsonl"
SHARED = ROOT.parent / "shared" / "data"


def read(table):
    return pa.table(DeltaTable(Path(table).as_uri()).scan()).to_pylist()


def comparable(rows):
    return sorted(repr(sorted((row | {"run_id": None}).items())) for row in rows)


def tables_of(lake):
    return [table for table in TABLES if (lake / table.name).exists()]


def contents(lake):
    return {table.name: comparable(read(lake / table.name)) for table in tables_of(lake)}


def writer_of(table):
    return next(iter(DeltaTable(table.as_uri()).history()))["engineInfo"]


def number(row):
    """A row's record number in its file."""
    return int(row["_source"].rpartition(":")[2])


def chat(prompt, answer, system=None, **fields):
    turns = [("system", system), ("user", prompt), ("assistant", answer)]
    return {"messages": [{"role": r, "content": c} for r, c in turns if c is not None], **fields}


def documents(*texts):
    return [{"text": text} for text in texts]


def odcs(*properties, version="1.0.0", sla=(), **table):
    heading = {"apiVersion": "v3.1.0", "kind": "DataContract", "id": "orders", "version": version}
    schema = [{"name": "orders", "properties": list(properties), **table}]
    return heading | {"schema": schema, "slaProperties": list(sla)}


def field(name, kind=None, options=None, **more):
    typed = {"logicalType": kind} if kind else {}
    return {"name": name, **typed, **({"logicalTypeOptions": options} if options else {}), **more}


def cli(*arguments, **options):
    command = [sys.executable, "-m", "lakesieve", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


class Run:
    def __init__(self, result):
        self.result, self.summary, self.lake = result, result.summary, result.lake

    def table(self, name):
        rows = read(self.lake / name)
        rows = [
            row
            for row in rows
            if name in ("data", "sketches") or row["run_id"] == self.summary["run_id"]
        ]
        return sorted(rows, key=lambda row: (len(row.get("_source", "")), row.get("_source", "")))

    @property
    def data(self):
        return self.table("data")

    @property
    def records(self):
        return [original(row) for row in self.data]

    @property
    def kept(self):
        return [number(row) for row in self.data]

    @property
    def removed(self):
        return {number(row): row["reason"] for row in self.table("quarantine")}

    def metrics(self, check):
        return self.summary["checks"][check]["metrics"]

    @property
    def broken(self):
        """The rules that each record broke, by its number."""
        rules = {}
        for record, reason, _ in self.found("drop"):
            rules.setdefault(record, []).append(reason)
        return rules

    def found(self, action):
        """(record number, reason, related record number) of each finding."""
        kept = self.data if self.summary["published"] else []
        numbers = {row["_id"]: number(row) for row in kept + self.table("quarantine")}
        findings = [row for row in self.table("findings") if row["action"] == action]
        return sorted(
            (numbers[f["_id"]], f["reason"], numbers.get(f["related_id"])) for f in findings
        )


class Lakes:
    def __init__(self, folder):
        self.folder, self.numbers = folder, count()

    def file(self, content, name=None):
        """A list becomes JSON Lines."""
        if isinstance(content, list):
            content = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in content)
        path = self.folder / (name or f"source-{next(self.numbers)}.jsonl")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def run(self, job, source, out=None, **options):
        if isinstance(source, list) and all(isinstance(record, dict) for record in source):
            source = self.file(source)
        out = self.folder / (out or f"lake-{next(self.numbers)}")
        engine = {} if "spark" in options else {"engine": "embedded"}
        return Run(getattr(lakesieve, job)(source, out, **engine | options))

    def curate(self, source, out=None, **options):
        return self.run("curate", source, out, **options)

    def leakage(self, source, against=None, out=None, **options):
        if isinstance(against, list) and all("path" not in r for r in against if type(r) is dict):
            against = self.file(against) if not against or type(against[0]) is dict else against
        return self.run("leakage", source, out, against=against, **options)

    def split(self, source, out=None, **options):
        return self.run("split", source, out, **options)

    def gate(self, source, contract, out=None, **options):
        if not isinstance(contract, Path):
            contract = self.file(json.dumps(contract), f"contract-{next(self.numbers)}.json")
        return self.run("gate", source, out, contract=contract, **options)

    def drift(self, source, baseline, out=None, **options):
        baseline = self.file(baseline) if isinstance(baseline, list) else baseline
        return self.run("drift", source, out, baseline=baseline, **options)

    def dedup(self, source, out=None, **options):
        return self.run("dedup", source, out, **options)
