"""What is computed from a row to match it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lakesieve.kernels import fingerprints
from lakesieve.kernels.buffers import offsets_of
from lakesieve.kernels.jit import Array, mixed
from lakesieve.kernels.shingles import ANSWER, PROMPT, REJECTED, WIDTH, shingles
from lakesieve.kernels.sketches import Banding, band_keys
from lakesieve.stages.rows import Rows

# Rows that differ in one of these are never duplicates: one may be the correction of the other.
FACTS = ("label", "preference", "tool_call", "negation", "number", "operator", "context")
# The shingles that one changed word, of up to three CJK characters, takes with it.
ONE_WORD = WIDTH + 2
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
        }
        return np.column_stack([by_name[name] for name in FACTS])

    def exact(self) -> Array:
        """Equal for rows with the same tokens and facts."""
        return combined(np.hstack([self.parts, self.facts]))

    def prompt(self) -> tuple[Array, Array]:
        """Equal for chats that ask the same in the same context, and which rows ask anything."""
        content, prompt = self.rows.content, self.parts[:, PROMPT]
        return combined(np.column_stack([prompt, content.context])), content.is_chat & (prompt != 0)

    def bands(self, plan: Banding) -> tuple[Array, Array]:
        """From all parts together: if each part of two rows is similar, so is their union."""
        hashes, counts = self.shingles
        return band_keys(hashes, offsets_of(counts.sum(axis=1)), plan)

    def leeway(self) -> Array:
        """How many prompt shingles a row may fail to share with a duplicate.

        An answer like "positive" or "B" is no evidence, so under a long task template two
        different questions would otherwise count as one.
        """
        short = self.rows.content.is_chat & (self.shingles[1][:, PROMPT + 1 :].sum(axis=1) <= 1)
        return np.where(short, ONE_WORD, UNLIMITED)


def combined(hashes: Array) -> Array:
    """One signed number for each row of hashes."""
    total = np.zeros(len(hashes), np.uint64)
    for column in hashes.T:
        total = mixed(total + column + np.uint64(1))
    return total.view(np.int64)
