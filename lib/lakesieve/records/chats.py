"""The conversation in a record of any layout, to stored messages and back."""

from collections.abc import Iterator, Sequence
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

import xxhash

from lakesieve.records import json_text, turns
from lakesieve.records.layouts import UNANSWERED, Layout
from lakesieve.records.problems import UnreadableError
from lakesieve.records.turns import Message

COLUMNS = ("messages", "chosen", "rejected")
PARTS = itemgetter("role", "content", "tool_calls")
SPEAKERS = {"system": "system", "prompt": "user", "input": "user", "prompts": "user"}
OPENERS = ("system", "user")
OPTIONAL = ("system", "history", "input")


class Chat(NamedTuple):
    """For a preference pair, `messages` is the prompt that both sides continue."""

    messages: list[Message]
    chosen: list[Message] | None
    rejected: list[Message] | None
    # What `write_chat` needs, to go into `_shape`.
    form: dict[str, Any]


def holds_prompt(record: dict[str, Any], layout: Layout) -> bool:
    """Whether the chosen side is a whole conversation, which makes a prompt field a repeat."""
    chosen = record[dict(layout.chat)["chosen"]]
    opening = chosen[0] if type(chosen) is list and chosen else None
    return turns.is_turn(opening) and turns.ROLES.get(turns.role_of(opening), "") in OPENERS


def read_chat(record: dict[str, Any], layout: Layout) -> Chat:
    messages: list[Message] = []
    sides: dict[str, list[Message]] = {}
    media: list[Any] = []
    fields: list[tuple[str, str, Any]] = []
    for role, field in layout.chat:
        target = sides.setdefault(role, []) if role in COLUMNS else messages
        value = record[field]
        if role == "input" and fields[-1][2] == "text" and not _is_absent(role, value):
            fields.append((role, field, _read_input(value, messages)))
        else:
            fields.append((role, field, _read_field(role, value, target, media)))
    form: dict[str, Any] = {"chat": fields}
    if media:
        form["media"] = xxhash.xxh3_64_hexdigest(json_text.canonical(media))
    if not sides:
        if layout.name != UNANSWERED:
            _require_answer(messages)
        return Chat(messages, None, None, form)
    chosen, rejected = sides["chosen"], sides["rejected"]
    shared = shared_turns(chosen, rejected)
    _require_answer(chosen[shared:])
    _require_answer(rejected[shared:])
    form["shared"] = shared
    return Chat(messages + chosen[:shared], chosen[shared:], rejected[shared:], form)


def shared_turns(chosen: Sequence[Any], rejected: Sequence[Any]) -> int:
    """Each side keeps at least its last turn."""
    shared = 0
    while shared < min(len(chosen), len(rejected)) - 1 and chosen[shared] == rejected[shared]:
        shared += 1
    return shared


def layout_for(record: dict[str, Any], layout: Layout) -> Layout:
    """Without its prompt, if the record is a pair whose sides hold that themselves."""
    if "chosen" not in dict(layout.chat) or not holds_prompt(record, layout):
        return layout
    return Layout(layout.name, tuple(own for own in layout.chat if own[0] in ("system", *COLUMNS)))


def stored_messages(row: dict[str, Any]) -> list[list[Message]]:
    """For each of the `COLUMNS`."""
    return [[*map(PARTS, row.get(name) or ())] for name in COLUMNS]


def turn_forms(shape: dict[str, Any]) -> list[list[Any]]:
    """The form of each of the `stored_messages`."""
    found: dict[str, list[Any]] = {name: [] for name in COLUMNS}
    for role, _, form in shape["chat"]:
        found[role if role in COLUMNS else COLUMNS[0]] += _forms_in(form)
    prompt, chosen, rejected = found.values()
    shared = shape.get("shared", 0)
    return [prompt + chosen[:shared], chosen[shared:], rejected[shared:]]


def _forms_in(form: Any) -> list[Any]:
    if isinstance(form, str) or "turn" in form:
        return [form if isinstance(form, str) else form["turn"]]
    if "spelt" in form:
        return _forms_in(form["as"])
    if "turns" in form:
        return [form["style"]] * form["turns"] if "style" in form else form["turns"]
    return ["text"] * (form.get("prompts", 0) + 2 * form.get("exchanges", 0))


def write_chat(row: dict[str, Any], shape: dict[str, Any]) -> dict[str, Any]:
    """The conversation's fields as the source had them."""
    messages, chosen, rejected = stored_messages(row)
    shared = messages[len(messages) - shape.get("shared", 0) :]
    sides = {"chosen": iter(shared + chosen), "rejected": iter(shared + rejected)}
    record: dict[str, Any] = {}
    prompt, last = iter(messages), ""
    for role, field, form in shape["chat"]:
        if isinstance(form, dict) and "after" in form:
            text = record[last]
            record[last], rest = text[: form["after"]], text[form["after"] + 1 :]
            record[field] = turns.write_content(form["as"], rest, iter(()))
        else:
            record[field], last = _write_field(form, sides.get(role, prompt)), field
    return record


def stored_layout(shape: dict[str, Any]) -> Layout:
    return Layout(shape["layout"], tuple((r, field) for r, field, _ in shape["chat"]))


def _require_answer(messages: list[Message]) -> None:
    for role, content, calls in reversed(messages):
        if role == "assistant" and (content is not None or calls):
            return
    raise UnreadableError("no_answer", "the conversation has no answer")


def _read_field(role: str, value: Any, messages: list[Message], media: list[Any]) -> Any:
    """Add a field's turns to `messages`, and return its form."""
    if type(value) is str and role not in ("turns", "history") and value:
        messages.append((SPEAKERS.get(role, "assistant"), value, None))
        return "text"
    if _is_absent(role, value):
        return {"literal": value}
    if role == "prompts" and type(value) is list and all(type(text) is str for text in value):
        messages += [("user", text, None) for text in value]
        return {"prompts": len(value)}
    if role in ("turns", "history"):
        return _read_list(role, value, messages, media)
    if turns.is_turn(value):
        message, form = turns.read_turn(value, media)
        messages.append(message)
        return {"turn": form}
    if type(value) is list and value and turns.is_turn(value[0]):
        return _read_list(role, value, messages, media)
    text, form = _as_text(value)
    messages.append((SPEAKERS.get(role, "assistant"), text, None))
    return form


def _is_absent(role: str, value: Any) -> bool:
    not_a_number = type(value) is json_text.Raw or value != value
    return value is None or not_a_number or (role in OPTIONAL and value in ("", []))


def _as_text(value: Any) -> tuple[str, str]:
    return (value, "text") if type(value) is str else (json_text.dumps(value), "json")


def _read_input(value: Any, messages: list[Message]) -> Any:
    """An input continues the instruction on a new line, as trainers join them."""
    text, form = _as_text(value)
    instruction = messages.pop()[1] or ""
    messages.append(("user", f"{instruction}\n{text}", None))
    return {"after": len(instruction), "as": form}


def _read_list(role: str, value: Any, messages: list[Message], media: list[Any]) -> Any:
    if type(value) is str:
        # CSV has no lists, so a conversation comes as JSON text, and some exports keep it so.
        parsed = json_text.structure(value)
        if type(parsed) is list:
            spacing = next(
                (k for k in json_text.SPACINGS if json_text.spelt(parsed, k) == value), 0
            )
            return {"spelt": spacing, "as": _read_list(role, parsed, messages, media)}
    if type(value) is not list:
        raise UnreadableError("bad_turn", "the conversation is not a list of turns")
    if role == "history" and all(_is_exchange(pair) for pair in value):
        for asked, answered in value:
            messages += [("user", asked, None), ("assistant", answered, None)]
        return {"exchanges": len(value)}
    forms = []
    for turn in value:
        message, form = turns.read_turn(turn, media)
        messages.append(message)
        forms.append(form)
    if forms and isinstance(forms[0], str) and forms.count(forms[0]) == len(forms):
        return {"turns": len(forms), "style": forms[0]}
    return {"turns": forms}


def _is_exchange(pair: Any) -> bool:
    return type(pair) is list and len(pair) == 2 and all(type(text) is str for text in pair)


def _write_field(form: Any, messages: Iterator[Message]) -> Any:
    if isinstance(form, str):
        return turns.write_content(form, next(messages)[1] or "", iter(()))
    if "literal" in form:
        return form["literal"]
    if "spelt" in form:
        return json_text.spelt(_write_field(form["as"], messages), form["spelt"])
    if "turn" in form:
        return turns.write_turn(next(messages), form["turn"])
    if "prompts" in form:
        return [message[1] for message in islice(messages, form["prompts"])]
    if "exchanges" in form:
        return [[m[1] for m in islice(messages, 2)] for _ in range(form["exchanges"])]
    return [turns.write_turn(next(messages), own) for own in _forms_in(form)]
