"""How much each part of a mix is to give."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lakesieve.errors import InputError


class Part(NamedTuple):
    """The rows of one source that have one value in the balanced column."""

    source: int
    value: str


def shares_of(
    held: Mapping[Part, int], by_source: Sequence[float], by_value: Mapping[str, float] | None
) -> dict[Part, float]:
    """Without shares for the sources, or for the values, those keep their proportions. An empty
    `by_value` makes the values even."""
    shares: dict[Part, float] = {}
    pools = [[p for p in held if p.source == n] for n in range(len(by_source))] or [[*held]]
    for parts, share in zip(pools, by_source or [1], strict=True):
        sizes = dict.fromkeys((part.value for part in parts), 0)
        for part in parts:
            sizes[part.value] += held[part]
        wanted = sizes if by_value is None else {v: by_value.get(v, not by_value) for v in sizes}
        for part in parts:
            of_value = wanted[part.value] / (sum(wanted.values()) or 1)
            shares[part] = share * of_value * held[part] / max(sizes[part.value], 1)
    total = sum(shares.values()) or 1
    return {part: share / total for part, share in shares.items()}


def amounts_of(
    held: Mapping[Part, int],
    shares: Mapping[Part, float],
    size: int | None,
    repeat: int,
    names: Mapping[Part, str],
    unit: str,
) -> tuple[dict[Part, int], Part | None]:
    """And the part that limits the size, if none was given."""
    room = {part: held[part] / share for part, share in shares.items() if share}
    if not room:
        raise InputError("no row is left to mix")
    tightest = min(room, key=room.__getitem__)
    # Nothing is repeated beyond what it takes to use every part whole.
    most, enough = int(room[tightest] * repeat + 1e-6), int(max(room.values()) + 1e-6)
    if size and size > most:
        need = round(size * shares[tightest])
        raise InputError(
            f"{names[tightest]} is too small: its share of {size:,} {unit} is {need:,}, and it has "
            f"{held[tightest]:,} once duplicates are gone. Give --size {most} at most, or "
            f"--repeat {-(-need // max(held[tightest], 1))}"
        )
    amounts = _apportioned(size or min(most, enough), shares)
    capped = {part: min(amount, held[part] * repeat) for part, amount in amounts.items()}
    return capped, tightest if not size and most < enough else None


def _apportioned(total: int, shares: Mapping[Part, float]) -> dict[Part, int]:
    """Whole numbers that add up: the largest remainders are rounded up."""
    amounts = {part: int(total * share + 1e-6) for part, share in shares.items()}
    by_remainder = sorted(shares, key=lambda part: amounts[part] - total * shares[part])
    for part in by_remainder[: max(total - sum(amounts.values()), 0)]:
        amounts[part] += 1
    return amounts
