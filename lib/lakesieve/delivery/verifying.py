"""Whether an export is still what its manifest says."""

import os
from typing import Any

from lakesieve.delivery import manifest
from lakesieve.errors import InputError


def verify(export: str | os.PathLike[str], tokenizer: str | None = None) -> dict[str, Any]:
    """`verdict` is "fail" if a shard is changed, missing or extra, or if the `tokenizer` gives
    other ids than the one that the export was checked with. `faults` and `notes` say more."""
    held = manifest.read(folder := manifest.folder_of(export))
    found = manifest.differences(folder, held)
    faults = [f"{own.path} is {own.state}" for own in found if own.is_shard]
    notes = [f"{o.path} is {o.state}" for o in found if not (o.is_shard or o.path.startswith("."))]
    if tokenizer:
        from lakesieve.models import chat_tokenizers

        if not held["template"]:
            raise InputError(f"{folder} was exported without --tokenizer")
        now = chat_tokenizers.fetched(tokenizer).loaded.fingerprint()
        faults += filter(None, [chat_tokenizers.change(held["template"]["details"], now)])
    return {
        "verdict": "fail" if faults else "pass",
        "shards": len(held["shards"]),
        "rows": sum(own["rows"] for own in held["shards"]),
        "faults": faults,
        "notes": notes,
    }
