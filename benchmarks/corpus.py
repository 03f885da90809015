"""Seeded documents with planted duplicates, so that every tool is timed on the same bytes."""

import json
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

VOCABULARY = 60_000
COPIED_SHARE = 0.1
LETTERS = list("etaoinshrdlcumwfgypbvk")


def vocabulary(rng: np.random.Generator) -> np.ndarray:
    """Words that grow longer as they grow rarer, some with capitals, digits or punctuation."""
    sizes = np.clip(rng.poisson(1 + np.log10(np.arange(2, VOCABULARY + 2)) * 1.4), 1, 14)
    forms = ["{}", "{},", "{}.", "{}.\n", "“{}”", "{}’s", "({})", "{}-19"]
    shares = [0.86, 0.06, 0.05, 0.01, 0.005, 0.005, 0.005, 0.005]
    words = ["".join(rng.choice(LETTERS, size)) for size in sizes]
    words = [word.title() if rng.random() < 0.1 else word for word in words]
    styles = rng.choice(forms, VOCABULARY, p=shares)
    return np.array([s.format(w) for s, w in zip(styles, words, strict=True)], dtype=object)


def chinese_vocabulary(rng: np.random.Generator) -> np.ndarray:
    characters = list(filter(_is_common, map(chr, range(0x4E00, 0x9FA6))))
    words = ["".join(rng.choice(characters, size)) for size in rng.integers(1, 4, VOCABULARY)]
    endings = rng.choice(["", "，", "。"], VOCABULARY, p=[0.85, 0.1, 0.05])
    return np.array([word + end for word, end in zip(words, endings, strict=True)], dtype=object)


def _is_common(character: str) -> bool:
    """The first level of GB 2312."""
    return b"\xb0" <= character.encode("gb2312", "ignore") < b"\xd8"


def as_chat(row: dict[str, str]) -> dict[str, Any]:
    """Two exchanges, with short prompts and long answers."""
    words = row["text"].split(" ")
    cuts = [len(words) * tenths // 10 for tenths in (0, 1, 5, 6, 10)]
    texts = [" ".join(words[start:end]) + "." for start, end in pairwise(cuts)]
    turns = zip(["user", "assistant"] * 2, texts, strict=True)
    return {"id": row["id"], "messages": [{"role": r, "content": text} for r, text in turns]}


def documents(
    megabytes: float, mean_words: int, chinese: bool, seed: int
) -> Iterator[dict[str, str]]:
    """Zipf-distributed text. A row whose id starts with `copy` repeats an earlier original,
    as it was or with one word in 150 changed, which keeps it over a similarity of 0.8."""
    rng = np.random.default_rng(seed)
    words = chinese_vocabulary(rng) if chinese else vocabulary(rng)
    cumulative = np.cumsum(1 / np.arange(3, VOCABULARY + 3))
    originals: list[np.ndarray] = []
    size = number = 0
    while size < megabytes * 1e6:
        copied = bool(originals) and rng.random() < COPIED_SHARE
        if copied:
            picks = originals[rng.integers(len(originals))].copy()
            changes = rng.integers(2) * (len(picks) // 150)
            picks[rng.integers(len(picks), size=changes)] = rng.integers(VOCABULARY, size=changes)
        else:
            length = 10 + int(rng.lognormal(np.log(mean_words) - 0.32, 0.8))
            draws = rng.random(length) * cumulative[-1]
            picks = np.searchsorted(cumulative, draws).astype(np.uint16)
            originals.append(picks)
        text = ("" if chinese else " ").join(words[picks])
        yield {"id": f"{'copy' if copied else 'original'}-{number}", "text": text}
        size += len(text) * (3 if chinese else 1)
        number += 1


def write_corpus(path: Path, megabytes: float, mean_words: int = 400, seed: int = 1) -> Path:
    """Write a JSON Lines or Parquet file, by the path's suffix, unless it is there already.

    A file named `chinese` or `chats` holds those."""
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    rows: Iterator[Any] = documents(megabytes, mean_words, path.stem == "chinese", seed)
    rows = map(as_chat, rows) if path.stem == "chats" else rows
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(list(rows)), partial, row_group_size=10_000)
    else:
        with partial.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    return partial.rename(path)
