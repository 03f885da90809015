"""Recognising a record's layout from the names of its fields."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice

from lakesieve.records.options import Reading
from lakesieve.records.problems import UnreadableError

# For each role, the names that it goes by, the likeliest first.
TURNS = ("messages", "conversations", "conversation", "dialog", "dialogue", "chat")
SYSTEM = ("system", "system_prompt")
PROMPTS = ("instruction", "prompt", "question", "query", "problem", "input")
INPUTS = ("input", "context")
ANSWERS = ("output", "completion", "answer", "response", "solution", "canonical_solution", "target")
PAIRS = (
    ("chosen", "rejected"),
    ("chosen_messages", "rejected_messages"),
    ("chosen_response", "rejected_response"),
    ("response_chosen", "response_rejected"),
)
TEXTS = ("text", "content", "document", "body", "sentence", "article")
VERDICTS = ("label", "kto_tag")
LABELS = ("label", "labels", "category", "class", "intent", "sentiment", "target")
# What a model may be given or taught besides the turns. Chats that differ here are not the same.
TURN_CONTEXT = (
    *("image", "images", "image_url", "image_path", "audio", "audios", "video", "videos"),
    *("reasoning", "reasoning_content", "thinking", "thought", "rationale", "explanation"),
)
OPTIONS = (
    *("choices", "options", "endings", "candidates", *"abcde"),
    *(f"{name}{letter}" for name in ("option_", "choice_", "op") for letter in "abcde"),
)
# Stored sketches depend on the order.
CONTEXT = (
    *TURN_CONTEXT,
    *("tools", "functions", *OPTIONS),
    *("passage", "passages", "paragraph", "contexts", "documents", "evidence", "premise"),
    *("hypothesis", "table", "schema", "code", "starter_code", "tests", "answers"),
    *dict.fromkeys((*TEXTS, *PROMPTS, *INPUTS, *ANSWERS)),
)
# Where benchmarks of no other layout keep what they ask.
QUESTIONS = (
    *("ctx", "goal", "claim", "premise", "hypothesis", "sentence1", "sentence2"),
    *("question1", "question2", "problem_statement", "question_content", "question_stem"),
)
UNANSWERED, RECORD = "unanswered", "record"
NAMES = {"instruction": "alpaca", "prompt": "prompt_completion", "input": "prompt_completion"}


class LayoutError(UnreadableError):
    """The names of a record's fields do not say where its text is."""


@dataclass(frozen=True)
class Layout:
    name: str
    # (role, field) in the order of the conversation. Empty for a document.
    chat: tuple[tuple[str, str], ...] = ()
    text: tuple[str, ...] = ()
    label: str | None = None

    @property
    def fields(self) -> tuple[str, ...]:
        return self.text or tuple(field for _, field in self.chat)


def folded(name: str) -> str:
    """Names are the same whatever their case, as they are to Delta."""
    return name.strip().lower()


def needs_list(name: str) -> bool:
    """As plain text, a field such as `chat` or `dialogue` is no list of turns."""
    return folded(name) in TURNS[2:]


def recognise(names: Iterable[str], options: Reading, whole_pairs: bool = False) -> Layout:
    """`whole_pairs` says that the chosen and rejected sides each hold the prompt as well."""
    fields = _Fields(names)
    given_label = options.label and fields.first(folded(options.label))
    if options.text:
        text = tuple(filter(None, (fields.first(folded(name)) for name in options.text)))
        if not text and options.needs_layout:
            raise LayoutError("no_text", f"no field {options.text[0]}; {fields}")
        return _document(text, given_label or fields.first(*LABELS))
    if layout := _chat(fields, given_label or fields.first(*VERDICTS), whole_pairs):
        is_strict = options.needs_answers or layout.name == "preference"
        return layout if is_strict else replace(layout, name=UNANSWERED)
    if field := fields.first(*TEXTS):
        return _document((field,), given_label or fields.first(*LABELS))
    if (turns := fields.first("turns")) and not options.needs_answers:
        return Layout(UNANSWERED, (("prompts", turns),), label=given_label)
    asked = (fields.first(*PROMPTS), fields.first(*INPUTS), *map(fields.first, QUESTIONS))
    if any(asked) and not options.needs_answers:
        return _document(tuple(dict.fromkeys(filter(None, asked))), given_label)
    if not options.needs_layout:
        return Layout(RECORD, label=given_label or fields.first(*LABELS))
    if fields.first(*PROMPTS):
        raise LayoutError("no_answer", f"a prompt with no answer; {fields}")
    raise LayoutError("unknown_layout", f"no known layout; {fields}")


class _Fields:
    def __init__(self, names: Iterable[str]) -> None:
        self.by_folded: dict[str, str] = {}
        for name in names:
            self.by_folded.setdefault(folded(name), name)

    def first(self, *names: str) -> str | None:
        return next((self.by_folded[name] for name in names if name in self.by_folded), None)

    def __str__(self) -> str:
        return listed(self.by_folded.values())


def listed(fields: Iterable[str]) -> str:
    """A long name may be a record's text, and is cut at a space so as not to split a value."""
    names = [repr(textwrap.shorten(name, 60, placeholder="...")) for name in islice(fields, 30)]
    return f"fields found: {', '.join(names) or 'none'}"


def _document(text: tuple[str, ...], label: str | None) -> Layout:
    return Layout("labelled" if label else "document", text=text, label=label)


def _chat(fields: _Fields, label: str | None, whole_pairs: bool) -> Layout | None:
    turns, prompt = fields.first(*TURNS), fields.first(*PROMPTS)
    # Beside a text, `target` is a class.
    answer = fields.first(*(ANSWERS[:-1] if fields.first(*TEXTS) else ANSWERS))
    opening = {"system": fields.first(*SYSTEM)}
    if turns:
        opening["turns"] = turns
    elif prompt:
        extra = fields.first(*INPUTS)
        opening |= {"history": fields.first("history"), "prompt": prompt}
        opening["input"] = extra if extra != prompt else None
    for chosen, rejected in PAIRS:
        pair = {"chosen": fields.first(chosen), "rejected": fields.first(rejected)}
        if all(pair.values()):
            lead = {"system": opening["system"]} if whole_pairs else opening
            return Layout("preference", _present(lead | pair), label=label)
    if turns:
        name = "openai" if folded(turns) == "messages" else "sharegpt"
        # Beside turns, `answer` or `solution` is a reference for grading, not one more turn.
        opening["answer"] = fields.first("completion")
    elif prompt and answer:
        name = NAMES.get(folded(prompt), "question_answer")
        opening["answer"] = answer
    else:
        return None
    is_kto = label is not None and folded(label) in VERDICTS
    return Layout("kto" if is_kto else name, _present(opening), label=label)


def _present(roles: dict[str, str | None]) -> tuple[tuple[str, str], ...]:
    return tuple((role, field) for role, field in roles.items() if field)
