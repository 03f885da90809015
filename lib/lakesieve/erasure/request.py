"""What the user asks to have forgotten."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from lakesieve.checks.redact import pseudonym
from lakesieve.errors import InputError
from lakesieve.lake.runs import Summary
from lakesieve.records.layouts import folded
from lakesieve.storage.places import place_of

DATAFRAME = "dataframe"


@dataclass(frozen=True)
class Request:
    # Each as it was given, and as its pseudonym.
    ids: list[tuple[str, str]]
    # By path, each of its hashes; a table has its path instead.
    sources: dict[str, set[str]]
    # The column, the value and its pseudonym.
    groups: list[tuple[str, str, str]]

    @classmethod
    def of(
        cls,
        ids: Iterable[object],
        sources: Iterable[str],
        groups: Iterable[str] | Mapping[str, object],
        runs: Sequence[Summary],
    ) -> "Request":
        pairs = groups.items() if isinstance(groups, Mapping) else map(_pair, groups)
        keys = [(folded(name), str(value).strip()) for name, value in pairs]
        request = cls(
            [(str(own).strip(), pseudonym(str(own).strip())) for own in ids],
            {path: own for given in sources for path, own in _sources(given, runs).items()},
            [(name, value, pseudonym(value)) for name, value in keys],
        )
        if not (request.ids or request.sources or request.groups):
            raise InputError("say what to forget: --id ID, --source PATH or --group COL=VALUE")
        return request

    @property
    def group_values(self) -> set[str]:
        return {value for _, *spellings in self.groups for value in spellings}


def _pair(given: str) -> tuple[str, str]:
    name, _, value = given.partition("=")
    if not (name.strip() and value.strip()):
        raise InputError(f"--group takes COL=VALUE, as in user=1234, not {given!r}")
    return name, value


def _sources(given: str, runs: Sequence[Summary]) -> dict[str, set[str]]:
    """The file need not be there any more, and may be named by the end of its path."""
    known: dict[str, set[str]] = {}
    for own in (own for run in runs if not run.get("revision") for own in run["inputs"]):
        name = own["path"] or DATAFRAME
        known.setdefault(name, set()).add(own.get("hash") or own["path"] or "")
    place = place_of(given)
    spellings = {str(place.resolve()), str(place.parent.resolve() / place.name)}
    found = [
        path
        for path in known
        if any(f"{path}/".startswith(f"{own}/") or fnmatchcase(path, own) for own in spellings)
    ]
    ending = [path for path in known if f"/{path}".endswith(f"/{given}")]
    if not found and len(ending) > 1:
        raise InputError(f"{given} could be {ending[0]} or {ending[1]}: give the whole path")
    if not (found or ending):
        raise InputError(
            f"no run has read {given}; this lake's sources include {next(iter(known), 'none')}"
        )
    return {path: known[path] - {""} for path in found or ending}
