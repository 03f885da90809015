"""Rows that are certainly broken."""

import re
import zlib
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import pyarrow.compute as pc

from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.digests import digests
from lakesieve.kernels.jit import Array
from lakesieve.kernels.patterns import matching
from lakesieve.kernels.repetition import LOOP_PERIOD, LOOP_TOKENS
from lakesieve.kernels.shingles import ANSWER, REJECTED
from lakesieve.kernels.text_counts import CHARACTERS
from lakesieve.records.content import Role
from lakesieve.records.content_kinds import CODE
from lakesieve.stages.rows import Rows
from lakesieve.stages.rules import DOUBTFUL, SURE, Action, Rule, Rules, rule

ASKS_TO_REPEAT = (
    r"(?i)\brepeat|(?:\d|ten|twenty|thirty|fifty|hundred) times\b|\b(?:song|lyrics|chant|chorus)\b"
    r"|重[复複]|[\d十百] ?[遍次]|歌[词詞]"
)
# How a continuation byte of UTF-8 looks when it is read as Latin-1 or Windows-1252.
TAIL = r"[\x{80}-\x{bf}€‚ƒ„…†‡ˆ‰Š‹ŒŽ‘’“”•–—˜™š›œžŸ]"
GARBLED = "|".join(
    [
        rf"â[€\x{{80}}]|[a-z]Ã{TAIL}|Ã[\x{{a1}}-\x{{bc}}][a-z]|ð[Ÿ\x{{9f}}]|ï[¼¿]{TAIL}",
        rf"(?:[à-ï]{TAIL}{{2}}){{2}}|(?:[ÎÏÐÑØÙ]{TAIL}){{2}}",
        # GBK or Big5 read as Latin-1.
        r"(?:[\x{a4}-\x{f7}][\x{a1}-\x{fe}]){4}|锟斤拷|烫烫烫烫",
    ]
)
# UTF-8 read as GBK gives characters that real text hardly has, and never several of.
RARE = "[锛銆鐨鏄鍦鎴鍙鐢鍚屾鍏鍒鏂鐩闂]"
ABOUT_ENCODINGS = r"(?i)utf-?8|unicode|encod(?:ing|ed)|mojibake|charset|[乱亂][码碼]|[编編][码碼]"


def looping(rows: Rows) -> Array:
    """A prompt may quote a loop, and a rejected answer is meant to be bad."""
    content, sizes = rows.content, np.diff(rows.tokens.offsets)
    taught = np.isin(content.roles, (Role.DOCUMENT, Role.ASSISTANT)) & (content.parts != REJECTED)
    length, period = rows.repetition[:, LOOP_TOKENS], rows.repetition[:, LOOP_PERIOD]
    turns, share = length / np.maximum(period, 1), length / np.maximum(sizes, 1)
    is_answer = content.roles == Role.ASSISTANT
    loops = (turns >= 5) & (length >= 30) & (share >= np.where(is_answer, 0.25, 0.5))
    loops |= (turns >= 12) & (share >= 0.8) | (turns >= 8) & (length >= 60) & is_answer
    loops |= (turns >= 3) & (length >= 60) & (share >= 0.9)
    # "hahaha..." is a single token.
    for text in np.flatnonzero(taught & (rows.counts[:, CHARACTERS] > 100 + 30 * sizes)):
        letters = "".join(filter(str.isalpha, content.texts[text].as_py())).encode()
        is_sequence = not letters.strip(b"ACGTUN")
        loops[text] |= (
            not is_sequence
            and len(letters) > 100
            and len(zlib.compress(letters)) * 8 < len(letters)
        )
    # Markup and test data repeat by nature.
    loops &= (rows.kinds != CODE)[content.owners] | (turns >= 20) | (share >= 0.9)
    found = content.having(loops & taught)
    asked = matching(
        content.texts, ASKS_TO_REPEAT, found[content.owners] & (content.roles == Role.USER)
    )
    # A short run of one word may be a list of labels.
    labels = ~content.having(loops & taught & ((length >= 25) | (length == 0)))
    plausible = (content.having(asked) | labels | (rows.kinds == CODE)) & ~content.having(
        loops & (length > 1000)
    )
    return found * np.where(plausible, DOUBTFUL, SURE)


def garbled(rows: Rows) -> Array:
    """One stray character in a long text is marked; a text that is full of them is dropped."""
    content, size = rows.content, rows.counts[:, CHARACTERS]
    hit = matching(content.texts, rf"{GARBLED}|{RARE}|\x{{fffd}}", content.parts != REJECTED)
    marks, holes = np.zeros((2, len(hit)))
    marks[hit] = as_numpy(pc.count_substring_regex(content.texts.filter(hit), GARBLED))
    texts = content.texts.filter(hit).to_pylist()
    marks[hit] += [
        len(rare) * (len(rare) > 1) for rare in (set(re.findall(RARE, t)) for t in texts)
    ]
    holes[hit] = as_numpy(pc.count_substring(content.texts.filter(hit), "\ufffd"))
    dense = hit & ((marks * 800 >= size) | (holes > 1) & (holes * 50 >= size))
    lost = matching(
        content.texts, r"^[^?]{0,20}(?:[^?]{0,4}\?\?+){1,}\?{10}(?:[^?]{0,4}\?)*[^?]{0,20}$"
    )
    explained = content.having(
        matching(content.texts, ABOUT_ENCODINGS, content.having(hit)[content.owners])
    )
    sure = content.having(dense) & ~explained | content.having(lost & (content.roles != Role.USER))
    return np.select(
        [sure, content.having(hit & ((marks + holes) * 3000 >= size))], [SURE, DOUBTFUL], 0
    )


def role_order(rows: Rows) -> Array:
    content = rows.content
    turns = np.flatnonzero(content.is_turn)
    owner, role, calls = content.owners[turns], content.roles[turns], content.is_calling[turns]
    first, last = np.diff(owner, prepend=-1) != 0, np.diff(owner, append=-1) != 0
    before = np.where(first, Role.SYSTEM, np.roll(role, 1))
    user, assistant = role == Role.USER, role == Role.ASSISTANT
    paired = content.having(content.parts == REJECTED)[owner]
    broken = (role == Role.SYSTEM) & (before != Role.SYSTEM)
    broken |= user & (before == Role.USER)
    broken |= assistant & (before == Role.ASSISTANT) & ~calls & ~np.roll(calls, 1)
    broken |= (role == Role.TOOL) & np.isin(before, (Role.SYSTEM, Role.USER))
    broken |= last & np.where(paired, assistant & ~calls, user)
    # An assistant may open with a greeting, but it is more often a lost first turn.
    unprompted = assistant & (before == Role.SYSTEM)
    found = [np.bincount(owner[mask], minlength=len(rows)) > 0 for mask in (broken, unprompted)]
    return np.select(found, [SURE, DOUBTFUL], 0)


def chosen_equals_rejected(rows: Rows) -> Array:
    content = rows.content
    paired = content.having(content.parts == REJECTED)
    sums = np.zeros((2, len(rows)), np.uint64)
    for side, part in zip(sums, (ANSWER, REJECTED), strict=True):
        own = (content.parts == part) & paired[content.owners]
        texts = pc.utf8_trim_whitespace(content.texts.filter(own))
        np.add.at(side, content.owners[own], digests(texts)[:, 0])
    same: Array = paired & (sums[0] == sums[1])
    return same


RULES = (garbled, looping, role_order, chosen_equals_rejected)


class Quality(Rules):
    """Drops rows that no one would want to train on. Each rule is `drop`, `review` or `off`. A row
    that may be meant as it is, such as a repetition that the prompt asks for, is only marked."""

    name = "quality"
    dimension = "text quality"
    looping: Action = rule("drop", "The text is stuck in a loop.")
    garbled: Action = rule("drop", "The text was decoded with the wrong encoding.")
    role_order: Action = rule("drop", "The turns are out of order, or the last has no answer.")
    chosen_equals_rejected: Action = rule("drop", "The chosen and rejected answers are the same.")

    rules: ClassVar[Sequence[Rule]] = RULES
