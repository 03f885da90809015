"""All that is worked out from a table of votes, in one task."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakesieve.errors import InputError
from lakesieve.kernels.jit import Array
from lakesieve.lake.tables import ANNOTATOR_PAIRS, ANNOTATORS, ASSIGNMENTS, CONSENSUS
from lakesieve.records.spellings import spelt_alike
from lakesieve.votes import coefficients, spread
from lakesieve.votes.ballots import Ballots
from lakesieve.votes.coefficients import Coefficient
from lakesieve.votes.consensus import Abilities, Consensus, by_median, consensus, work_list

# An item whose consensus is less sure than this needs another vote.
SURE = 0.95


class Tally(NamedTuple):
    metrics: dict[str, float]
    coefficients: dict[str, Coefficient | None]
    windows: list[dict[str, Any]]
    # Items by how divided their votes are.
    levels: dict[str, float]
    method: str
    spelt_alike: list[list[str]]
    tables: dict[str, pa.Table]


def tally(
    table: pa.Table, level: str, scale: tuple[str, ...], window: str | None, load: int
) -> Tally:
    votes = Ballots.of(table)
    values, bits = _values(votes, level, scale), spread.entropies(votes.counts)
    # On a scale, votes that differ may still be close, so they are not counted as divided.
    is_divisible = (votes.sizes > 1) & (level == "nominal")
    agreed = consensus(votes) if level == "nominal" else by_median(votes, values)
    abilities = Abilities.of(votes, agreed.credits)
    windows = spread.windows(votes, np.where(is_divisible, bits, np.nan), window)
    tables = {
        CONSENSUS.name: _items(votes, agreed, bits, is_divisible),
        ANNOTATORS.name: _annotators(votes, agreed, abilities, windows),
        ANNOTATOR_PAIRS.name: (pairs := coefficients.cohen_kappas(votes)),
        ASSIGNMENTS.name: (work := _assignments(votes, agreed, is_divisible, abilities, load)),
    }
    found = {
        "krippendorff_alpha": coefficients.krippendorff_alpha(votes, level, values),
        "fleiss_kappa": coefficients.fleiss_kappa(votes),
    }
    metrics = _metrics(votes, agreed, bits, is_divisible, pairs) | {"assignments": len(work)}
    levels = spread.levels(bits[is_divisible])
    counts = {name: float((levels == name).sum()) for name in spread.LEVELS}
    alike = spelt_alike(votes.label_names.to_pylist()) if level == "nominal" else []
    return Tally(metrics, found, windows, counts, agreed.method, alike, tables)


def _values(votes: Ballots, level: str, scale: tuple[str, ...]) -> Array:
    names = votes.label_names.to_pylist()
    if level == "nominal":
        return np.arange(len(names), dtype=float)
    places = {name.casefold(): at for at, name in enumerate(scale)}
    values = (
        np.array([places.get(n.casefold(), np.nan) for n in names])
        if scale
        else votes.label_numbers()
    )
    for at in np.flatnonzero(~np.isfinite(values))[:1]:
        raise InputError(
            f"the label {names[at][:40]!r} has no place on the scale: list them in --scale"
        )
    return values


def _assignments(
    votes: Ballots, agreed: Consensus, is_divisible: Array, abilities: Abilities, load: int
) -> pa.Table:
    """However sure the model is, an item is not settled by one vote, or with no majority."""
    is_tied = is_divisible & (2 * votes.commonest <= votes.sizes)
    is_open = ((agreed.confidences < SURE) | (votes.sizes < 2) | is_tied) & (votes.gold < 0)
    order = np.lexsort((votes.sizes, agreed.confidences.round(6)))
    assigned = work_list(votes, order[is_open[order]], abilities, load)
    items, people = np.array(assigned, np.int64).reshape(-1, 2).T
    return pa.table(
        {
            "rank": np.arange(len(items)) + 1,
            "item": votes.item_names.take(items),
            "annotator": votes.annotator_names.take(people),
            "confidence": agreed.confidences[items],
        }
    )


def _metrics(
    votes: Ballots, agreed: Consensus, bits: Array, shared: Array, pairs: pa.Table
) -> dict[str, float]:
    most, graded = votes.commonest, votes.gold >= 0
    kappas = pairs.filter(pc.is_valid(pairs["kappa"]))
    means = {
        "consensus_share": ((2 * most > votes.sizes)[shared], None),
        "majority_share": ((most / votes.sizes)[shared], None),
        "vote_entropy": (bits[shared], None),
        "cohen_kappa": (kappas["kappa"].to_numpy(), kappas["items"].to_numpy()),
        "consensus_accuracy": ((agreed.labels == votes.gold)[graded], None),
    }
    repeats = int(votes.repeats.sum())
    return {
        "votes": len(votes.items),
        "items": len(votes.item_names),
        "annotators": len(votes.annotator_names),
        "repeated_votes": repeats,
        **{name: float(np.average(own, weights=w)) for name, (own, w) in means.items() if len(own)},
        **({"self_agreement": float(votes.consistent.sum() / repeats)} if repeats else {}),
    }


def _items(votes: Ballots, agreed: Consensus, bits: Array, is_divisible: Array) -> pa.Table:
    return pa.table(
        {
            "item": votes.item_names,
            "label": votes.label_names.take(agreed.labels),
            "confidence": agreed.confidences,
            "votes": votes.sizes,
            "entropy": bits,
            "drift": pa.array(spread.levels(bits), mask=~is_divisible),
            "gold": votes.label_names.take(pa.array(votes.gold, mask=votes.gold < 0)),
        }
    )


def _annotators(
    votes: Ballots, agreed: Consensus, own: Abilities, windows: list[dict[str, Any]]
) -> pa.Table:
    earlier = [
        Abilities.of(votes, agreed.credits, at["end"]).means
        for at in windows[-spread.MOST_WINDOWS :]
    ]
    return pa.table(
        {
            "annotator": votes.annotator_names,
            "votes": np.bincount(votes.annotators),
            "ability": own.means,
            "low": own.quantile(0.025),
            "high": own.quantile(0.975),
            "alpha": own.right,
            "beta": own.wrong,
            "history": pa.array(
                np.reshape(earlier, (len(earlier), len(own.means))).T.tolist(),
                pa.list_(pa.float64()),
            ),
            "repeats": votes.repeats,
            "self_agreement": pa.array(
                votes.consistent / votes.repeats.clip(1), mask=votes.repeats == 0
            ),
            "seconds": pa.array(votes.paces, from_pandas=True),
        }
    )
