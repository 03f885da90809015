"""A chat of any layout in one form, that of OpenAI's messages, with nothing left out."""

import re
from collections import deque
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

from lakesieve.records import chats, json_text, turns
from lakesieve.records.layouts import Layout, folded
from lakesieve.records.originals import Form, Row
from lakesieve.records.problems import UnreadableError

Turn = dict[str, Any]
THOUGHTS = ("reasoning", "thinking")
SPOKEN_KEYS = (*turns.ROLE_KEYS, *turns.CONTENT_KEYS, *turns.CALL_KEYS)
TOOL_KEYS = ("tools", "functions")
# Anthropic's preference sets write each side as one transcript.
SPEAKER = re.compile(r"(?:^\s*|\n\n)(Human|Assistant): ?")
UNFINISHED = {"role": "assistant", "content": ""}


class UnfitError(UnreadableError):
    """A layout has no place for something that the record holds."""


class Dialogue(NamedTuple):
    """For a preference pair, `turns` is the prompt that both sides continue."""

    turns: list[Turn]
    chosen: list[Turn] | None
    rejected: list[Turn] | None
    # The functions that the model may call.
    tools: list[Any]
    # Where the last prompt's instruction ends, if the source had an input after it.
    input_at: int | None
    fields: Row


def dialogue_of(row: Row, form: Form) -> Dialogue:
    fields = form.fields(row)
    stored: list[Any]
    if form.is_stored_chat:
        stored, shape = chats.stored_messages(row), form.shape
    elif pairs := form.shape.get("chat_columns"):
        *stored, shape = _read(fields, tuple(map(tuple, pairs)))
    else:
        raise UnfitError("not_a_chat", "it has no prompt and answer")
    prompt, chosen, rejected = (
        [*map(_turn, messages or (), forms)]
        for messages, forms in zip(stored, chats.turn_forms(shape), strict=True)
    )
    if chosen and not prompt:
        prompt, chosen, rejected = _from_transcripts(chosen, rejected)
    elif chosen and (spoken := _transcript(prompt)) and spoken[-1] == UNFINISHED:
        prompt = spoken[:-1]
    if any(len(turn) > 2 for side in (prompt, chosen, rejected) for turn in side):
        _link_calls(prompt + chosen)
        _link_calls(prompt + rejected)
    tools = _taken_tools(fields)
    return Dialogue(prompt, chosen or None, rejected or None, tools, _input_at(shape), fields)


def _read(fields: Row, pairs: tuple[tuple[str, str], ...]) -> chats.Chat:
    """Takes the chat out of the fields of a record that was stored as it came."""
    layout = chats.layout_for(fields, Layout("", pairs))
    chat = chats.read_chat(fields, layout)
    for key in layout.fields:
        del fields[key]
    return chat


def _input_at(shape: dict[str, Any]) -> int | None:
    forms = (form for role, _, form in shape["chat"] if role == "input" and type(form) is dict)
    return next((form.get("after") for form in forms), None)


def _turn(message: turns.Message, form: Any) -> Turn:
    role, content, calls = message
    turn: Turn = {"role": role, "content": content}
    if type(form) is str:
        return turn
    source = turns.write_turn(message, form)
    spoken = source.get(turns.key_in(source, turns.CONTENT_KEYS) or "")
    if content is not None and turns.is_parts(spoken):
        turn |= _of_parts(spoken)
    if calls:
        turn["tool_calls"] = [*_calls(json_text.loads(calls))]
        turn["content"] = turn["content"] or None
    return turn | _other_fields(source, role)


def _of_parts(parts: Any) -> Turn:
    thoughts, said = [], []
    for part in parts:
        kind, text = part.get("type"), part.get(turns.key_in(part, turns.PART_KEYS) or "")
        if kind == "tool_result":
            raise UnfitError("tool_result_part", "a tool's result is a part of another turn")
        if kind in THOUGHTS and type(text) is str:
            thoughts.append(text)
        elif kind in turns.PROSE_PARTS and type(text) is str:
            said.append({"type": "text", "text": text})
        elif kind not in turns.CALL_PARTS:
            said.append(_filled(part))
    is_text = all(part.get("type") == "text" and "text" in part for part in said)
    found: Turn = {"content": "\n".join(part["text"] for part in said) if is_text else said}
    return found | {"reasoning_content": "\n".join(thoughts)} if thoughts else found


def _other_fields(source: Turn, role: str) -> Turn:
    """A weight that only says what trainers do anyway is left out."""
    fields = {
        "weight" if key == "loss_weight" else key: value
        for key, value in source.items()
        if value not in (None, "", []) and key.lower() not in SPOKEN_KEYS
    }
    if fields.get("weight") == (role == "assistant"):
        del fields["weight"]
    return fields


def _calls(value: Any) -> Iterator[Turn]:
    for call in value:
        if type(call) is list:
            yield from _calls(call)
            continue
        function = (call.get("function") or call) if type(call) is dict else None
        if type(function) is not dict or type(function.get("name")) is not str:
            raise UnfitError("odd_tool_call", "a tool call is not a name with arguments")
        arguments = function.get(turns.key_in(function, ("arguments", "parameters", "input")) or "")
        text = arguments if type(arguments) is str else json_text.spelt(arguments or {}, 1)
        named = {"name": function["name"], "arguments": text}
        yield {"id": call.get("id") or call.get("call_id"), "type": "function", "function": named}


def _link_calls(chat: list[Turn]) -> None:
    """Where the source has no ids, results answer the calls in their order."""
    numbers, waiting = count(1), deque[str]()
    for turn in chat:
        for call in turn.get("tool_calls", ()):
            number = next(numbers)
            # Mistral's templates want nine letters and digits.
            call["id"] = call["id"] or f"call{number:05}"
        if turn["role"] != "tool":
            waiting = deque(call["id"] for call in turn.get("tool_calls", ()))
        elif waiting:
            turn.setdefault("tool_call_id", waiting.popleft())


def _from_transcripts(chosen: list[Turn], rejected: list[Turn]) -> tuple[list[Turn], ...]:
    """The sides share whole turns, so an answer that starts like the other stays whole."""
    if not all(sides := [_transcript(chosen), _transcript(rejected)]):
        return [], chosen, rejected
    shared = chats.shared_turns(*sides)
    return sides[0][:shared], sides[0][shared:], sides[1][shared:]


def _transcript(chat: list[Turn]) -> list[Turn]:
    """Empty unless the chat is one text that spells out its speakers."""
    text = chat[0]["content"]
    lead, *said = SPEAKER.split(text) if len(chat) == 1 and type(text) is str else [text]
    speakers = (turns.ROLES[name.lower()] for name in said[::2])
    return (
        []
        if lead
        else [{"role": r, "content": c} for r, c in zip(speakers, said[1::2], strict=True)]
    )


def _taken_tools(fields: Row) -> list[Any]:
    for key in [key for key in fields if folded(key) in TOOL_KEYS]:
        value = fields[key]
        listed = json_text.structure(value) if value and type(value) is str else value or []
        if type(listed) is list and all(type(tool) is dict for tool in listed):
            del fields[key]
            if listed:
                return [_filled(tool.get("function") or tool) for tool in listed]
    return []


def _filled(value: Turn) -> Turn:
    """A table's rows have null for the keys of other rows."""
    return {key: member for key, member in value.items() if member is not None}
