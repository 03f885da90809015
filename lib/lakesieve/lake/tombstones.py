"""What a lake has forgotten, as hashes by which a run knows those rows again."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.digests import digests, hex_text
from lakesieve.kernels.jit import Array, U, mixed
from lakesieve.kernels.patterns import leaves
from lakesieve.lake import stored
from lakesieve.lake.folder import Lake
from lakesieve.lake.tables import TOMBSTONES
from lakesieve.records import columns, display, groups
from lakesieve.records.content import Content
from lakesieve.records.options import Reading
from lakesieve.stages.kinds import REPEAT

KINDS = ID, TEXT, SOURCE, GROUP, ROW = ("id", "text", "source", "group", "row")
# Not a hash: the folder of an export that held some of the rows.
EXPORT = "export"
# Other people say "Thank you!" too.
LEAST_BYTES = 40
OCCURRENCE = r"^([0-9a-f]{32})(?:-\d+)+$"


def marks(kind: str, values: pa.Array | Iterable[str]) -> Array:
    """Zero for a null."""
    texts = values if isinstance(values, pa.Array) else pa.array(values, pa.string())
    hashes = mixed(digests(texts)[:, 0] + U(KINDS.index(kind) + 1)) * as_numpy(texts.is_valid())
    found: Array = hashes.view(np.int64)
    return found


def record_marks(ids: pa.Array) -> Array:
    """The same for a record's occurrences and for a mix's repeats."""
    plain = pc.replace_substring_regex(ids, rf"(?:{REPEAT}\d+(?:-\d+)*)+$", "")
    return marks(ID, pc.replace_substring_regex(plain, OCCURRENCE, r"\1"))


def row_marks(ids: pa.Array, batch: pa.RecordBatch, content: Content) -> Array:
    """Of an id with its content: another source may give the same id to another row."""
    records = hex_text(record_marks(ids)[:, None])
    return marks(
        ROW, pc.binary_join_element_wise(records, display.content_hashes(batch, content), "")
    )


def text_marks(content: Content) -> Array:
    texts = display.said(content, with_system=False)
    found: Array = marks(TEXT, texts) * (as_numpy(pc.binary_length(texts)) >= LEAST_BYTES)
    return found


@dataclass(frozen=True)
class Tombstones:
    # Sorted.
    hashes: Array
    group_columns: tuple[str, ...] = ()

    @classmethod
    def of(cls, lake: Lake) -> "Tombstones | None":
        table = stored.read(lake, TOMBSTONES, f"kind != '{EXPORT}'")
        names = table["name"].drop_null().unique().to_pylist()
        return cls(np.unique(as_numpy(table["hash"])), tuple(names)) if len(table) else None

    def hold(self, hashes: Array) -> Array:
        if not len(self.hashes):
            return np.zeros(len(hashes), bool)
        found: Array = (
            self.hashes[np.searchsorted(self.hashes, hashes) % len(self.hashes)] == hashes
        )
        return found

    def hold_groups(self, batch: pa.RecordBatch) -> Array:
        found = np.zeros(len(batch), bool)
        for name in (own for own in self.group_columns if columns.find(batch.schema, own)):
            keys = groups.of_rows(batch, Reading.model_construct(group=(name,)), strict=False)
            for values, owners in leaves(keys, np.arange(len(batch))):
                found[owners[self.hold(marks(GROUP, values))]] = True
        return found
