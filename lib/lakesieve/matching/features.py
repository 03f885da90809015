"""What is computed from a row to match it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from lakesieve.kernels import fingerprints
from lakesieve.kernels.buffers import as_numpy, frozen, offsets_of
from lakesieve.kernels.fingerprints import combined
from lakesieve.kernels.hyphens import unhyphenated
from lakesieve.kernels.jit import Array
from lakesieve.kernels.shingles import ANSWER, PARTS, PROMPT, REJECTED, WIDTH, Segments, shingles
from lakesieve.kernels.sketches import Banding, band_keys
from lakesieve.records.content import Role
from lakesieve.stages.rows import Rows

# Rows that differ in one of these are never duplicates: one may be the correction of the other.
FACTS = (
    "label",
    "preference",
    "tool_call",
    "negation",
    "number",
    "operator",
    "context",
    "question",
)
# The shingles that one changed word, of up to three CJK characters, takes with it.
ONE_WORD = WIDTH + 2
LONG_PROMPT, SHORT_LINE_BYTES = 40, 200
UNLIMITED = 2**31 - 1


@dataclass(frozen=True)
class Features:
    rows: Rows

    @cached_property
    def shingles(self) -> tuple[Array, Array]:
        return shingles(self.rows.tokens, self.rows.segments)

    @cached_property
    def parts(self) -> Array:
        return fingerprints.part_hashes(self.rows.tokens, self.rows.segments)

    @cached_property
    def facts(self) -> Array:
        """Hashes as [row, fact]. A document has only its label."""
        content = self.rows.content
        found = fingerprints.fact_hashes(self.rows.tokens, self.rows.segments, content.is_chat)
        by_name = {
            "label": content.label,
            "preference": self.parts[:, ANSWER] * (self.parts[:, REJECTED] != 0),
            "tool_call": content.calls,
            "negation": found[:, fingerprints.NEGATIONS],
            "number": found[:, fingerprints.NUMBERS],
            "operator": found[:, fingerprints.OPERATORS],
            "context": content.context,
            "question": self._questions(),
        }
        return np.column_stack([by_name[name] for name in FACTS])

    def _questions(self) -> Array:
        """A hash of the short first and last lines of long prompts. That is where a question
        stands beside its passage, which would outweigh it."""
        content, hashes = self.rows.content, np.zeros(len(self.rows), np.uint64)
        long = (content.roles == Role.USER) & (np.diff(self.rows.tokens.offsets) > LONG_PROMPT)
        prompts = pc.utf8_trim_whitespace(content.texts.filter(long))
        for from_end in (False, True):
            lines = pc.split_pattern(prompts, "\n", max_splits=1, reverse=from_end)
            several = as_numpy(pc.list_value_length(lines)) > 1
            line = pc.list_element(lines.filter(several), int(from_end))
            short = as_numpy(pc.binary_length(line)) <= SHORT_LINE_BYTES
            owners = content.owners[long][several][short]
            np.add.at(hashes, owners, fingerprints.text_hashes(line.filter(short)))
        return hashes

    def exact(self) -> Array:
        """Equal for rows with the same tokens and facts."""
        # Where the lines break is only spacing, so the question does not count here.
        return combined(np.hstack([self.parts, self.facts[:, :-1]]))

    def prompt(self) -> tuple[Array, Array]:
        """Equal for chats that ask the same in the same context, and which rows ask anything."""
        content, prompt = self.rows.content, self.parts[:, PROMPT]
        return combined(np.column_stack([prompt, content.context])), content.is_chat & (prompt != 0)

    def prompts(self) -> list[Array]:
        """Hashes of all that each row asks, and of a chat's first prompt that says more than
        "Hi". Zero where there is none."""
        content, tokens = self.rows.content, unhyphenated(self.rows.tokens)
        asking = np.flatnonzero((content.roles == Role.USER) & (np.diff(tokens.offsets) >= WIDTH))
        owners, first = np.unique(content.owners[asking], return_index=True)
        counts, texts = np.bincount(owners, minlength=len(self.rows)), frozen(asking[first])
        openings = fingerprints.part_hashes(
            tokens, Segments(offsets_of(counts), texts, frozen(texts * 0))
        )
        whole = fingerprints.part_hashes(tokens, self.rows.segments)[:, PROMPT]
        opening = openings[:, PROMPT]
        return [whole, opening * (opening != whole)]

    def bands(self, plan: Banding) -> tuple[Array, Array]:
        """From all parts together: if each part of two rows is similar, so is their union."""
        hashes, counts = self.shingles
        return band_keys(hashes, offsets_of(counts.sum(axis=1)), plan)

    def prompt_bands(self, plan: Banding) -> tuple[Array, Array]:
        """From the prompt alone, which is all of a document."""
        hashes, counts = self.shingles
        in_prompt = np.repeat(np.arange(counts.size) % PARTS == PROMPT, counts.ravel())
        own = hashes if in_prompt.all() else frozen(hashes[in_prompt])
        return band_keys(own, offsets_of(counts[:, PROMPT]), plan)

    def leeway(self) -> Array:
        """How many prompt shingles a row may fail to share with a duplicate.

        An answer like "positive" or "B" is no evidence, so under a long task template two
        different questions would otherwise count as one.
        """
        short = self.rows.content.is_chat & (self.shingles[1][:, PROMPT + 1 :].sum(axis=1) <= 1)
        return np.where(short, ONE_WORD, UNLIMITED)
