"""The stage that applies a contract."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.contracts import suites, table_rules
from lakesieve.contracts.breaches import Checker
from lakesieve.contracts.values import by_form
from lakesieve.kernels.buffers import as_numpy
from lakesieve.records import cells
from lakesieve.records.layouts import folded
from lakesieve.records.options import Reading
from lakesieve.stages.kinds import MATCHES, Matched, RowStage, Sketching
from lakesieve.stages.rows import Flag, Rows
from lakesieve.stages.workspace import Workspace


@dataclass(frozen=True)
class Enforcement(RowStage, Sketching):
    checker: Checker

    sees_own_drops: ClassVar[bool] = True
    can_be_overruled: ClassVar[bool] = False
    is_binding: ClassVar[bool] = False

    @property
    def _keys(self) -> list[list[str]]:
        return [
            [f"_key_{n}_{half}" for half in "ab"] for n in range(len(self.checker.contract.keys))
        ]

    @property
    def _times(self) -> list[str]:
        return [f"_fresh_{n}" for n in range(len(self.checker.contract.freshness))]

    @property
    def columns(self) -> pa.Schema:
        names = [*(name for pair in self._keys for name in pair), *self._times]
        return pa.schema(dict.fromkeys(names, pa.int64()))

    def apply(self, rows: Rows) -> tuple[Rows, list[Flag]]:
        rules = self.checker.contract.rules
        found = self.checker.breaches(rows.batch)
        return rows, [Flag(row, rule, rules[rule].action, detail) for row, rule, detail in found]

    def describe(self, rows: Rows) -> dict[str, Any]:
        contract, names = self.checker.contract, self.columns.names
        values, valid = (
            np.zeros((len(names), len(rows)), np.int64),
            np.zeros((len(names), len(rows)), bool),
        )
        for places, records in by_form(rows.batch, self.checker.view) if names else ():
            for at, key in enumerate(contract.keys):
                hashes, whole = table_rules.key_hashes(records, key)
                values[2 * at : 2 * at + 2, places], valid[2 * at : 2 * at + 2, places] = (
                    hashes.T,
                    whole,
                )
            for at, promise in enumerate(contract.freshness, 2 * len(contract.keys)):
                own = table_rules.times_of(records, promise)
                values[at, places], valid[at, places] = (
                    as_numpy(own.fill_null(0)),
                    as_numpy(own.is_valid()),
                )
        return {name: pa.array(values[at], mask=~valid[at]) for at, name in enumerate(names)}

    def stored_types(self) -> Mapping[str, pa.DataType]:
        """Of the fields whose one type is enforced by a rule that removes rows."""
        contract, view, found = self.checker.contract, self.checker.view, {}
        # A rule that a `$ref` leads to goes by another name.
        are_strict = all(own.severity == "error" for own in contract.rules.values())
        for spelling, name in view.names.items():
            field, rule = view.schemas.field(name), contract.rules.get(f"{name}.type")
            is_sure = any("type" in own for own in field.certain) and any(
                name in own.get("properties", ()) for own in view.schemas.certain
            )
            types = field.types - {"null"}
            if (
                is_sure
                and (rule.action == "drop" if rule else are_strict)
                and len(types) == 1
                and min(types) in cells.TYPES
            ):
                found[folded(spelling)] = cells.TYPES[min(types)]
        return found

    def reads(self, column: str) -> bool:
        fields = {path[0] for key in self.checker.contract.keys for path in key.fields}
        return folded(self.checker.view.names.get(folded(column), column)) in map(folded, fields)

    def sketch_settings(self, options: Reading) -> dict[str, Any]:
        view = self.checker.view
        paths = [
            [[*path, *sorted(view.schemas.field(path[0]).types)] for path in key.fields]
            for key in self.checker.contract.keys
        ]
        return {"keys": paths}

    def sketches(self, rows: DataFrame, workspace: Workspace) -> DataFrame:
        keys = F.array(*(first for first, _ in self._keys)).cast("array<long>")
        return rows.select("_id", keys.alias("keys"))

    def _repeats(self, rows: DataFrame, workspace: Workspace) -> Iterator[DataFrame]:
        """A row that one key removes should not cost a later row its place under another."""
        contract, rows = (
            self.checker.contract,
            rows.withColumn("_doomed", F.col("_reason").isNotNull()),
        )
        keys = [
            (key, names, contract.rules[key.rule].action)
            for key, names in zip(contract.keys, self._keys, strict=True)
        ]
        found = [workspace.stash(table_rules.repeats(rows, workspace, *key)) for key in keys]
        for key, own in zip(keys, found, strict=True):
            others = [other.frame for other in found if other.rows and other is not own]
            if not (own.rows and others):
                yield own.frame
                continue
            gone = (
                reduce(DataFrame.union, others).where("action = 'drop'").select("_row").distinct()
            )
            marked = workspace.engine.attach(rows, gone.withColumn("gone", F.lit(True)))
            yield table_rules.repeats(
                marked.withColumn("_doomed", F.col("_doomed") | F.col("gone").isNotNull()),
                workspace,
                *key,
            )

    def match(self, rows: DataFrame, workspace: Workspace) -> Matched:
        workspace.announce("checking the contract")
        contract, new = self.checker.contract, rows.where(~F.col("_published"))
        standing = (F.max(F.when(F.col("_reason").isNull(), F.col(name))) for name in self._times)
        count, *latest = new.agg(F.count("*"), *standing).collect()[0]
        state: Counter[Any] = Counter(candidates=count)
        for promise, time in zip(contract.freshness, latest, strict=True):
            state.update({} if time is None else {("latest", promise.rule): time})
        found = [workspace.engine.empty(MATCHES), *self._repeats(rows, workspace)]
        if contract.expectations:
            suite = suites.expected(new, count, self.checker, workspace)
            found.append(suite.findings)
            state.update(suite.state)
        return Matched(reduce(DataFrame.union, found), state)
