"""What changed between two contracts, and whether the new version says so."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from lakesieve.contracts.rules import Contract

Outline = Mapping[str, Mapping[str, Any]]


class Change(NamedTuple):
    text: str
    is_breaking: bool


def changes(old: Outline, new: Outline) -> Iterator[Change]:
    for name in (name for name in old if name not in new):
        yield Change(f"{name} was removed", True)
    added = [name for name in new if name not in old]
    for name, field in new.items():
        if name in added:
            # What a new optional field requires inside it, no old row can lack.
            is_inside = any(name.startswith((f"{own}.", f"{own}[]")) for own in added)
            is_required = field["required"] and not is_inside
            yield Change(
                f"{name} is new and {'required' if is_required else 'optional'}", is_required
            )
            continue
        if field["type"] != old[name]["type"]:
            before, after = (" or ".join(own["type"]) or "any" for own in (old[name], field))
            yield Change(f"{name} changed from {before} to {after}", True)
        if field["required"] != old[name]["required"]:
            yield Change(
                f"{name} is now {'required' if field['required'] else 'optional'}",
                field["required"],
            )


def is_major_step(old: str | None, new: str | None) -> bool:
    """A contract with no version counts as version 0."""
    before, after = (int(re.findall(r"\d+", f"{own or ''} 0")[0]) for own in (old, new))
    return after > before


def unannounced(old: Outline, new: Outline, versions: tuple[str | None, str | None]) -> str | None:
    """What to say of breaking changes that came without a major version step."""
    breaking = [change.text for change in changes(old, new) if change.is_breaking]
    if not breaking or is_major_step(*versions):
        return None
    listed = ", ".join(breaking)
    return f"a breaking change needs a major version after {versions[0] or 'none'}: {listed}"


Tables = Mapping[str | None, Contract]


def comparable(
    old: Tables, new: Tables
) -> tuple[tuple[Outline, Outline], tuple[str | None, str | None]]:
    """The outlines and versions of two files. Where one has several tables, fields go by table."""
    is_plain = len(old) == len(new) == 1
    before, after = (
        {
            name if is_plain else f"{table}.{name}": field
            for table, own in tables.items()
            for name, field in own.outline.items()
        }
        for tables in (old, new)
    )
    return (before, after), (next(iter(old.values())).version, next(iter(new.values())).version)


def rule_changes(old: Tables, new: Tables) -> Iterator[Change]:
    before, after = (
        dict.fromkeys(name for own in tables.values() for name in own.rules)
        for tables in (old, new)
    )
    yield from (Change(f"the rule {name} is new", False) for name in after if name not in before)
    yield from (Change(f"the rule {name} is gone", False) for name in before if name not in after)
