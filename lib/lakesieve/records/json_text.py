"""JSON values to and from text, without changing them."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from lakesieve.kernels.jit import Array
from lakesieve.kernels.patterns import matching
from lakesieve.records.problems import MAX_NESTING, UnreadableError, decoded, too_deep

Raw = msgspec.Raw
_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode
_encode_lines = msgspec.json.Encoder().encode_lines
canonical = msgspec.json.Encoder(order="sorted").encode
# Python and pandas write NaN and Infinity, which are not JSON. As `Raw` they go back as they came.
LENIENT = json.JSONDecoder(
    parse_constant=Raw,
    parse_float=lambda text: Raw(text) if math.isinf(float(text)) else float(text),
)
GAP = re.compile(r"[\s,]*")
SPACINGS = range(4)


def dumps(value: Any) -> str:
    return _encode(value).decode()


def lines(values: list[Any]) -> bytes:
    """JSON Lines. NaN and Infinity go out as they came in, where the encoder would write null."""
    text = _encode_lines(values)
    return _encode_lines([*map(_with_constants, values)]) if b"null" in text else text


def line(value: Any) -> str:
    return lines([value])[:-1].decode()


def _with_constants(value: Any) -> Any:
    if type(value) is dict:
        return {key: _with_constants(member) for key, member in value.items()}
    if type(value) in (list, tuple):
        return [*map(_with_constants, value)]
    return Raw(json.dumps(value)) if type(value) is float and not math.isfinite(value) else value


def spelt(value: Any, spacing: int) -> str:
    """JSON text in one of the usual `SPACINGS`, for JSON that was nested in a string."""
    separators = (", ", ": ") if spacing & 1 else (",", ":")
    return json.dumps(value, separators=separators, ensure_ascii=spacing > 1, default=as_float)


def as_float(value: Raw) -> float:
    return float(bytes(value))


def loads(text: str | bytes) -> Any:
    try:
        return _decode(text)
    except (msgspec.DecodeError, UnicodeError):
        pass
    except RecursionError:
        raise too_deep() from None
    try:
        return LENIENT.decode(decoded(text) if isinstance(text, bytes) else text)
    except ValueError as error:
        raise broken(error) from None
    except RecursionError:
        raise too_deep() from None


def broken(error: ValueError, offset: int = 0) -> UnreadableError:
    if isinstance(error, json.JSONDecodeError):
        detail = f"{error.msg.removesuffix(' at')} at character {error.pos - offset + 1}"
        return UnreadableError("broken_json", detail)
    return UnreadableError("broken_json", "a number is too long")


def structure(text: str) -> Any:
    """The object or list that a string spells, or None if it spells neither."""
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        return loads(text)
    except UnreadableError:
        return None


def check_nesting(value: Any) -> None:
    level = [value]
    for _ in range(MAX_NESTING):
        children = (c for v in level for c in (v.values() if type(v) is dict else v))
        level = [child for child in children if type(child) in (dict, list)]
        if not level:
            return
    raise too_deep()


def spellings(text: str) -> Iterator[Raw]:
    """Each member of a list that `dumps` wrote, as it stands there."""
    at = 1
    while at < len(text) - 1:
        end = LENIENT.raw_decode(text, at := GAP.match(text, at).end())[1]  # type: ignore[union-attr]
        yield Raw(text[at:end])
        at = GAP.match(text, end).end()  # type: ignore[union-attr]


def members(texts: pa.Array, owners: Array) -> tuple[pa.Array, Array]:
    """The texts with each one that spells a JSON list replaced by its members, and their owners."""
    is_list = matching(texts, r'^\s*\[(?:\s*["\d].*)?\]\s*$')
    if not is_list.any():
        return texts, owners
    spelt = texts.filter(is_list).to_pylist()
    lists = [[text] if (own := structure(text)) is None else own for text in spelt]
    flat = [m if m is None or type(m) is str else dumps(m) for own in lists for m in own]
    inner = np.repeat(owners[is_list], [*map(len, lists)])
    both = pa.concat_arrays([texts.filter(~is_list), pa.array(flat, pa.string())])
    return both, np.concatenate([owners[~is_list], inner])
