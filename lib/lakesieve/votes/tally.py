"""All that is worked out from a table of votes, in one task."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakesieve.errors import InputError
from lakesieve.kernels.jit import Array
from lakesieve.lake.tables import ANNOTATOR_PAIRS, ANNOTATORS, ASSIGNMENTS, CONSENSUS
from lakesieve.votes import coefficients, spread
from lakesieve.votes.ballots import Ballots
from lakesieve.votes.coefficients import Coefficient
from lakesieve.votes.consensus import Abilities, Consensus, consensus, work_list

# An item whose consensus is less sure than this needs another vote.
SURE = 0.95


class Tally(NamedTuple):
    metrics: dict[str, float]
    coefficients: dict[str, Coefficient | None]
    windows: list[dict[str, Any]]
    # Items by how divided their votes are.
    levels: dict[str, float]
    method: str
    tables: dict[str, pa.Table]


def tally(
    table: pa.Table, level: str, scale: tuple[str, ...], window: str | None, load: int
) -> Tally:
    votes = Ballots.of(table)
    agreed, bits, shared = consensus(votes), spread.entropies(votes.counts), votes.sizes > 1
    abilities, windows = Abilities.of(votes, agreed.credits), spread.windows(votes, window)
    assigned = work_list(votes, _doubtful(votes, agreed, bits), abilities, load)
    items, people = np.array(assigned, np.int64).reshape(-1, 2).T
    tables = {
        CONSENSUS.name: _items(votes, agreed, bits),
        ANNOTATORS.name: _annotators(votes, agreed, abilities, windows),
        ANNOTATOR_PAIRS.name: (pairs := coefficients.cohen_kappas(votes)),
        ASSIGNMENTS.name: pa.table(
            {
                "rank": np.arange(len(items)) + 1,
                "item": votes.item_names.take(items),
                "annotator": votes.annotator_names.take(people),
                "confidence": agreed.confidences[items],
            }
        ),
    }
    found = {
        "krippendorff_alpha": coefficients.krippendorff_alpha(
            votes, level, _values(votes, level, scale)
        ),
        "fleiss_kappa": coefficients.fleiss_kappa(votes),
    }
    metrics = _metrics(votes, agreed, bits, pairs) | {"assignments": len(items)}
    levels = spread.levels(bits[shared])
    counts = {name: float((levels == name).sum()) for name in spread.LEVELS}
    return Tally(metrics, found, windows, counts, agreed.method, tables)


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


def _doubtful(votes: Ballots, agreed: Consensus, bits: Array) -> Array:
    """One vote settles nothing, however sure a model with one annotator is of it."""
    order = np.lexsort((-bits, votes.sizes, agreed.confidences.round(6)))
    doubtful: Array = order[
        (((agreed.confidences < SURE) | (votes.sizes < 2)) & (votes.gold < 0))[order]
    ]
    return doubtful


def _metrics(votes: Ballots, agreed: Consensus, bits: Array, pairs: pa.Table) -> dict[str, float]:
    shared, graded = votes.sizes > 1, votes.gold >= 0
    most = votes.counts.max(axis=1).toarray().ravel()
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


def _items(votes: Ballots, agreed: Consensus, bits: Array) -> pa.Table:
    return pa.table(
        {
            "item": votes.item_names,
            "label": votes.label_names.take(agreed.labels),
            "confidence": agreed.confidences,
            "votes": votes.sizes,
            "entropy": bits,
            "drift": pa.array(spread.levels(bits), mask=votes.sizes < 2),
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
