"""A row as a person reads it, and a hash that changes when that does."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakesieve.kernels import shingles
from lakesieve.kernels.buffers import as_numpy, offsets_of
from lakesieve.kernels.digests import digests, hex_text
from lakesieve.kernels.jit import GOLDEN, Array, U, mixed
from lakesieve.records import cells, chats
from lakesieve.records.content import Content, Role, content_of, views_of
from lakesieve.records.layouts import folded
from lakesieve.records.options import Reading

ENDINGS = {shingles.ANSWER: "chosen", shingles.REJECTED: "rejected"}


class Turn(NamedTuple):
    # A chat's role, `call`, `chosen`, `rejected` or `document`.
    role: str
    text: str


class Shown(NamedTuple):
    turns: list[Turn]
    label: str | None
    # The other columns that have a value.
    fields: dict[str, str]
    source: str | None = None

    @classmethod
    def of_text(cls, text: str, source: str | None = None) -> "Shown":
        return cls([Turn("document", text)], None, {}, source)


def shown(batch: pa.RecordBatch, options: Reading) -> list[Shown]:
    """Of the source's columns and `_shape`."""
    content, stored = content_of(batch, options), batch.drop_columns("_shape").to_pylist()
    texts, labels = content.texts.to_pylist(), content.label_texts.to_pylist()
    found: dict[int, Shown] = {}
    for view, rows in views_of(batch, options)[0].items():
        held = {*map(folded, [*view.layout.fields, view.layout.label or ""])}
        for row in rows.tolist():
            turns = _turns(content, texts, row)
            hidden = held | {*chats.COLUMNS} if turns else {folded(view.layout.label or "")}
            fields = {
                name: str(value)
                for name, value in stored[row].items()
                if value is not None and folded(name) not in hidden
            }
            found[row] = Shown(turns, labels[row], fields)
    return [found[row] for row in range(len(batch))]


def _turns(content: Content, texts: list[str | None], row: int) -> list[Turn]:
    own = np.flatnonzero(content.owners == row).tolist()
    calls = (texts[at] or "" for at in own if content.roles[at] == Role.CALL)
    turns = []
    for at in (at for at in own if content.roles[at] != Role.CALL):
        role = Role(content.roles[at])
        is_ending = role == Role.ASSISTANT and not content.is_turn[at]
        name = ENDINGS[content.parts[at]] if is_ending else role.name.lower()
        turns += [Turn(name, texts[at] or "")] * bool(texts[at] or not content.is_calling[at])
        turns += [Turn("call", next(calls))] if content.is_calling[at] else []
    return turns


def content_hashes(batch: pa.RecordBatch, content: Content) -> pa.Array:
    """Of the texts, tools and label, or of all the values in a row that has no text. They are the
    same in a run and in the lake, where a column may have got a type or another name."""
    order, sizes = _by_row(content)
    places = np.arange(len(order)) - np.repeat(offsets_of(sizes)[:-1], sizes)
    salts = (places * 8 + content.roles[order]).astype(U) * GOLDEN
    totals = content.label + mixed(content.context)
    np.add.at(totals, content.owners[order], mixed(digests(content.texts)[order, 0] + salts))
    if not sizes.all():
        for name in batch.drop_columns("_shape").schema.names:
            totals += digests(_spelt(batch[name]))[:, 0] * (sizes == 0)
    return hex_text(totals[:, None])


def said(content: Content, with_system: bool = True) -> pa.Array:
    """Each row's texts, a line apart."""
    return joined(content, (content.roles != Role.SYSTEM) | with_system)


def joined(content: Content, chosen: Array) -> pa.Array:
    order = _by_row(content)[0]
    order = order[chosen[order]]
    sizes, texts = (
        np.bincount(content.owners[order], minlength=len(content.is_chat)),
        content.texts.take(order),
    )
    lists = pa.ListArray.from_arrays(offsets_of(sizes).astype(np.int32), texts.fill_null(""))
    return pc.binary_join(lists, "\n")


def searchable(batch: pa.RecordBatch, content: Content) -> pa.Array:
    """All that each row says, in lower case."""
    parts, sizes = [said(content), content.label_texts], _by_row(content)[1]
    if not sizes.all():
        plain = (own for own in batch.drop_columns("_shape").columns if _is_plain(own))
        parts += [pc.if_else(sizes == 0, own.cast(pa.string()), None) for own in plain]
    return pc.utf8_lower(pc.binary_join_element_wise(*parts, "\n", null_handling="replace"))


def _by_row(content: Content) -> tuple[Array, Array]:
    sizes = np.bincount(content.owners, minlength=len(content.is_chat))
    return np.argsort(content.owners, kind="stable"), sizes


def _is_plain(column: pa.Array) -> bool:
    return not pa.types.is_nested(column.type) and column.type != pa.binary()


def _spelt(column: pa.Array) -> pa.Array:
    if not _is_plain(column):
        return column
    text = column.cast(pa.string())
    typed = (cells.parsed(text, kind).cast(pa.string()) for kind in cells.TYPES.values())
    spelt = pc.replace_substring_regex(pc.coalesce(*typed, text), "^false$", "0")
    blank = as_numpy(pc.equal(text, "").fill_null(True))
    return pc.if_else(blank, None, pc.replace_substring_regex(spelt, "^true$", "1"))
