"""How LLaMA-Factory is to read an export: its `dataset_info.json`."""

from collections.abc import Iterable
from typing import Any

from lakesieve.records import layouts, turns
from lakesieve.records.layouts import LayoutError
from lakesieve.records.options import Reading

Entry = dict[str, Any]
# Its names for the parts of a layout.
COLUMNS = {
    "turns": "messages",
    "input": "query",
    "answer": "response",
    **{name: name for name in ("system", "history", "prompt", "chosen", "rejected")},
}
CARRIED = ("tools", "images", "videos", "audios")
TAGS = {
    "role": ("user", "assistant", "system", "tool"),
    "from": ("human", "gpt", "system", "observation"),
}
PLAIN = Reading.model_construct()


def reading_of(record: dict[str, Any]) -> Entry | None:
    """None where LLaMA-Factory cannot read the record."""
    try:
        layout = layouts.recognise((key for key in record if record[key] is not None), PLAIN)
    except LayoutError:
        return None
    if layout.text:
        return {"formatting": "alpaca", "columns": {"prompt": layout.text[0]}}
    columns = {COLUMNS[role]: key for role, key in layout.chat}
    columns |= {key: key for key in CARRIED if key in record}
    if layout.name == "kto" and type(record[layout.label or ""]) is bool:
        columns["kto_tag"] = layout.label or ""
    entry: Entry = {"columns": columns} | ({"ranking": True} if "chosen" in columns else {})
    if "messages" in columns:
        chat = _chat_reading(record, columns)
        return chat and chat | entry
    texts = (columns[name] for name in ("response", "chosen", "rejected") if name in columns)
    is_text = all(type(record.get(key)) is str for key in (columns.get("prompt", ""), *texts))
    return {"formatting": "alpaca"} | entry if is_text else None


def _chat_reading(record: dict[str, Any], columns: dict[str, str]) -> Entry | None:
    chat = record[columns["messages"]]
    sides = [record[columns[name]] for name in ("chosen", "rejected") if name in columns]
    if type(chat) is not list or "response" in columns or not all(map(turns.is_turn, chat + sides)):
        return None
    if not chat or (role := turns.key_in(chat[0], turns.ROLE_KEYS)) not in TAGS:
        return None
    content = turns.key_in(chat[0], turns.CONTENT_KEYS) or "content"
    # It looks every turn's content up, even beside a tool call.
    if not all(type(turn.get(content, 0)) in (str, type(None)) for turn in chat):
        return None
    spelt = {turns.ROLES.get(turns.role_of(turn)): turn.get(role) for turn in reversed(chat)}
    user, assistant, system, tool = TAGS[role]
    is_usual = spelt.get("user", user) == user
    user, assistant = (
        (user, assistant) if is_usual else TAGS["from" if role == "role" else "role"][:2]
    )
    tags = {"role": role, "content": content, "user": user, "assistant": assistant}
    tags |= {"system": system, "observation": tool, "function": "function_call"}
    return {
        "formatting": "sharegpt",
        "tags": {f"{name}_tag": own for name, own in tags.items()},
    } | ({"formatting": "openai"} if type(record.get("tools")) is list or _calls(chat) else {})


def _calls(chat: list[dict[str, Any]]) -> bool:
    return any(turn.get("tool_calls") for turn in chat)


def common(readings: Iterable[Entry | None]) -> Entry | None:
    """One that fits all. Records may differ in the columns that are optional."""
    found: Entry = {}
    for reading in readings:
        if not reading or (found and _kind(found) != _kind(reading)):
            return None
        formatting = "openai" if found.get("formatting") == "openai" else reading["formatting"]
        columns = found.get("columns", {}) | reading["columns"]
        found = reading | {"formatting": formatting, "columns": columns}
    return found or None


def _kind(reading: Entry) -> tuple[Any, ...]:
    needed = ("messages", "prompt", "response", "chosen", "rejected", "kto_tag")
    return reading.get("tags"), *map(reading["columns"].get, needed)


def entries(name: str, reading: Entry | None, sets: Iterable[str]) -> dict[str, Entry]:
    """The training set goes by the export's name alone."""
    names = {name if own == "train" else f"{name}_{own}": own for own in sets}
    return {key: {"file_name": own, **reading} for key, own in names.items() if reading}
