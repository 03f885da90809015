"""The texts of a batch, grouped in the ways that leaks are looked for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakesieve.kernels.buffers import as_numpy, byte_spans, frozen, offsets_of
from lakesieve.kernels.fingerprints import part_hashes
from lakesieve.kernels.hyphens import unhyphenated
from lakesieve.kernels.jit import Array
from lakesieve.kernels.overlaps import Haystack
from lakesieve.kernels.patterns import leaves, matching
from lakesieve.kernels.shingles import ANSWER, PROMPT, WIDTH, Segments, shingles
from lakesieve.kernels.tokens import Tokens, token_starts, tokenize
from lakesieve.records import chats, columns, json_text, layouts
from lakesieve.records.content import SYSTEM, views_of
from lakesieve.stages.rows import Rows

# In place of a part, for other fields than the content: options, workings, and any other prose.
OPTION, WORKING, FIELD = -2, -3, -4
WORKINGS = (*layouts.TURN_CONTEXT, *layouts.ANSWERS, "_shape", "test", "tests", "answers")
# Five words, or eight bytes of a script that has no spaces.
PROSE = r"(?:\S+\s+){4}\S|[^\x00-\x7f]{8}"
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
    is_chat: Array

    @classmethod
    def of(cls, rows: Rows) -> "Texts":
        content, tokens = rows.content, unhyphenated(rows.tokens)
        own = cls(len(rows), content.texts, tokens, content.owners, content.parts, content.is_chat)
        return own.with_fields(list(_fields(rows)))

    def with_fields(self, fields: Sequence[tuple[pa.Array, Array, Array]]) -> "Texts":
        """With more texts, each given with its row and its part."""
        if not any(len(owners) for _, owners, _ in fields):
            return self
        texts, owners, parts = zip(*fields, strict=True)
        own, more = self.tokens, unhyphenated(tokenize(pa.concat_arrays(texts)))
        tokens = Tokens(
            frozen(np.concatenate([own.hashes, more.hashes])),
            frozen(np.concatenate([own.offsets, more.offsets[1:] + own.offsets[-1]])),
        )
        return replace(
            self,
            texts=pa.concat_arrays([self.texts, *texts]),
            tokens=tokens,
            owners=np.concatenate([self.owners, *owners]),
            parts=np.concatenate([self.parts, *parts]),
        )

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


def _fields(rows: Rows) -> Iterator[tuple[pa.Array, Array, Array]]:
    batch = rows.batch
    for view, places in views_of(batch, rows.options)[0].items():
        taken = {columns.find(batch.schema, name) for name in view.layout.fields}
        taken |= set(chats.COLUMNS if view.stored else ())
        for name in (name for name in batch.schema.names if name not in taken):
            own = batch[name] if len(places) == len(batch) else batch[name].take(places)
            for values, owners in leaves(own, places):
                yield from _field(layouts.folded(name), values, owners)


def _field(name: str, values: pa.Array, owners: Array) -> Iterator[tuple[pa.Array, Array, Array]]:
    part = OPTION if name in layouts.OPTIONS else WORKING if name in WORKINGS else FIELD
    if part == OPTION and values.type != pa.binary():
        values, owners = json_text.members(values.cast(pa.string()), owners)
    elif values.type != pa.string():
        return
    elif name == "_shape":
        # It holds what a turn has beside its content, such as its reasoning.
        chosen = as_numpy(pc.match_substring(values, '"media"'))
        values, owners = values.filter(chosen), owners[chosen]
    else:
        chosen = matching(values, PROSE)
        values, owners = values.filter(chosen), owners[chosen]
    # A nested value is stored as JSON text, where a line break would join two words.
    yield pc.replace_substring_regex(values, r'\\[nrt"]', " "), owners, np.full(len(owners), part)
