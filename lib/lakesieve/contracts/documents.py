"""A contract's file as plain JSON values, and the line of a place in it."""

import json
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from lakesieve.contracts.rules import ContractError, Place
from lakesieve.errors import InputError, syntax_fault

MAX_BYTES, MAX_VALUES, MAX_DEPTH = 4 << 20, 500_000, 60


class _Loader(yaml.SafeLoader):
    """YAML 1.2, where `no`, `2024-01-01` and `12:30:00` are text and `1e3` is a number."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        _unrepeated([(key.value, None) for key, _ in node.value if isinstance(key.value, str)])
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(?:0|[1-9][0-9_]*)",
    "float": r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def read(path: Path) -> tuple[Any, bytes]:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES >> 20} MiB")
        is_json = path.suffix.lower() == ".json"
        return _bounded(
            json.loads(raw, object_pairs_hook=_unrepeated) if is_json else parsed(raw)
        ), raw
    except OSError as error:
        raise InputError(f"cannot read the contract {path}: {error.strerror}") from None
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise InputError(f"cannot read the contract {path}: {syntax_fault(error)}") from None


def parsed(text: str | bytes) -> Any:
    return yaml.load(text, _Loader)


def embedded(value: Any, place: Place) -> Any:
    """The standard lets a custom rule be a mapping, or a block of text that spells one."""
    try:
        return _bounded(parsed(value)) if type(value) is str else value
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise ContractError(place, " ".join(str(error).split())) from None


def _unrepeated(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """The later of two equal keys would silently replace a rule."""
    for key, count in Counter(key for key, _ in pairs).most_common(1):
        if count > 1:
            raise ValueError(f"the key {key!r} stands twice in one mapping")
    return dict(pairs)


def _bounded(document: Any) -> Any:
    """YAML's aliases can make a small file endless."""
    level, seen = [document], 0
    for _ in range(MAX_DEPTH):
        nested = [own for own in level if type(own) in (dict, list)]
        if (seen := seen + sum(map(len, nested))) > MAX_VALUES:
            raise ValueError(f"it has over {MAX_VALUES:,} values")
        level = [v for own in nested for v in (own.values() if type(own) is dict else own)]
        if not level:
            return document
    raise ValueError(f"it is nested over {MAX_DEPTH} levels deep")


def explained(error: ContractError, path: Path, raw: bytes) -> InputError:
    place = "".join(f"[{p}]" if type(p) is int else f".{p}" for p in error.place).lstrip(".")
    line = ""
    with suppress(yaml.YAMLError):
        # JSON may be indented with tabs, which YAML does not allow.
        root = yaml.compose(raw.replace(b"\t", b" "), _Loader)
        line = f", line {_line(root, error.place)}"
    return InputError(f"{path}{line}{f', at {place}' * bool(place)}: {error.message}")


def _line(node: Any, place: Place) -> int:
    line = node.start_mark.line if node else 0
    for step in place:
        if isinstance(node, yaml.MappingNode):
            found = [pair for pair in node.value if pair[0].value == step]
        else:
            found = [
                (own, own)
                for at, own in enumerate(node.value)
                if at == step and type(own) is not str
            ]
        if not found:
            break
        line, node = found[0][0].start_mark.line, found[0][1]
    return int(line + 1)
