"""Seeded tables of plain columns."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from lakesieve.kernels.vectors import as_lists, unit

BAD_SHARE = 0.001


def write_orders(path: Path, rows: int = 5_000_000, seed: int = 1) -> Path:
    """One row in a thousand has a negative amount, and as many an unknown status."""
    if path.exists():
        return path
    rng = np.random.default_rng(seed)
    people = pa.array(rng.integers(1_000_000, 10_000_000, rows)).cast(pa.string())
    notes = pa.array(["", "Leave it at the door.", "请在周末送货。", "A gift: no invoice, please."])
    statuses = pa.array(["new", "paid", "sent", "returned", "lost"])
    columns = {
        "id": rng.permutation(rows),
        "customer": pc.binary_join_element_wise("C", people, ""),
        "email": pc.binary_join_element_wise("user", people, "@example.com", ""),
        "amount": rng.gamma(2, 40, rows).round(2) * np.where(rng.random(rows) < BAD_SHARE, -1, 1),
        "quantity": rng.integers(1, 20, rows),
        "status": statuses.take(
            np.where(rng.random(rows) < BAD_SHARE, 4, rng.integers(4, size=rows))
        ),
        "country": pa.array(["CN", "US", "DE", "BR", "IN"]).take(rng.integers(5, size=rows)),
        "created": pa.array(rng.integers(16e14, 17e14, rows), pa.timestamp("us", "UTC")),
        "note": notes.take(pa.array(rng.integers(4, size=rows), mask=rng.random(rows) < 0.5)),
    }
    pq.write_table(
        pa.table(columns), partial := path.with_suffix(".partial"), row_group_size=250_000
    )
    return partial.rename(path)


def write_features(path: Path, rows: int, seed: int) -> Path:
    """Fourteen columns of numbers, some with gaps, and six of categories."""
    if path.exists():
        return path
    rng, columns = np.random.default_rng(seed), {}
    for n in range(14):
        values = (rng.normal, rng.lognormal, rng.poisson)[n % 3](n % 5 + 1, size=rows)
        columns[f"number_{n}"] = pa.array(values, mask=rng.random(rows) < 0.01 * (n % 2))
    for n in range(6):
        names = pa.array([f"class {k}" for k in range(3 * 2**n)])
        columns[f"category_{n}"] = names.take(rng.zipf(1.5, rows) % len(names))
    pq.write_table(
        pa.table(columns), partial := path.with_suffix(".partial"), row_group_size=250_000
    )
    return partial.rename(path)


def write_votes(path: Path, items: int = 200_000, each: int = 5, people: int = 2000) -> Path:
    """On five classes, by annotators who are right from under half the time to nearly always."""
    rng = np.random.default_rng(1)
    item = np.repeat(np.arange(items), each)
    who = (
        np.repeat(rng.integers(people, size=items), each) + np.tile(np.arange(each) ** 2, items)
    ) % people
    truths, is_right = (
        rng.integers(5, size=items)[item],
        rng.random(len(who)) < rng.uniform(0.45, 0.98, people)[who],
    )
    label = (truths + ~is_right * rng.integers(1, 5, len(who))) % 5
    pyarrow.csv.write_csv(pa.table({"item": item, "annotator": who, "label": label}), path)
    return path


def write_vectors(path: Path, rows: int = 500_000, width: int = 384, seed: int = 1) -> Path:
    """Around 2,000 topics. One row in ten has a cosine of 0.92 to 0.99 with one earlier row."""
    if path.exists():
        return path
    rng = np.random.default_rng(seed)

    def near(vectors: np.ndarray, cosines: np.ndarray | float) -> np.ndarray:
        noise = rng.standard_normal(vectors.shape, np.float32)
        noise = unit(noise - (noise * vectors).sum(axis=1, keepdims=True) * vectors)
        return (cosines * vectors + (1 - cosines**2) ** 0.5 * noise).astype(np.float32)

    copies, topics = rows // 10, unit(rng.standard_normal((2000, width), np.float32))
    own = near(topics[rng.integers(len(topics), size=rows - copies)], 0.6)
    vectors = np.concatenate([own, near(own[:copies], rng.uniform(0.921, 0.99, (copies, 1)))])
    ids = [f"{'original' if n < len(own) else 'copy'}-{n}" for n in range(rows)]
    # Without digits, since rows with other numbers are never the same.
    texts = [name.translate(str.maketrans("0123456789", "abcdefghij")) for name in ids]
    table = pa.table({"id": ids, "text": texts, "e": as_lists(vectors)})
    pq.write_table(table, path, row_group_size=10_000)
    return path
