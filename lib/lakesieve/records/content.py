"""What a batch of rows says, whatever their layout: the one view that checks work on."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakesieve.kernels import shingles
from lakesieve.kernels.buffers import as_numpy, frozen, offsets_of
from lakesieve.kernels.digests import digests
from lakesieve.kernels.fingerprints import part_hashes
from lakesieve.kernels.jit import Array, U, mixed
from lakesieve.kernels.shingles import Segments
from lakesieve.kernels.tokens import tokenize
from lakesieve.records import chats, columns, json_text, layouts
from lakesieve.records.calls import canonical_calls
from lakesieve.records.layouts import Layout
from lakesieve.records.options import Reading
from lakesieve.records.problems import UnreadableError
from lakesieve.records.turns import MESSAGES

# A system prompt is text of the row, but in none of the parts that are compared.
SYSTEM = -1
NOTHING = pa.array(["", "[]"])


class View(NamedTuple):
    """Where some rows keep their text: `layout` names columns, unless they hold `messages`."""

    layout: Layout
    stored: bool


@dataclass
class Content:
    is_chat: Array
    # Hashes, zero where there is nothing: of the label, of tool calls, and of the system prompt,
    # tool list and attachments.
    label: Array
    calls: Array
    context: Array
    problems: dict[int, UnreadableError] = field(default_factory=dict)
    # Every text, the row that it belongs to, and its part.
    texts: pa.Array = None
    owners: Array = field(init=False)
    parts: Array = field(init=False)

    @property
    def segments(self) -> Segments:
        compared = np.flatnonzero(self.parts != SYSTEM)
        places = self.owners[compared] * shingles.PARTS + self.parts[compared]
        order = compared[np.argsort(places, kind="stable")]
        sizes = np.bincount(self.owners[order], minlength=len(self.is_chat))
        return Segments(offsets_of(sizes), frozen(order), frozen(self.parts[order]))


class _Piece(NamedTuple):
    texts: pa.Array
    owners: Array
    parts: Array


def views_of(batch: pa.RecordBatch, options: Reading) -> tuple[dict[View, Array], Array]:
    """The rows of each view, and each row's hash of attachments."""
    shapes = batch["_shape"].dictionary_encode()
    numbers: dict[View, int] = {}
    parsed = [json_text.loads(text) for text in shapes.dictionary.to_pylist()]
    views = [numbers.setdefault(_view(shape, options), len(numbers)) for shape in parsed]
    media = np.array([int(shape.get("media", "0"), 16) for shape in parsed], np.uint64)
    indices = as_numpy(shapes.indices)
    of_row = np.array(views, np.int64)[indices]
    return {view: np.flatnonzero(of_row == n) for view, n in numbers.items()}, media[indices]


def _view(shape: dict[str, Any], options: Reading) -> View:
    label = options.label or shape.get("label")
    text = options.text or tuple(shape.get("text", ()))
    chat = () if text else tuple(map(tuple, shape.get("chat_columns", ())))
    return View(Layout("", chat, text, label), stored=not text and not chat)


def content_of(batch: pa.RecordBatch, options: Reading) -> Content:
    views, media = views_of(batch, options)
    label, calls = np.zeros((2, batch.num_rows), np.uint64)
    content = Content(np.zeros(batch.num_rows, bool), label, calls, media)
    pieces = [_Piece(pa.array([], pa.string()), np.empty(0, np.int64), np.empty(0, np.int64))]
    for view, rows in views.items():
        own = batch if len(rows) == batch.num_rows else batch.take(rows)
        if name := view.layout.label and columns.find(own.schema, view.layout.label):
            content.label[rows] = _value_hashes(own[name])
        if view.layout.text:
            pieces += _document_pieces(own, view.layout, rows)
        else:
            pieces += _chat_pieces(own, view, rows, content)
    texts = [piece.texts for piece in pieces if len(piece.texts)] or [pieces[0].texts]
    content.texts = texts[0] if len(texts) == 1 else pa.concat_arrays(texts)
    content.owners = np.concatenate([piece.owners for piece in pieces])
    content.parts = np.concatenate([piece.parts for piece in pieces])
    return content


def _value_hashes(column: pa.Array) -> Array:
    """The same for 1 in JSON and "1" in CSV."""
    plain = pa.types.is_nested(column.type) or column.type == pa.binary()
    return digests(column if plain else column.cast(pa.string()))[:, 0]


def _document_pieces(batch: pa.RecordBatch, layout: Layout, rows: Array) -> list[_Piece]:
    names = filter(None, (columns.find(batch.schema, name) for name in layout.text))
    parts = np.full(len(rows), shingles.PROMPT)
    return [_Piece(columns.as_text(batch, name), rows, parts) for name in names]


def _chat_pieces(batch: pa.RecordBatch, view: View, rows: Array, content: Content) -> list[_Piece]:
    content.is_chat[rows] = True
    for name in filter(None, (columns.find(batch.schema, name) for name in layouts.CONTEXT)):
        filled = ~np.isin(hashes := _value_hashes(batch[name]), _value_hashes(NOTHING))
        content.context[rows] += hashes * filled
    if view.stored:
        lists = {name: batch[name] for name in chats.COLUMNS if name in batch.schema.names}
    else:
        lists = _converted(batch, view.layout, rows, content)
    paired = (
        as_numpy(lists["chosen"].is_valid()) if "chosen" in lists else np.zeros(len(rows), bool)
    )
    pieces = []
    for name, messages in lists.items():
        pieces += _message_pieces(name, messages, rows, paired, content)
    return pieces


def fields_of(batch: pa.RecordBatch, layout: Layout) -> list[dict[str, Any]]:
    names = {name: columns.find(batch.schema, name) for name in layout.fields}
    found = {name: batch[column] for name, column in names.items() if column}
    return pa.record_batch(found).to_pylist()  # type: ignore[no-any-return]


def _converted(
    batch: pa.RecordBatch, layout: Layout, rows: Array, content: Content
) -> dict[str, pa.Array]:
    """A table keeps its own columns, so its conversations are read anew for each view."""
    sides = tuple(pair for pair in layout.chat if pair[0] in ("system", "chosen", "rejected"))
    is_pair, whole = "chosen" in dict(sides), Layout(layout.name, sides)
    read: list[tuple[Any, ...]] = []
    for row, record in zip(rows.tolist(), fields_of(batch, layout), strict=True):
        try:
            own = whole if is_pair and chats.holds_prompt(record, layout) else layout
            chat = chats.read_chat(record, own)
        except UnreadableError as problem:
            content.problems[row] = problem
            read.append((None, None, None))
        else:
            read.append(chat)
            content.context[row : row + 1] += U(int(chat.form.get("media", "0"), 16))
    return {
        name: pa.array([chat[at] for chat in read], MESSAGES)
        for at, name in enumerate(chats.COLUMNS if is_pair else chats.COLUMNS[:1])
    }


def _message_pieces(
    column: str, messages: pa.Array, rows: Array, paired: Array, content: Content
) -> list[_Piece]:
    role, text, calls = messages.flatten().flatten()
    local = as_numpy(pc.list_parent_indices(messages))
    owners, place = rows[local], np.arange(len(local))
    is_system, is_answer = (as_numpy(pc.equal(role, name)) for name in ("system", "assistant"))
    parts = np.where(is_system, SYSTEM, shingles.PROMPT)
    if column == "messages":
        last_answer = np.full(len(rows), -1)
        last_answer[local[is_answer]] = place[is_answer]
        parts[is_answer] = shingles.EARLIER_ANSWERS
        parts[(place == last_answer[local]) & ~paired[local]] = shingles.ANSWER
    else:
        parts[:] = shingles.ANSWER if column == "chosen" else shingles.REJECTED
    if is_system.any():
        np.add.at(content.context, owners[is_system], _prompt_hashes(text.filter(is_system)))
    pieces = [_Piece(text, owners, parts)]
    if calls.null_count < len(calls):
        calling = as_numpy(calls.is_valid())
        spelt = pa.array([canonical_calls(text) for text in calls.drop_null().to_pylist()])
        np.add.at(
            content.calls, owners[calling], mixed(digests(spelt)[:, 0] + parts[calling].astype(U))
        )
        pieces.append(_Piece(spelt, owners[calling], parts[calling]))
    return pieces


def _prompt_hashes(texts: pa.Array) -> Array:
    """Of system prompts, by their tokens; an empty one counts as none."""
    distinct = texts.fill_null("").dictionary_encode()
    tokens = tokenize(distinct.dictionary)
    each = np.arange(len(distinct.dictionary) + 1)
    own = Segments(frozen(each), frozen(each[:-1]), frozen(each[:-1] * 0))
    return part_hashes(tokens, own)[:, 0][as_numpy(distinct.indices)]
