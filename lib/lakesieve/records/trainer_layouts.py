"""A dialogue as a record in each layout that trainers read."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from lakesieve.records import chats, json_text, layouts
from lakesieve.records.dialogues import Dialogue, Turn, UnfitError
from lakesieve.records.layouts import folded
from lakesieve.records.originals import Row

SHAREGPT_ROLES = {"system": "system", "user": "human", "assistant": "gpt", "tool": "observation"}
REASONING = {"reasoning_content", "reasoning", "thinking"}


class Needs(NamedTuple):
    """Optional keys that some row needs. All then get them, since loaders go by the first rows."""

    system: bool = False
    history: bool = False
    tools: bool = False


def openai(dialogue: Dialogue, needs: Needs) -> Row:
    """A pair has the keys that TRL reads."""
    record: Row = {"messages": dialogue.turns}
    if dialogue.chosen:
        record = {"prompt": dialogue.turns} | _sides(dialogue, list)
    if dialogue.tools:
        record["tools"] = wrapped_tools(dialogue.tools)
    return record


def wrapped_tools(tools: list[Any]) -> list[Any]:
    return [tool if "type" in tool else {"type": "function", "function": tool} for tool in tools]


def sharegpt(dialogue: Dialogue, needs: Needs) -> Row:
    record: Row = {"conversations": [*_sharegpt_turns(dialogue.turns)]}
    if dialogue.chosen:
        record |= _sides(dialogue, lambda side: next(_sharegpt_turns([_only_turn(side)])))
    return record | _tool_text(dialogue, needs)


def _sharegpt_turns(chat: list[Turn]) -> Iterator[Turn]:
    waiting: list[Turn] = []
    for turn in chat:
        if len(turn) == 2 and type(turn["content"]) is str:
            yield {"from": SHAREGPT_ROLES[turn["role"]], "value": turn["content"]}
        elif calls := turn.get("tool_calls"):
            if _text(turn, "tool_calls").strip():
                raise UnfitError("text_beside_call", "a turn has both text and a tool call")
            waiting, bare = [*calls], [*map(bare_call, calls)]
            value = json_text.spelt(bare if len(bare) > 1 else bare[0], 1)
            yield {"from": "function_call", "value": value}
        elif turn["role"] == "tool":
            if waiting and waiting.pop(0)["id"] != turn.get("tool_call_id"):
                raise UnfitError("results_out_of_order", "only ids tie its results to their calls")
            yield {"from": "observation", "value": _text(turn, "tool_call_id", "name")}
        else:
            yield {"from": SHAREGPT_ROLES[turn["role"]], "value": _text(turn)}


def bare_call(call: Turn) -> Turn:
    """With its arguments as a value, where they are JSON."""
    function = call["function"]
    parsed = json_text.structure(function["arguments"])
    return function if parsed is None else function | {"arguments": parsed}  # type: ignore[no-any-return]


def alpaca(dialogue: Dialogue, needs: Needs) -> Row:
    chat = dialogue.turns + (dialogue.chosen or []) + (dialogue.rejected or [])
    if any(turn["role"] == "tool" or "tool_calls" in turn for turn in chat):
        raise UnfitError("tool_calls", "it has tool calls or their results")
    sides = _sides(dialogue, lambda side: _text(_only_turn(side))) if dialogue.chosen else {}
    chat = dialogue.turns + (dialogue.chosen or [])
    system = _text(chat.pop(0)) if chat[0]["role"] == "system" else ""
    if [turn["role"] for turn in chat] != ["user", "assistant"] * (len(chat) // 2):
        raise UnfitError("turn_order", "its turns are not prompts and answers in turn")
    *earlier, prompt, answer = map(_text, chat)
    at = len(prompt) if dialogue.input_at is None else dialogue.input_at
    record: Row = {"instruction": prompt[:at], "input": prompt[at + 1 :]}
    record |= sides or {"output": answer}
    if system or needs.system:
        record["system"] = system
    if earlier or needs.history:
        record["history"] = [earlier[at : at + 2] for at in range(0, len(earlier), 2)]
    return record | _tool_text(dialogue, needs)


def _text(turn: Turn, *handled: str) -> str:
    """For a layout whose turns are text alone."""
    if type(turn["content"]) is list:
        raise UnfitError("attachments", "a turn has parts that are not text")
    if len(turn) > 2 and (others := turn.keys() - {"role", "content", *handled}):
        if others & REASONING:
            raise UnfitError("reasoning", "an answer has reasoning apart from its text")
        raise UnfitError(
            "turn_fields", f"a turn has more than text; {layouts.listed(sorted(others))}"
        )
    return turn["content"] or ""


def _only_turn(side: list[Turn]) -> Turn:
    if len(side) > 1:
        raise UnfitError("diverging_turns", "its sides differ in more than the last answer")
    return side[0]


def _sides(dialogue: Dialogue, written: Callable[[list[Turn]], Any]) -> Row:
    return {"chosen": written(dialogue.chosen or []), "rejected": written(dialogue.rejected or [])}


def _tool_text(dialogue: Dialogue, needs: Needs) -> Row:
    if dialogue.tools:
        return {"tools": json_text.spelt(dialogue.tools, 1)}
    return {"tools": ""} if needs.tools else {}


WRITERS = {"alpaca": alpaca, "sharegpt": sharegpt, "openai": openai}
# A field that is carried along must not be taken for a part of the chat.
TAKEN = {
    "alpaca": {*chats.COLUMNS, "instruction", "input", "output", "system", "history", "tools"},
    "sharegpt": {*chats.COLUMNS, "conversations", "tools"},
    "openai": {*chats.COLUMNS, "prompt", "tools"},
}


def record_of(dialogue: Dialogue, layout: str, needs: Needs) -> Row:
    require_whole(dialogue)
    record = WRITERS[layout](dialogue, needs)
    for key, value in dialogue.fields.items():
        name = key
        while name in record or folded(name) in TAKEN[layout]:
            name = f"source_{name}"
        record[name] = value
    return record


def require_whole(dialogue: Dialogue) -> None:
    if dialogue.chosen and not dialogue.turns:
        raise UnfitError("no_prompt", "it is a pair of answers with no prompt")
    if not any(turn["role"] == "assistant" for turn in dialogue.chosen or dialogue.turns):
        raise UnfitError("no_answer", "it has no answer")
