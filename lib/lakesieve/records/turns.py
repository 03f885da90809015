"""One turn of a conversation to a stored message and back.

Reading gives the message and a form: all that is needed, beside the message, to undo it.
"""

import textwrap
from collections.abc import Iterator
from typing import Any, TypeGuard

import msgspec
import pyarrow as pa

from lakesieve.records import json_text
from lakesieve.records.json_text import Raw
from lakesieve.records.layouts import TURN_CONTEXT
from lakesieve.records.problems import UnreadableError

# Role, content, and tool calls as the text of a JSON array.
Message = tuple[str, str | None, str | None]
MESSAGES = pa.list_(pa.struct([(name, pa.string()) for name in ("role", "content", "tool_calls")]))

ROLE_KEYS = ("role", "from", "speaker")
CONTENT_KEYS = ("content", "value", "text")
CALL_KEYS = ("tool_calls", "function_call")
CALLING_ROLES = ("function_call", "tool_call")
ROLES = {
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["user", "human", "prompter"], "user"),
    **dict.fromkeys(["assistant", "gpt", "model", "bot", "ai", *CALLING_ROLES], "assistant"),
    **dict.fromkeys(["chatgpt", "bing", "bard"], "assistant"),
    **dict.fromkeys(["tool", "function", "observation", "ipython"], "tool"),
    **dict.fromkeys(["function_response", "tool_response"], "tool"),
}
PROSE_PARTS = (None, "text", "input_text", "output_text", "reasoning", "thinking", "refusal")
TEXT_PARTS = (*PROSE_PARTS, "tool_result")
PART_KEYS = ("text", "value", "thinking", "refusal", "content")
CALL_PARTS = ("tool_call", "tool_use", "function_call")
# The usual turns need no form but their style's name.
STYLES = {
    "openai": ("role", "content", {role: role for role in ("system", "user", "assistant", "tool")}),
    "sharegpt": ("from", "value", {"system": "system", "human": "user", "gpt": "assistant"}),
}


def as_column(values: list[Any], kind: pa.DataType) -> pa.Array:
    """Messages are tuples, and a table among the sources may give their fields another order."""
    first = next((value for value in values if value), None)
    holds_messages = type(first) is list and type(first[0]) is tuple and pa.types.is_list(kind)
    return pa.array(values, MESSAGES).cast(kind) if holds_messages else pa.array(values, kind)


def key_in(turn: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    """The first of the keys that has a value. A table's rows have null for the others."""
    for key in keys:
        if turn.get(key) is not None:
            return key
    return next((key for key, v in turn.items() if key.lower() in keys and v is not None), None)


def is_turn(value: Any) -> TypeGuard[dict[str, Any]]:
    return type(value) is dict and key_in(value, ROLE_KEYS) is not None


def role_of(turn: dict[str, Any]) -> str:
    """The role as it is spelt, in lower case."""
    return str(turn.get(key_in(turn, ROLE_KEYS) or "")).strip().lower()


def read_turn(turn: Any, media: list[Any]) -> tuple[Message, Any]:
    """Pictures and other parts that are not text are added to `media`."""
    if type(turn) is dict and len(turn) == 2:
        for style, (role_key, content_key, roles) in STYLES.items():
            spelt, content = turn.get(role_key), turn.get(content_key)
            if type(content) is str and type(spelt) is str and spelt in roles:
                return (roles[spelt], content, None), style
    if not is_turn(turn):
        raise UnreadableError("bad_turn", "a turn has no role")
    role = role_of(turn)
    if role not in ROLES:
        raise UnreadableError("unknown_role", f"unknown role {textwrap.shorten(role, 60)!r}")
    calls: list[Any] = []
    content, form = None, {}
    if key := key_in(turn, CONTENT_KEYS):
        if role in CALLING_ROLES:
            form[key] = _read_call(turn[key], calls)
        else:
            content, form[key] = read_content(turn[key], calls, media)
    for key in CALL_KEYS:
        if value := turn.get(key):
            form[key] = _read_call(value, calls)
    if content is None and not calls and ROLES[role] == "user":
        raise UnreadableError("bad_turn", "a user turn has no content")
    media.extend(turn[key] for key in TURN_CONTEXT if turn.get(key))
    message = (ROLES[role], content, json_text.dumps(calls) if calls else None)
    return message, _with_rest(form, turn)


def write_turn(message: Message, form: Any) -> dict[str, Any]:
    role, content, calls = message
    if isinstance(form, str):
        role_key, content_key, roles = STYLES[form]
        return {role_key: next(k for k, v in roles.items() if v == role), content_key: content}
    pending = json_text.spellings(calls or "[]")
    return _write_fields(form, content or "", pending)


def read_content(value: Any, calls: list[Any], media: list[Any]) -> tuple[str, Any]:
    if type(value) is str:
        return value, "text"
    if not is_parts(value):
        return json_text.dumps(value), "json"
    texts, forms = [], []
    for part in value:
        kind, key = part.get("type"), key_in(part, PART_KEYS)
        if kind in CALL_PARTS:
            whole = key is None or type(part[key]) is not str
            called = _read_call(part if whole else part[key], calls)
            forms.append(called if whole else _with_rest({key: called}, part))
        elif key and kind in TEXT_PARTS and type(part[key]) is str:
            texts.append(part[key])
            forms.append(_with_rest({key: "text"}, part) | {"size": len(part[key])})
        else:
            media.append(part)
            forms.append({"rest": part})
    if len(texts) == 1:
        # Without sizes most rows share one shape, which then costs nothing to store or parse.
        forms = [_without_size(form) for form in forms]
    return "\n".join(texts), {"parts": forms}


def is_parts(value: Any) -> bool:
    return type(value) is list and all(
        type(part) is dict and (type(part.get("type")) is str or "text" in part) for part in value
    )


def write_content(form: Any, content: str, calls: Iterator[Raw]) -> Any:
    if form == "text":
        return content
    if form == "json":
        return json_text.loads(content)
    if form == "call_text":
        return bytes(next(calls)).decode()
    if form == "call":
        return json_text.loads(bytes(next(calls)))
    if "calls" in form:
        return [write_content("call", content, calls) for _ in range(form["calls"])]
    parts, at = [], 0
    for part in form["parts"]:
        if isinstance(part, str):
            parts.append(write_content(part, content, calls))
            continue
        parts.append(_write_fields(part, content[at : at + part.get("size", len(content))], calls))
        at += part.get("size", -1) + 1
    return parts


def _read_call(value: Any, calls: list[Any]) -> Any:
    if type(value) is list:
        calls.extend(value)
        return {"calls": len(value)}
    if type(value) is str and value == value.strip() and _is_strict_json(value):
        calls.append(Raw(value))
        return "call_text"
    calls.append(value)
    return "call"


def _is_strict_json(text: str) -> bool:
    try:
        return isinstance(msgspec.json.decode(text), dict | list)
    except (ValueError, RecursionError):
        return False


def _with_rest(read: dict[Any, Any], original: dict[str, Any]) -> dict[str, Any]:
    return {"read": read, "rest": {k: v for k, v in original.items() if k not in read}}


def _without_size(form: Any) -> Any:
    return form if isinstance(form, str) else {k: v for k, v in form.items() if k != "size"}


def _write_fields(form: dict[str, Any], content: str, calls: Iterator[Raw]) -> dict[str, Any]:
    read = {key: write_content(f, content, calls) for key, f in form.get("read", {}).items()}
    return {**form["rest"], **read}
