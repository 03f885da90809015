"""Text to token hashes, in one pass over Arrow's UTF-8 buffer."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lakesieve.kernels.alphabet import (
    DIGIT,
    GAP,
    LETTER,
    MARK,
    OPERATOR,
    SOLO,
    STEP,
    TABLE_SIZE,
    UNSURE,
    alphabet,
    kind_of,
)
from lakesieve.kernels.buffers import byte_spans, frozen, words
from lakesieve.kernels.jit import Array, U, kernel, mix

SPACE, BANG, QUOTE, OPEN, CLOSE, DOT, COLON, EQUALS, SQUARE, END_SQUARE = b" !'().:=[]"
AFTER_FACTORIAL = tuple(b"?.=+*/)")

# By 8 * last kind + this kind: does a token start, a mask of what stays, and a new token's seed.
_LAST, _KIND = np.divmod(np.arange(64, dtype=np.uint64), U(8))
STARTS = ((_KIND != GAP) & ((_KIND != _LAST) | (_KIND >= OPERATOR))).astype(np.uint64)
KEEPS = STARTS - U(1)
SEEDS = STARTS * (_KIND & U(3))
BYTE_KINDS = np.array(
    [kind_of(chr(byte)) if byte < 128 else UNSURE for byte in range(256)], np.uint8
)


class Tokens(NamedTuple):
    """The tokens of text n are `hashes[offsets[n]:offsets[n + 1]]`."""

    hashes: Array
    offsets: Array


def tokenize(texts: pa.Array) -> Tokens:
    """Words, numbers, operators and single CJK characters, without case or sentence punctuation."""
    data, bounds = byte_spans(texts)
    hashes = words(bounds[-1] - bounds[0] + 1)
    offsets = np.zeros(len(bounds), np.int64)
    _tokenize(data, bounds, *alphabet(), hashes, offsets, None)
    return Tokens(frozen(hashes[1 : offsets[-1] + 1]), frozen(offsets))


def token_starts(texts: pa.Array) -> tuple[Tokens, Array]:
    """The tokens, and where each one starts among the `byte_spans` of the texts."""
    data, bounds = byte_spans(texts)
    hashes, starts = (words(bounds[-1] - bounds[0] + 2) for _ in range(2))
    offsets = np.zeros(len(bounds), np.int64)
    _tokenize(data, bounds, *alphabet(), hashes, offsets, starts)
    own = slice(1, offsets[-1] + 1)
    return Tokens(frozen(hashes[own]), frozen(offsets)), frozen(starts[own])


@kernel
def code_point(data: Array, at: Any) -> tuple[Any, Any]:
    """The character that starts at `at`, and where the next one starts."""
    lead = U(data[at])
    if lead < U(0x80):
        return lead, at + U(1)
    tail = U(data[at + U(1)]) & U(63)
    if lead < U(0xE0):
        return (lead & U(31)) << U(6) | tail, at + U(2)
    tail = tail << U(6) | U(data[at + U(2)]) & U(63)
    if lead < U(0xF0):
        return (lead & U(15)) << U(12) | tail, at + U(3)
    return (lead & U(7)) << U(18) | tail << U(6) | U(data[at + U(3)]) & U(63), at + U(4)


@kernel
def _tokenize(
    data: Array,
    bounds: Array,
    kinds: Array,
    factors: Array,
    terms: Array,
    hashes: Array,
    offsets: Array,
    starts: Array | None,
) -> None:
    # Slot 0 of `hashes` takes a leading gap. Numba leaves out what concerns `starts` if it is None.
    count, token = U(0), U(0)
    for text in range(len(bounds) - 1):
        start, end = U(bounds[text]), U(bounds[text + 1])
        at, last, first_count = start, U(GAP), count
        while at < end:
            # Plain ASCII gets a loop of its own, small enough to keep its state in registers.
            while at < end:
                code = data[at]
                kind = U(BYTE_KINDS[code])
                if kind >= U(MARK):
                    break
                if starts is not None:
                    starts[count + U(1)] = at
                turn = last * U(8) + kind
                token, count = (
                    _extended(token, turn, factors[code], terms[code]),
                    count + STARTS[turn],
                )
                hashes[count], last, at = token, kind, at + U(1)
            if at == end:
                break
            here = at
            if starts is not None:
                starts[count + U(1)] = at
            wide, at = code_point(data, here)
            if wide >= U(TABLE_SIZE):
                count += U(1)
                hashes[count] = token = mix(wide) << U(2) | U(LETTER)
                last = U(SOLO)
                continue
            kind = U(kinds[wide])
            if kind == U(UNSURE):
                kind = U(_kind_in_context(data, start, here, at, end, wide, last, kinds))
                wide = U(SPACE) if kind == U(GAP) or kind == U(MARK) else wide
            if kind != U(MARK):
                turn = last * U(8) + kind
                token, count = (
                    _extended(token, turn, factors[wide], terms[wide]),
                    count + STARTS[turn],
                )
                hashes[count], last = token, kind
            elif last != U(GAP):
                hashes[count] = token = token * factors[wide] + terms[wide]
        if count == first_count:
            whole = _without_spaces(data, start, end)
            if whole:
                count += U(1)
                hashes[count] = token = whole << U(2) | U(LETTER)
        offsets[text + 1] = count


@kernel
def _extended(token: Any, turn: Any, factor: Any, term: Any) -> Any:
    """Word ends cannot be predicted, so nothing branches on them: each character rewrites the
    newest token's slot, and a gap rewrites it unchanged."""
    return token * (factor & KEEPS[turn]) + (SEEDS[turn] * factor + term)


@kernel
def _without_spaces(data: Array, start: Any, end: Any) -> Any:
    """Text that is all punctuation becomes one token, so that "?" is not "..."."""
    value = U(0)
    for byte in data[start:end]:
        if byte > SPACE:
            value = value * U(STEP) + U(byte)
    return value


@kernel
def _kind_in_context(
    data: Array, start: Any, here: Any, after: Any, end: Any, code: Any, last: Any, kinds: Array
) -> int:
    """Tell 3.14, x[1:], != and f'(x) from the same marks in a sentence."""
    before = data[here - U(1)] if here > start else SPACE
    following = data[after] if after < end else SPACE
    next_kind = kinds[following] if following < 128 else GAP
    if code == DOT:
        return DIGIT if next_kind == DIGIT and last != LETTER and before != DOT else GAP
    if code == COLON:
        sliced = before == SQUARE or following in (END_SQUARE, EQUALS)
        return OPERATOR if sliced or (last == DIGIT and next_kind == DIGIT) else GAP
    if code == BANG:
        negates = last in (GAP, OPERATOR) and (next_kind == LETTER or following == OPEN)
        spaced = data[after + U(1)] if following == SPACE and after + U(1) < end else following
        factorial = (last == DIGIT or before == CLOSE) and spaced in AFTER_FACTORIAL
        return OPERATOR if following == EQUALS or negates or factorial else GAP
    if last == LETTER and code == QUOTE and following == OPEN:
        return OPERATOR
    # The apostrophe in "don't" joins, as if it were not there. Full-width marks end up here too.
    apostrophe = code == QUOTE or code == 0x2019
    return MARK if apostrophe and last == LETTER and next_kind == LETTER else GAP
