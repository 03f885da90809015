"""What a batch of rows says, whatever their layout: the one view that checks work on."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakesieve.kernels import shingles
from lakesieve.kernels.buffers import as_numpy, frozen, offsets_of
from lakesieve.kernels.digests import digests
from lakesieve.kernels.fingerprints import text_hashes
from lakesieve.kernels.jit import Array, U, mixed
from lakesieve.kernels.shingles import Segments
from lakesieve.records import chats, columns, json_text, layouts
from lakesieve.records.calls import canonical_calls
from lakesieve.records.layouts import Layout
from lakesieve.records.options import Reading
from lakesieve.records.problems import UnreadableError
from lakesieve.records.turns import MESSAGES

# A system prompt is text of the row, but in none of the parts that are compared.
SYSTEM = -1
NOTHING = pa.array(["", "[]"])


class Role(IntEnum):
    """Who says a text. A turn's tool calls are a text of their own."""

    SYSTEM = 0
    USER = 1
    ASSISTANT = 2
    TOOL = 3
    CALL = 4
    DOCUMENT = 5


ROLE_NAMES = pa.array(["system", "user", "assistant", "tool"])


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
    roles: Array = field(init=False)
    # Whether a text is one of `messages`, in their order, and whether its turn calls a tool.
    is_turn: Array = field(init=False)
    is_calling: Array = field(init=False)
    label_texts: pa.Array = None

    def total(self, values: Array) -> Array:
        """For each row, the sum of a figure over its texts."""
        return np.bincount(self.owners, values, len(self.is_chat))

    def having(self, chosen: Array) -> Array:
        """Which rows have one of the chosen texts."""
        return np.bincount(self.owners[chosen], minlength=len(self.is_chat)) > 0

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
    # Each of these is an array, or one value for all the texts.
    parts: Any
    roles: Any
    is_turn: Any = False
    is_calling: Any = False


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
    pieces = [_Piece(pa.array([], pa.string()), np.empty(0, np.int64), 0, 0)]
    labels = np.full(batch.num_rows, None, object)
    for view, rows in views.items():
        own = batch if len(rows) == batch.num_rows else batch.take(rows)
        if name := view.layout.label and columns.find(own.schema, view.layout.label):
            content.label[rows], labels[rows] = _value_hashes(own[name]), _as_labels(own[name])
        if view.layout.text:
            pieces += _document_pieces(own, view.layout, rows)
        else:
            pieces += _chat_pieces(own, view, rows, content)
    if name := options.image and columns.find(batch.schema, options.image):
        # One caption may well fit two pictures.
        content.context = content.context + _value_hashes(batch[name])
    texts = [piece.texts for piece in pieces if len(piece.texts)] or [pieces[0].texts]
    content.texts = texts[0] if len(texts) == 1 else pa.concat_arrays(texts)
    for name in _Piece._fields[1:]:
        each = [np.broadcast_to(getattr(piece, name), len(piece.texts)) for piece in pieces]
        setattr(content, name, np.concatenate(each))
    content.label_texts = pa.array(labels, pa.string())
    return content


def _as_labels(column: pa.Array) -> Array:
    if pa.types.is_nested(column.type) or column.type == pa.binary():
        column = pa.array([v if v is None else json_text.dumps(v) for v in column.to_pylist()])
    text = pc.utf8_slice_codeunits(column.cast(pa.string()), 0, 200)
    is_float = pa.types.is_floating(column.type)
    return as_numpy(pc.if_else(pc.is_nan(column), None, text) if is_float else text)


def _value_hashes(column: pa.Array) -> Array:
    """The same for 1 in JSON and "1" in CSV."""
    plain = pa.types.is_nested(column.type) or column.type == pa.binary()
    return digests(column if plain else column.cast(pa.string()))[:, 0]


def _document_pieces(batch: pa.RecordBatch, layout: Layout, rows: Array) -> list[_Piece]:
    names = filter(None, (columns.find(batch.schema, name) for name in layout.text))
    return [
        _Piece(columns.as_text(batch, name), rows, shingles.PROMPT, Role.DOCUMENT) for name in names
    ]


def _chat_pieces(batch: pa.RecordBatch, view: View, rows: Array, content: Content) -> list[_Piece]:
    content.is_chat[rows] = True
    for name in batch.schema.names:
        if layouts.folded(name) in layouts.CONTEXT and name not in view.layout.fields:
            filled = ~np.isin(hashes := _value_hashes(batch[name]), [0, *_value_hashes(NOTHING)])
            named = mixed(hashes + U(layouts.CONTEXT.index(layouts.folded(name))))
            content.context[rows] += named * filled
    if view.stored:
        lists = {name: batch[name] for name in chats.COLUMNS if _holds_messages(batch.schema, name)}
    else:
        lists = _converted(batch, view.layout, rows, content)
    paired = (
        as_numpy(lists["chosen"].is_valid()) if "chosen" in lists else np.zeros(len(rows), bool)
    )
    pieces = []
    for name, messages in lists.items():
        pieces += _message_pieces(name, messages, rows, paired, content)
    return pieces


def _holds_messages(schema: pa.Schema, name: str) -> bool:
    kind = schema.field(name).type if name in schema.names else None
    turn = kind.value_type if kind and pa.types.is_list(kind) else None
    return isinstance(turn, pa.StructType) and turn.get_field_index("tool_calls") >= 0


def _fields_of(batch: pa.RecordBatch, layout: Layout) -> list[dict[str, Any]]:
    names = {name: columns.find(batch.schema, name) for name in layout.fields}
    found = {name: batch[column] for name, column in names.items() if column}
    return pa.record_batch(found).to_pylist()  # type: ignore[no-any-return]


def _converted(
    batch: pa.RecordBatch, layout: Layout, rows: Array, content: Content
) -> dict[str, pa.Array]:
    """A table keeps its own columns, so its conversations are read anew for each view."""
    is_pair = "chosen" in dict(layout.chat)
    read: list[tuple[Any, ...]] = []
    for row, record in zip(rows.tolist(), _fields_of(batch, layout), strict=True):
        try:
            chat = chats.read_chat(record, chats.layout_for(record, layout))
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
    turns = pa.RecordBatch.from_struct_array(messages.flatten())
    role, text, calls = (turns[field.name] for field in MESSAGES.value_type)
    local = as_numpy(pc.list_parent_indices(messages))
    owners, place = rows[local], np.arange(len(local))
    roles, calling = as_numpy(pc.index_in(role, ROLE_NAMES)), as_numpy(calls.is_valid())
    is_system, is_answer = roles == Role.SYSTEM, roles == Role.ASSISTANT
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
    pieces = [_Piece(text, owners, parts, roles, column == "messages", calling)]
    if calling.any():
        spelt = pa.array([canonical_calls(text) for text in calls.drop_null().to_pylist()])
        np.add.at(
            content.calls, owners[calling], mixed(digests(spelt)[:, 0] + parts[calling].astype(U))
        )
        pieces.append(_Piece(spelt, owners[calling], parts[calling], Role.CALL))
    return pieces


def _prompt_hashes(texts: pa.Array) -> Array:
    """Of system prompts, by their tokens; an empty one counts as none."""
    distinct = texts.fill_null("").dictionary_encode()
    return text_hashes(distinct.dictionary)[as_numpy(distinct.indices)]
