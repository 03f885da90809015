"""What a trainer would make of each row: its token ids, and which of them carry loss."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple

from lakesieve.models.chat_tokenizers import ChatTokenizer
from lakesieve.models.templates import RefusalError
from lakesieve.records.dialogues import Dialogue, Turn
from lakesieve.records.trainer_layouts import bare_call, wrapped_tools

# Each answer's place costs a rendering of all before it.
MOST_ANSWERS = 200
# Templates trim, and some drop the reasoning that an earlier answer starts with.
SOUGHT_CHARACTERS = 24
FAULTS = {
    "truncated": "It is longer than the maximum length.",
    "answer_cut_away": "No token of an answer is within the maximum length.",
    "special_token": "Its text holds one of the tokenizer's special tokens.",
    "refused": "The template refuses it.",
    "text_dropped": "The template leaves out text, a tool or a call.",
    "missing_bos": "It does not start with the BOS token.",
    "doubled_bos": "It starts with two BOS tokens.",
    "missing_eos": "No EOS token follows its last answer, so a model would not learn to stop.",
    "doubled_eos": "Two EOS tokens follow its last answer.",
    "prompt_mismatch": "The ids of its inference prompt are not a prefix of its training ids.",
    "too_many_answers": f"Only its first {MOST_ANSWERS} answers and its last count for loss.",
}


class Rendered(NamedTuple):
    """A chat, or one side of a pair."""

    chat: list[Turn]
    tools: list[object]
    text: str
    # The inference prompt for each answer, by its place.
    prompts: dict[int, str]


@dataclass
class Measured:
    # Of the longer side. The next two are of both sides, within the maximum length.
    tokens: int = 0
    seen: int = 0
    loss: int = 0
    starts_with_bos: bool = False
    faults: dict[str, str] = field(default_factory=dict)

    def note(self, fault: str, is_found: object = True, more: str = "") -> None:
        if is_found:
            self.faults.setdefault(fault, f"{FAULTS[fault]} {more}".strip())


@dataclass(frozen=True)
class Ruler:
    model: ChatTokenizer
    max_length: int | None

    @property
    def limit(self) -> int:
        return self.max_length or sys.maxsize

    def measured(self, rows: list[Dialogue | str]) -> list[Measured]:
        """Of chats and documents, which are tokenized together."""
        found = [Measured() for _ in rows]
        rendered = [self._rendered(*own) for own in zip(rows, found, strict=True)]
        texts = ((own.text, *own.prompts.values()) for own in chain.from_iterable(rendered))
        ids = iter(self.model.ids(chain.from_iterable(texts)))
        for sides, own in zip(rendered, found, strict=True):
            for side in sides:
                self._measure(side, next(ids), [*islice(ids, len(side.prompts))], own)
        return found

    def _rendered(self, row: Dialogue | str, found: Measured) -> list[Rendered]:
        if isinstance(row, str):
            self._note_special([row], found)
            return [Rendered([], [], row, {})]
        tools, sides = wrapped_tools(row.tools), []
        for ending in (row.chosen, row.rejected) if row.chosen else ([],):
            chat = [*map(_for_templates, row.turns + (ending or []))]
            self._note_special([*chain.from_iterable(map(_texts, chat))], found)
            taught = range(len(row.turns) if ending else 1, len(chat))
            answers = [
                n for n in taught if chat[n]["role"] == "assistant" and chat[n].get("weight") != 0
            ]
            found.note("too_many_answers", len(answers) > MOST_ANSWERS + 1)
            try:
                text = self.model.render(chat, tools, False)
                counted = answers[:MOST_ANSWERS] + answers[-1:]
                prompts = {
                    n: self.model.render(chat[:n], tools, True) for n in dict.fromkeys(counted)
                }
            except RefusalError as refusal:
                found.note("refused", more=str(refusal)[:200])
                return []
            sought = [*_sought(chat), *(str(own.get("name", "")) for own in row.tools)]
            found.note("text_dropped", not all(own in text for own in sought))
            sides.append(Rendered(chat, tools, text, prompts))
        return sides

    def _note_special(self, texts: list[str], found: Measured) -> None:
        if special := next(filter(None, map(self.model.special.search, texts)), None):
            found.note("special_token", more=special[0])

    def _measure(
        self, side: Rendered, ids: list[int], prompts: list[list[int]], found: Measured
    ) -> None:
        seen = min(len(ids), self.limit)
        found.tokens, found.seen = max(found.tokens, len(ids)), found.seen + seen
        found.note("truncated", len(ids) > seen, f"It has {len(ids):,} tokens.")
        if not side.chat:
            found.loss += seen
            return
        self._check_start(ids, found)
        loss = 0
        for place, prompt in zip(side.prompts, prompts, strict=True):
            is_last, is_prefix = prompt is prompts[-1], ids[: len(prompt)] == prompt
            start, end = self._answer(
                side, place, prompt, ids, (is_prefix and not is_last) or is_last
            )
            loss += max(min(end, self.limit) - start, 0)
            if is_last:
                found.note("prompt_mismatch", not is_prefix, f"They part at token {start + 1:,}.")
                self._check_end(side, place, ids, start, end, found)
        found.loss += loss
        found.note("answer_cut_away", prompts and not loss and len(ids) > seen)

    def _answer(
        self, side: Rendered, place: int, prompt: list[int], ids: list[int], is_in_place: bool
    ) -> tuple[int, int]:
        """From the end of its prompt to the first EOS token, inclusive."""
        start = _shared(prompt, ids)
        end = self._first_stop(ids, start) if is_in_place else None
        if end is None and place + 1 < len(side.chat):
            # The template writes no EOS, or writes the turn otherwise once others follow it.
            try:
                (ids,) = self.model.ids(
                    [self.model.render(side.chat[: place + 1], side.tools, False)]
                )
            except RefusalError:
                return start, start
            end = self._first_stop(ids, start := _shared(prompt, ids))
        return start, end or len(ids)

    def _first_stop(self, ids: list[int], start: int) -> int | None:
        ends = []
        for stop in self.model.stops:
            try:
                ends.append(ids.index(stop, start) + 1)
            except ValueError:
                continue
        return min(ends, default=None)

    def _check_start(self, ids: list[int], found: Measured) -> None:
        bos = self.model.bos
        found.starts_with_bos = ids[:1] == [bos]
        found.note("missing_bos", self.model.needs_bos and not found.starts_with_bos)
        found.note("doubled_bos", ids[:2] == [bos, bos])

    def _check_end(
        self, side: Rendered, place: int, ids: list[int], start: int, end: int, found: Measured
    ) -> None:
        has_stop = end > start and ids[end - 1] in self.model.stops
        found.note("missing_eos", not has_stop)
        is_final = place + 1 == len(side.chat) and "special_token" not in found.faults
        found.note("doubled_eos", has_stop and is_final and ids[end - 1] in ids[end : end + 3])


def _shared(one: list[int], other: list[int]) -> int:
    if other[: len(one)] == one:
        return len(one)
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), len(other))


def _for_templates(turn: Turn) -> Turn:
    """They take arguments as values, and mostly cannot take a null for a text."""
    if "tool_calls" not in turn:
        return turn
    calls = [call | {"function": bare_call(call)} for call in turn["tool_calls"]]
    return turn | {"content": turn["content"] or "", "tool_calls": calls}


def _texts(turn: Turn) -> list[str]:
    if len(turn) == 2 and type(turn["content"]) is str:
        return [turn["content"]]
    return [str(value) for value in turn.values()]


def _sought(chat: list[Turn]) -> Iterator[str]:
    """A tool's result may rightly be escaped."""
    for turn in chat:
        texts = [turn["content"], turn.get("reasoning_content") if turn is chat[-1] else None]
        for text in (own for own in texts if type(own) is str and turn["role"] != "tool"):
            said = text.rpartition("</think>")[2].strip()
            yield from (said[:SOUGHT_CHARACTERS], said[-SOUGHT_CHARACTERS:])
        for call in turn.get("tool_calls", ()):
            yield call["function"]["name"]
