"""Seeded documents with planted duplicates, so that every tool is timed on the same bytes."""

import json
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

VOCABULARY = 60_000
COPIED_SHARE = 0.1
BATCH_WORDS = 4_000_000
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


def originals(
    rng: np.random.Generator, mean_words: int, boilerplate: np.ndarray
) -> list[np.ndarray]:
    """Word numbers. Each text starts with one of the rows of `boilerplate`."""
    count = BATCH_WORDS // mean_words
    lengths = 10 + rng.lognormal(np.log(mean_words) - 0.32, 0.8, count).astype(int)
    texts = np.split(zipf(rng, lengths.sum()), np.cumsum(lengths)[:-1])
    starts = boilerplate[rng.integers(len(boilerplate), size=count)]
    return [np.concatenate(pair) for pair in zip(starts, texts, strict=True)]


def zipf(rng: np.random.Generator, size: Any) -> np.ndarray:
    """Word n is about as likely as 1 / (n + 3)."""
    return (3 * ((VOCABULARY + 2) / 3) ** rng.random(size) - 3).astype(np.uint16)


def copy_of(rng: np.random.Generator, text: np.ndarray) -> np.ndarray:
    """As it was, or with one word in 150 changed, which keeps it over a similarity of 0.8."""
    changes, own = rng.integers(2) * (len(text) // 150), text.copy()
    own[rng.integers(len(own), size=changes)] = rng.integers(VOCABULARY, size=changes)
    return own


def documents(megabytes: float, mean_words: int, kind: str, seed: int) -> Iterator[pa.Table]:
    """A row whose id starts with `copy` repeats an earlier original."""
    rng = np.random.default_rng(seed)
    words = pa.array(chinese_vocabulary(rng) if kind == "chinese" else vocabulary(rng))
    boilerplate = zipf(rng, (20, mean_words // 2 if kind == "boilerplate" else 0))
    earlier: list[np.ndarray] = []
    left, number = megabytes * 1e6, 0
    while left > 0:
        texts, ids = originals(rng, mean_words, boilerplate), []
        for at, draw in enumerate(rng.random(len(texts))):
            if copied := bool(earlier) and draw < (0.8 if kind == "copies" else COPIED_SHARE):
                texts[at] = copy_of(rng, earlier[rng.integers(len(earlier))])
            else:
                earlier.append(texts[at])
            ids.append(f"{'copy' if copied else 'original'}-{number + at}")
        bounds = np.cumsum([0, *map(len, texts)], dtype=np.int32)
        listed = pa.ListArray.from_arrays(bounds, words.take(np.concatenate(texts)))
        joined = pc.binary_join(listed, "" if kind == "chinese" else " ")
        sizes = np.cumsum(pc.binary_length(joined))
        yield pa.table({"id": ids, "text": joined})[: np.searchsorted(sizes, left) + 1]
        left, number = left - sizes[-1], number + len(texts)


def write_corpus(path: Path, megabytes: float, mean_words: int = 400, seed: int = 1) -> Path:
    """Write a JSON Lines or Parquet file, by the path's suffix, unless it is there already.

    A file named `chinese`, `chats`, `copies` or `boilerplate` is full of those."""
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    partial, tables = (
        path.with_suffix(".partial"),
        documents(megabytes, mean_words, path.stem, seed),
    )
    if path.suffix == ".parquet":
        with pq.ParquetWriter(partial, pa.schema({"id": pa.string(), "text": pa.string()})) as file:
            for table in tables:
                file.write_table(table, 10_000)
    else:
        rows: Iterator[Any] = (row for table in tables for row in table.to_pylist())
        rows = map(as_chat, rows) if path.stem == "chats" else rows
        with partial.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    return partial.rename(path)
