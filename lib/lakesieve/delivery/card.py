"""An export's dataset card, from its manifest. Its header tells `datasets` how to load it."""

import re
from typing import Any

import pyarrow as pa
import yaml
from jinja2 import Environment, PackageLoader

from lakesieve.delivery.column_types import JSON, Types
from lakesieve.delivery.formats import SUFFIXES
from lakesieve.delivery.manifest import Manifest

UNKNOWN = "unknown"
NAMES = {pa.bool_(): "bool", pa.int64(): "int64", pa.float64(): "float64"}


def features(types: Types) -> list[dict[str, Any]]:
    """For JSON Lines, whose loader would otherwise take the first rows' keys for all there are."""
    return [{"name": name, **_feature(kind)} for name, kind in types.items()]


def _feature(kind: pa.DataType) -> dict[str, Any]:
    if pa.types.is_struct(kind):
        return {"struct": features({own.name: own.type for own in kind})}
    if pa.types.is_list(kind):
        member = _feature(kind.value_type)
        return {"list": member.get("dtype") or member.get("struct") or member}
    return {"dtype": "json" if kind == JSON else NAMES.get(kind, "string")}


def card(manifest: Manifest, columns: list[dict[str, Any]] | None) -> str:
    suffix = SUFFIXES[manifest["format"]]
    files = [{"split": name, "path": f"{name}/*.{suffix}"} for name in manifest["splits"]]
    licences = sorted({own["licence"].lower() for own in manifest["sources"]})
    header = {
        "pretty_name": manifest["name"],
        "license": licences[0] if len(licences) == 1 else licences,
        "configs": [{"config_name": "default", "data_files": files}],
    } | ({"dataset_info": {"features": columns}} if columns else {})
    environment = Environment(
        loader=PackageLoader(__package__, "."), trim_blocks=True, finalize=_as_text
    )
    environment.filters["file_name"] = lambda path: (path or "a DataFrame").rpartition("/")[2]
    body = environment.get_template("card.md").render(manifest)
    return f"---\n{yaml.safe_dump(header, sort_keys=False, allow_unicode=True)}---\n\n{body}\n"


def _as_text(value: Any) -> str:
    """A name stays text in Markdown."""
    if isinstance(value, int):
        return f"{value:,}"
    spelt = f"{value:.1%}" if isinstance(value, float) else " ".join(str(value).split())
    return re.sub(r"[\\`*\[\]<>|&]|\b_|_\b", r"\\\g<0>", spelt)
