"""The texts of a batch, grouped in the ways that leaks are looked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakesieve.kernels.buffers import as_numpy, byte_spans, frozen, offsets_of
from lakesieve.kernels.fingerprints import part_hashes
from lakesieve.kernels.hyphens import unhyphenated
from lakesieve.kernels.jit import Array
from lakesieve.kernels.overlaps import Haystack
from lakesieve.kernels.patterns import leaves
from lakesieve.kernels.shingles import ANSWER, PROMPT, WIDTH, Segments, shingles
from lakesieve.kernels.tokens import Tokens, token_starts, tokenize
from lakesieve.records import columns, layouts
from lakesieve.records.content import SYSTEM, views_of
from lakesieve.stages.rows import Rows

# In place of a part: a field beside a chat's turns that holds its options, or other content.
OPTION, FIELD = -2, -3
QUOTED_CHARACTERS = 300


def segments_of(owners: Array, chosen: Array, count: int) -> Segments:
    """The chosen texts, by number, as the one part of each owner."""
    order = chosen[np.argsort(owners[chosen], kind="stable")]
    sizes = np.bincount(owners[order], minlength=count)
    return Segments(offsets_of(sizes), frozen(order), frozen(np.zeros(len(order), np.int64)))


@dataclass(frozen=True)
class Texts:
    rows: int
    texts: pa.Array
    tokens: Tokens
    owners: Array
    parts: Array

    @classmethod
    def of(cls, rows: Rows) -> "Texts":
        content = rows.content
        own = cls(
            len(rows), content.texts, unhyphenated(rows.tokens), content.owners, content.parts
        )
        fields = list(_fields(rows))
        if not fields:
            return own
        texts, owners, parts = zip(*fields, strict=True)
        more = unhyphenated(tokenize(pa.concat_arrays(texts)))
        tokens = Tokens(
            frozen(np.concatenate([own.tokens.hashes, more.hashes])),
            frozen(np.concatenate([own.tokens.offsets, more.offsets[1:] + own.tokens.offsets[-1]])),
        )
        owners, parts = np.concatenate([own.owners, *owners]), np.concatenate([own.parts, *parts])
        return cls(own.rows, pa.concat_arrays([own.texts, *texts]), tokens, owners, parts)

    @cached_property
    def sizes(self) -> Array:
        return np.diff(self.tokens.offsets)

    @cached_property
    def is_question(self) -> Array:
        """The prompts, or the document. A chat that has no prompt is all question."""
        asks = self.total(self.sizes * (self.parts == PROMPT))[self.owners] > 0
        return np.where(asks, self.parts == PROMPT, self.parts > SYSTEM) & (self.sizes > 0)

    @cached_property
    def is_answer(self) -> Array:
        found: Array = (self.parts == ANSWER) & ~self.is_question & (self.sizes > 0)
        return found

    def total(self, values: Array) -> Array:
        return np.bincount(self.owners, values, self.rows)

    def segments(self, chosen: Array) -> Segments:
        return segments_of(self.owners, np.flatnonzero(chosen), self.rows)

    def hashes(self, chosen: Array) -> Array:
        """Of each row's chosen texts; zero if it has none."""
        return frozen(part_hashes(self.tokens, self.segments(chosen))[:, 0])

    def tokens_of(self, chosen: Array) -> Tokens:
        """Each row's chosen texts as one."""
        order = self.segments(chosen).texts
        lists = pa.LargeListArray.from_arrays(self.tokens.offsets, self.tokens.hashes)
        sizes = self.total(self.sizes * chosen).astype(np.int64)
        return Tokens(as_numpy(lists.take(order).flatten()), offsets_of(sizes))

    @cached_property
    def _in_order(self) -> tuple[Segments, Array]:
        """Every text, each row's questions first, and where each one's shingles start."""
        segments = segments_of(self.owners, np.argsort(~self.is_question, kind="stable"), self.rows)
        sizes = self.sizes[segments.texts]
        return segments, offsets_of(np.maximum(sizes - WIDTH + 1, sizes > 0))

    @cached_property
    def haystack(self) -> Haystack:
        segments, places = self._in_order
        questions = segments.starts[:-1] + self.total(self.is_question).astype(np.int64)
        bounds = frozen(places[segments.starts]), frozen(places[questions])
        return Haystack(shingles(self.tokens, segments)[0], *bounds, self.hashes(self.is_question))

    def passages(self, first: Array, last: Array) -> list[str]:
        """From one shingle of the haystack to another, or to the end of the first one's text."""
        segments, places = self._in_order
        place = np.searchsorted(places, first, "right") - 1
        numbers, which = np.unique(segments.texts[place], return_inverse=True)
        own = self.texts.take(numbers)
        (data, bounds), (starts, offsets) = byte_spans(own), unhyphenated(*token_starts(own))
        starts = starts.view(np.int64)
        opening = offsets[which] + first - places[place]
        after = opening + last - first + WIDTH
        ends = np.where(
            after < offsets[which + 1], starts.take(after, mode="clip"), bounds[which + 1]
        )
        begins = np.where(opening == offsets[which], bounds[which], starts[opening])
        return [
            _shortened(data[start : min(end, start + 4 * QUOTED_CHARACTERS + 4)].tobytes())
            for start, end in zip(begins.tolist(), ends.tolist(), strict=True)
        ]

    def openings(self, numbers: Array) -> list[str]:
        cut = pc.utf8_slice_codeunits(self.texts.take(numbers), 0, QUOTED_CHARACTERS + 1)
        return [_shortened(text.encode()) for text in cut.to_pylist()]


def _shortened(raw: bytes) -> str:
    text = raw.decode(errors="ignore")
    return text[:QUOTED_CHARACTERS].strip() + "…" * (len(text) > QUOTED_CHARACTERS)


def _fields(rows: Rows) -> Sequence[tuple[pa.Array, Array, Array]]:
    """The texts of content fields that are not turns: options, passages, reasoning."""
    found = []
    names = [name for name in rows.batch.schema.names if layouts.folded(name) in layouts.CONTEXT]
    for view, places in views_of(rows.batch, rows.options)[0].items() if names else ():
        taken = {columns.find(rows.batch.schema, name) for name in view.layout.fields}
        for name in (name for name in names if name not in taken):
            part = OPTION if layouts.folded(name) in layouts.OPTIONS else FIELD
            if part == OPTION or not view.layout.text:
                for values, owners in leaves(rows.batch[name].take(places), places):
                    if values.type != pa.binary():
                        found.append((values.cast(pa.string()), owners, np.full(len(owners), part)))
    return found
