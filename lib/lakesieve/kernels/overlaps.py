"""Finding passages of a reference in any text, and measuring how much of each is there.

A few of a passage's shingles, its anchors, go into a directory. Where enough of them stand close
together, all of the passage is compared.
"""

from typing import NamedTuple

import numpy as np

from lakesieve.kernels.directory import (
    Directory,
    Entries,
    first_entry,
    grown,
    may_hold,
    shift_of,
)
from lakesieve.kernels.jit import Array, U, kernel
from lakesieve.kernels.sets import place_of, table_of
from lakesieve.kernels.shingles import WIDTH

# A passage has this many votes for each of the two weightings, one bit each. The upper half of
# a `votes` word is how far apart two of its anchors may stand.
VOTES, NEEDED_VOTES = 16, 3
ALL_VOTES = (1 << 2 * VOTES) - 1
# An anchor of more passages than this is skipped, which keeps the time linear.
MOST_PASSAGES = 256
COVERAGE, UNSHARED, SPAN, OWN_SPAN, RAREST, MISSING_END, SIMILARITY, FIRST, LAST = range(9)


class Passages(NamedTuple):
    """Passage n is `shingles[offsets[n]:offsets[n + 1]]`. `sharers` says how many items hold
    each shingle, and `many[0]` of them make it a template."""

    shingles: Array
    offsets: Array
    sharers: Array
    many: Array


class Haystack(NamedTuple):
    """Row n has the shingles from `starts[n]`: first those of its prompt, to `prompt_ends[n]`."""

    shingles: Array
    starts: Array
    prompt_ends: Array
    prompt_hashes: Array


def anchors(passages: Passages) -> Entries:
    """Evenly spaced by weight, so that they fall on what a passage does not share."""
    votes = np.zeros(len(passages.shingles), np.uint64)
    _vote(*passages[1:], votes)
    places = np.flatnonzero(votes)
    owners = np.searchsorted(passages.offsets, places, "right") - 1
    return Entries(passages.shingles[places], owners, votes[places])


@kernel
def _weight(sharers: int, many: int, weighting: int) -> float:
    """Containment discounts any sharing. A near copy only discounts templates, since items that
    are near copies of each other share almost everything."""
    if weighting == 1:
        return 1.0 * (sharers < many)
    # A template keeps a trace of weight, for the item that has nothing else.
    return (1.0 if sharers < many else 0.01) / (float(sharers) * sharers)


@kernel
def _vote(offsets: Array, sharers: Array, many: Array, votes: Array) -> None:
    for passage in range(len(offsets) - 1):
        for weighting in range(2):
            total = below = 0.0
            for at in range(offsets[passage], offsets[passage + 1]):
                total += _weight(sharers[at], many[0], weighting)
            vote = 0
            for at in range(offsets[passage], offsets[passage + 1]):
                below += _weight(sharers[at], many[0], weighting)
                while vote < VOTES and (vote + 0.5) * total < below * VOTES:
                    votes[at] |= U(1) << U(weighting * VOTES + vote)
                    vote += 1


def sightings(haystack: Haystack, directory: Directory, passages: int) -> Array:
    """Rows of (row, passage, first shingle, last shingle)."""
    # The system only provides the pages of this that are touched.
    state = np.zeros((passages, 4), np.int64)
    return _sightings(*haystack, *directory, state)


@kernel
def _sightings(
    shingles: Array,
    starts: Array,
    prompt_ends: Array,
    prompt_hashes: Array,
    keys: Array,
    items: Array,
    votes: Array,
    present: Array,
    state: Array,
) -> Array:
    found, count, shift = np.empty((64, 4), np.int64), 0, shift_of(present)
    for row in range(len(prompt_ends)):
        start, end = starts[row], starts[row + 1]
        # One step early, for the hash of the whole prompt.
        step = start - (prompt_ends[row] > start)
        while step < end:
            step = step if step < start else _next_anchor(shingles, step, end, present, shift)
            if step == end:
                break
            key, at = (prompt_hashes[row] if step < start else shingles[step]), max(step, start)
            first = entry = first_entry(keys, key)
            crowded = first + MOST_PASSAGES < len(keys) and keys[first + MOST_PASSAGES] == key
            while entry < len(keys) and keys[entry] == key and not (crowded and step >= start):
                if count == len(found):
                    found = grown(found)
                count = _count_vote(state, items[entry], votes[entry], row, start, at, found, count)
                entry += 1
            step += 1
    return found[:count]


@kernel
def _next_anchor(shingles: Array, at: int, end: int, present: Array, shift: np.uint64) -> int:
    while at < end and not may_hold(present, shift, shingles[U(at)]):
        at += 1
    return at


@kernel
def _count_vote(
    state: Array,
    passage: int,
    votes: np.uint64,
    row: int,
    start: int,
    at: int,
    found: Array,
    count: int,
) -> int:
    """`state` has each passage's first anchor, the place after its last, its votes so far, and
    the number of its sighting plus one."""
    own = state[passage]
    if own[1] <= start or at - own[1] > np.int64(votes >> U(32)):
        own[0], own[2], own[3] = at, 0, 0
    own[1], own[2] = at + 1, own[2] | np.int64(votes & U(ALL_VOTES))
    if own[3] == 0 and max(_bits(own[2] % (1 << VOTES)), _bits(own[2] >> VOTES)) >= NEEDED_VOTES:
        found[count, 0], found[count, 1], found[count, 2] = row, passage, own[0]
        own[3] = count = count + 1
    if own[3]:
        found[own[3] - 1, 3] = at
    return count


@kernel
def _bits(value: int) -> int:
    count = 0
    while value:
        value, count = value & (value - 1), count + 1
    return count


def overlaps(haystack: Haystack, passages: Passages, sighted: Array, threshold: float) -> Array:
    """For each sighting: the share of the passage's tokens that are there, by each weighting and
    by plain count, with templates and without; the fewest items that share one of those tokens;
    the most tokens, templates aside, that are missing at one end; the Jaccard similarity to the
    row's prompt, if it could reach the threshold; and the first and last shingle found."""
    figures = np.zeros((len(sighted), LAST + 1))
    _overlaps(*haystack[:3], *passages, sighted, threshold, figures)
    return figures


@kernel
def _overlaps(
    shingles: Array,
    starts: Array,
    prompt_ends: Array,
    members: Array,
    offsets: Array,
    sharers: Array,
    many: Array,
    sighted: Array,
    threshold: float,
    figures: Array,
) -> None:
    for at in range(len(sighted)):
        row, passage, own = sighted[at, 0], sighted[at, 1], figures[at]
        low, high = offsets[passage], offsets[passage + 1]
        start = max(starts[row], sighted[at, 2] - (high - low))
        window = shingles[start : min(starts[row + 1], sighted[at, 3] + high - low + 1)]
        _cover(members[low:high], sharers[low:high], many[0], window, own)
        own[FIRST], own[LAST] = own[FIRST] + start, own[LAST] + start
        prompt = shingles[starts[row] : prompt_ends[row]]
        # The prompt may repeat shingles, so it can be longer than the threshold implies.
        if own[SPAN] >= threshold and len(prompt) * threshold <= 4 * (high - low):
            own[SIMILARITY] = _jaccard(members[low:high], prompt)


@kernel
def _cover(passage: Array, sharers: Array, many: int, window: Array, figures: Array) -> None:
    """By tokens, not shingles: the shingles that join a question to its template are the item's
    own, and are missing wherever the question stands without it."""
    table = table_of(window)[0]
    sums, found_at = np.zeros((2, 2)), -WIDTH
    missing = 0
    figures[RAREST], figures[FIRST] = np.inf, len(window)
    for token in range(len(passage) + WIDTH - 1):
        place = place_of(table, window, passage[token]) if token < len(passage) else -1
        if place >= 0:
            found_at = token
            figures[FIRST], figures[LAST] = min(figures[FIRST], place), max(figures[LAST], place)
        most, is_there = 1, token - found_at < WIDTH
        for at in range(max(token - WIDTH + 1, 0), min(token + 1, len(passage))):
            most = max(most, sharers[at])
        for weighting in range(2):
            sums[weighting, 0] += _weight(most, many, weighting) * is_there
            sums[weighting, 1] += _weight(most, many, weighting)
        if most < many:
            missing = 0 if is_there else missing + 1
            if sums[1, 0] == 0:
                figures[MISSING_END] = missing
        if is_there:
            figures[SPAN] += 1
            figures[RAREST] = min(figures[RAREST], most)
    figures[MISSING_END] = max(figures[MISSING_END], missing)
    figures[SPAN] /= len(passage) + WIDTH - 1
    figures[OWN_SPAN] = sums[1, 0] / (len(passage) + WIDTH - 1)
    figures[COVERAGE], figures[UNSHARED] = sums[0, 0] / sums[0, 1], sums[1, 0] / max(sums[1, 1], 1)


@kernel
def _jaccard(one: Array, other: Array) -> float:
    (table, distinct), seen, shared = table_of(other), np.zeros(len(other), np.uint8), 0
    for value in one:
        place = place_of(table, other, value)
        if place >= 0 and not seen[place]:
            seen[place], shared = 1, shared + 1
    return shared / (table_of(one)[1] + distinct - shared)
