"""The profile of some of a run's rows."""

import pickle
import re
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from lakesieve.engine.parts import gathered
from lakesieve.errors import InputError
from lakesieve.kernels.buffers import as_numpy, byte_spans
from lakesieve.kernels.digests import digests
from lakesieve.kernels.jit import Array
from lakesieve.kernels.patterns import matching
from lakesieve.models.language import language_of
from lakesieve.profiles.histograms import Histogram
from lakesieve.profiles.profile import (
    LONGEST_VALUE,
    WHOLE,
    Categories,
    Column,
    Profile,
    Rows,
    Text,
    added,
)
from lakesieve.records import cells, chats, columns
from lakesieve.records.content import Role, views_of
from lakesieve.records.content_kinds import KINDS
from lakesieve.records.layouts import folded
from lakesieve.records.options import Reading
from lakesieve.stages import rows as staged
from lakesieve.stages.shards import Shards
from lakesieve.stages.workspace import Workspace
from lakesieve.storage.places import Place

# Text is described from this many rows at least, and from so much of the start of each.
SAMPLED_ROWS, SAMPLED_CHARACTERS = 2000, 600
MOST_SLICES = 50
# A term is a word, or two Chinese characters.
WORD = re.compile(r"[^\W\d_\u3400-\u9fff]{2,30}")
CHINESE_PAIR = re.compile(r"(?=([\u3400-\u9fff]{2}))")
ODD_STARTS = np.frombuffer(b"0123456789+-.[{nNiITF", np.uint8)
ISO_TIME = r"^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.{0,20})?$"


def profile_of(rows: DataFrame, slices: Sequence[str], workspace: Workspace) -> Profile:
    if not (count := rows.count()):
        return {}
    (folder := workspace.folder()).mkdir()
    step = max(count // SAMPLED_ROWS, 1)
    measurer = _Measurer(workspace.shards, workspace.options, slices, step, folder)
    parts = workspace.run_groups(*workspace.by_shard(rows.select("_row", "_id")), measurer.measure)
    # From files, so that the driver holds one task's profile at a time.
    own = (pickle.loads((folder / name).read_bytes()) for _, name in sorted(parts))
    return _bounded(reduce(added, own, {}))


def _bounded(profile: Profile) -> Profile:
    if len(profile) > MOST_SLICES + 1:
        raise InputError(f"the columns to slice drift by have over {MOST_SLICES} values")
    return profile


@dataclass(frozen=True)
class _Measurer:
    shards: Shards
    options: Reading
    slices: Sequence[str]
    # One row in so many is sampled, by its id.
    step: int
    folder: Place

    def measure(self, keys: pa.Table) -> tuple[int, str]:
        profile: Profile = {}
        samples: dict[str, list[pa.RecordBatch]] = {}
        for own, stored, rows in self.shards.located(keys):
            batch = stored.select(self.shards.schema.names)
            sampled = digests(own["_id"])[:, 0] % self.step == 0
            for name, chosen in self._slices(batch, rows):
                part = columns_described(batch, rows[chosen], self.options)
                profile = _bounded(added(profile, {name: part}))
                samples.setdefault(name, []).append(batch.take(rows[chosen & sampled]))
        for name, batches in samples.items():
            for table in gathered(iter(batches)):
                sample = staged.Rows(pa.concat_batches(table.to_batches()), self.options)
                profile[name] += Rows(text=text_described(sample, self.step))
        (self.folder / (name := uuid.uuid4().hex)).write_bytes(pickle.dumps(profile))
        return keys["_task"][0].as_py(), name

    def _slices(self, batch: pa.RecordBatch, rows: Array) -> Iterator[tuple[str, Array]]:
        yield WHOLE, np.ones(len(rows), bool)
        for name in filter(None, (columns.find(batch.schema, name) for name in self.slices)):
            values = columns.as_text(batch, name).take(rows).fill_null("")
            for value in values.unique().to_pylist():
                yield f"{folded(name)}={value[:LONGEST_VALUE]}", as_numpy(pc.equal(values, value))


def columns_described(batch: pa.RecordBatch, rows: Array, options: Reading) -> Rows:
    views = views_of(batch.select(["_shape"]).take(rows), options)[0]
    content = {folded(name) for view in views for name in view.layout.fields}
    content |= {
        f.name for f in batch.schema if f.name in chats.COLUMNS and pa.types.is_list(f.type)
    }
    others = batch.select([name for name in batch.schema.names[:-1] if folded(name) not in content])
    others = others if len(rows) == len(batch) else others.take(rows)
    found = {folded(name): _column(name, others[name]) for name in others.schema.names}
    return Rows(len(rows), found, frozenset(content))


def _column(name: str, column: pa.Array) -> Column:
    own, kind = column.drop_null(), column.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        if kind == pa.float32():
            # So that its 0.1 is a CSV file's.
            distinct = own.dictionary_encode()
            own = distinct.dictionary.cast(pa.string()).cast(pa.float64()).take(distinct.indices)
        values = as_numpy(own.cast(pa.float64(), safe=False))
        values = values[np.isfinite(values)]
        return Column(name, {"number": len(values)} if len(values) else {}, Histogram.of(values))
    if kind in (pa.string(), pa.bool_()):
        values, counts = pc.value_counts(own.cast(pa.string())).flatten()
        return _spelt_column(name, values, as_numpy(counts))
    return Column(
        name, {"time" if pa.types.is_temporal(kind) else "nested": len(own)} if len(own) else {}
    )


def _spelt_column(name: str, values: pa.Array, counts: Array) -> Column:
    """By what its values spell, so that a CSV file and a table of the same rows are alike."""
    numbers = np.full(len(values), np.nan)
    data, bounds = byte_spans(values)
    # Most words show by their first letter that they are only words.
    odd = np.isin(np.append(data, np.uint8(0))[bounds[:-1]], ODD_STARTS)
    is_number = matching(values, rf"(?i){cells.NUMBER}", odd)
    numbers[is_number] = as_numpy(cells.parsed(values.filter(is_number), pa.float64()))
    sizes = as_numpy(pc.utf8_length(values))
    present = ~as_numpy(pc.is_in(values, cells.NO_VALUES)) & (np.isfinite(numbers) | ~is_number)
    sorts = {
        "number": is_number,
        "time": matching(values, ISO_TIME, odd),
        "nested": matching(values, r'^(?:\{"|\[["\[{\d-]|\[\]$|\{\}$)', odd),
    }
    sorts["text"] = ~np.logical_or.reduce([*sorts.values()])
    values = pc.if_else(
        matching(values, "^(?:True|TRUE|False|FALSE)$", odd), pc.ascii_lower(values), values
    )
    are_short = sizes.max(initial=0) <= LONGEST_VALUE
    return Column(
        name,
        {
            sort: int(counts[own & present].sum())
            for sort, own in sorts.items()
            if (own & present).any()
        },
        Histogram.of(numbers[is_number & present], counts[is_number & present]),
        Categories.of(values.filter(present), counts[present], are_short),
        Histogram.of(sizes[present], counts[present]),
    )


def text_described(rows: staged.Rows, weight: int) -> Text:
    """Each row of the sample stands for `weight`."""
    if not len(rows) or not len((content := rows.content).texts):
        return Text()
    said = content.roles != Role.SYSTEM
    sizes = as_numpy(pc.utf8_length(content.texts).fill_null(0))
    answers = content.total(sizes * (content.roles == Role.ASSISTANT))[content.is_chat]
    openings = pc.utf8_slice_codeunits(content.texts, 0, SAMPLED_CHARACTERS).fill_null("")
    texts = [""] * len(rows)
    for row, opening in zip(
        content.owners[said].tolist(), openings.filter(said).to_pylist(), strict=True
    ):
        texts[row] += f"{opening}\n" * (len(texts[row]) < 2 * SAMPLED_CHARACTERS)
    found = (
        Counter(language_of(text)[0] for text in texts),
        Counter(KINDS.take(rows.kinds).to_pylist()),
        Counter(chain.from_iterable(map(terms_of, texts))),
    )
    languages, kinds, terms = ({k: float(n * weight) for k, n in own.items()} for own in found)
    lengths = (
        Histogram.of(own, np.full(len(own), weight))
        for own in (content.total(sizes * said), answers)
    )
    return Text(len(rows) * weight, len(rows) * weight**2, languages, kinds, terms, *lengths)


def terms_of(text: str) -> set[str]:
    pairs = CHINESE_PAIR.findall(text) if max(text, default="") >= "\u3400" else ()
    return {*WORD.findall(text.lower()), *pairs}
