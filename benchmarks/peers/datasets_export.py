"""Hugging Face `datasets`: load, map OpenAI messages to ShareGPT, and write JSON Lines."""

import os
import sys
from pathlib import Path

import datasets

ROLES = {"system": "system", "user": "human", "assistant": "gpt"}


def converted(batch: dict[str, list]) -> dict[str, list]:
    chats = batch["messages"]
    return {
        "conversations": [
            [{"from": ROLES[m["role"]], "value": m["content"]} for m in own] for own in chats
        ]
    }


if __name__ == "__main__":
    source, out = Path(sys.argv[1]), Path(sys.argv[2])
    kind, cores = "parquet" if source.is_dir() else "json", os.cpu_count()
    files = [str(own) for own in source.glob("data/*/*.parquet")] or str(source)
    rows = datasets.load_dataset(
        kind, data_files=files, split="train", cache_dir=str(out / "cache")
    )
    dropped = [name for name in rows.column_names if name != "id"]
    rows = rows.map(converted, batched=True, remove_columns=dropped, num_proc=cores)
    rows.to_json(out / "train.jsonl", force_ascii=False, num_proc=cores)
